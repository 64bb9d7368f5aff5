package chaos

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/internal/testtools"
	"github.com/countersign-dev/countersign/internal/testtools/redistest"
	"github.com/countersign-dev/countersign/sidecar/client"
)

const (
	deployment = "chaos"
	keyPrefix  = "countersign:{" + deployment + "}:"

	rules = `package countersign

allow contains "routine" if input.arguments.segments[0] == "automatic"

ask contains {"reason": "checked", "quorum": 2} if input.arguments.segments[0] == "asked"
`
)

var approverNames = [...]string{"dana", "lee"}

// A world is three sidecars, their Redis and their target.
type world struct {
	t      *testing.T
	binary string
	// random is for the test's own goroutine.
	random   *rand.Rand
	replicas [3]*replica
	// One of these is set.
	redis *redistest.Server
	group *redistest.Group

	trap atomic.Pointer[trap]
	book book
}

// A replica is one sidecar, through all its restarts.
type replica struct {
	t       *testing.T
	dir     string
	index   int
	process *rig.Process
	agent   *client.Agent
	people  [len(approverNames)]*client.Person
	// away keeps new calls from it, as a load balancer would.
	away atomic.Bool
}

// standalone gives each sidecar a tap of its own to one server, which loses nothing when it crashes.
func standalone(t *testing.T, binary string) *world {
	w := &world{t: t, binary: binary, redis: redistest.Start(t, redistest.Options{AOF: "always"})}
	return w.populate(func(r *replica) *rig.Ledger { return rig.RedisAt(w.tap(r, w.redis.Address)) })
}

func underSentinel(t *testing.T, binary string) *world {
	w := &world{t: t, binary: binary, group: redistest.StartGroup(t, redistest.Options{})}
	return w.populate(func(*replica) *rig.Ledger {
		return &rig.Ledger{Sentinel: &rig.Sentinel{Master: redistest.MasterName, Addresses: w.group.Addresses()}}
	})
}

func (w *world) populate(ledger func(*replica) *rig.Ledger) *world {
	t := w.t
	w.random = rand.New(rand.NewPCG(*seed, 0))
	target := httptest.NewServer(http.HandlerFunc(w.receive))
	t.Cleanup(target.Close)
	key := rig.NewKey()
	for i := range w.replicas {
		r := &replica{t: t, dir: t.TempDir(), index: i}
		w.replicas[i] = r
		c := rig.NewConfig(deployment)
		c.Listen, c.Admin = testtools.FreeAddress(t), testtools.FreeAddress(t)
		c.UseRedis(ledger(r), key)
		c.Audit = &rig.Audit{Archive: "./archive"}
		c.AddAgent("bot", "")
		c.SetGroup("default", approverNames[:]...)
		c.Targets["counter"] = &rig.Target{Local: new(false), Timeout: "3s", HTTP: rig.HTTP{URL: target.URL, Auth: rig.Auth{Bearer: "env:COUNTER_KEY"}}}
		// Short, so that what is abandoned ends within the test.
		c.Times["decide"], c.Times["run"], c.Limits["open_cards"] = "6s", "6s", "100000"
		check(t, c.Write(r.dir))
		check(t, os.Mkdir(filepath.Join(r.dir, "policy"), 0o700))
		check(t, os.WriteFile(filepath.Join(r.dir, "policy", "policy.rego"), []byte(rules), 0o600))

		r.agent = client.NewAgent(c.Listen, rig.Token("bot"))
		for seat, name := range approverNames {
			r.people[seat] = client.NewPerson(c.Admin, rig.Token(name))
		}
		w.start(r)
		t.Cleanup(r.kill)
	}
	return w
}

// credentialPrefix is followed by the replica's index, which tells the target who is calling.
const credentialPrefix = "the-key-of-replica-"

func (w *world) start(r *replica) {
	var err error
	r.process, err = rig.Serve(w.binary, r.dir, fmt.Sprint("COUNTER_KEY=", credentialPrefix, r.index))
	check(w.t, err)
	_, err = rig.Ready(r.process)
	check(w.t, err)
	r.away.Store(false)
}

func (r *replica) kill() {
	r.away.Store(true)
	r.process.Kill()
	for _, sign := range []string{"WARNING: DATA RACE", "panic", `"msg":"a stored proposal is not authentic`} {
		if _, report, found := strings.Cut(r.process.Output(), sign); found {
			r.t.Errorf("%s%.8000s", sign, report)
		}
	}
}

// receive is the target.
func (w *world) receive(answer http.ResponseWriter, request *http.Request) {
	number, errNumber := strconv.Atoi(path.Base(request.URL.Path))
	sender, errSender := strconv.Atoi(strings.TrimPrefix(request.Header.Get("Authorization"), "Bearer "+credentialPrefix))
	if errNumber != nil || errSender != nil {
		w.book.object("the target received %s, which nobody proposed", request.URL)
		return
	}
	w.book.job(number).ran()
	if t := w.armed(false); t != nil {
		t.hold(w.replicas[sender])
	}
	_, _ = io.WriteString(answer, "done")
}

func (w *world) master() *redistest.Server {
	if w.group != nil {
		return w.group.Settle()
	}
	return w.redis
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
