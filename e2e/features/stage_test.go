package features

import (
	"bytes"
	"context"
	"encoding/json/v2"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/sidecar/client"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// A stage is a sidecar's folder, with the agent "bot", the approver and auditor "dana", and the target "api".
type stage struct {
	config *rig.Config
	dir    string
	binary string
	at     rig.Addresses
	bot    *client.Agent
	// calls counts what the target received, and serial keeps any two requests apart.
	calls, serial atomic.Int64
}

var scratch string

var build = sync.OnceValues(func() (_ string, err error) {
	if scratch, err = os.MkdirTemp("", "features-"); err != nil {
		return "", err
	}
	return rig.Build(scratch)
})

func TestMain(m *testing.M) {
	m.Run()
	_ = os.RemoveAll(scratch)
}

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// rules allow POST /allowed and every command. Anything else goes to people.
const rules = `package countersign

allow contains "routine" if input.arguments.path == "/allowed"

allow contains "any command" if input.operation == "ssh.exec"
`

func newStage(b *testing.B) *stage {
	binary, err := build()
	check(b, err)
	s := &stage{config: rig.NewConfig("features"), dir: b.TempDir(), binary: binary}
	target := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		s.calls.Add(1)
		_, _ = io.WriteString(w, `{"status":"succeeded"}`)
	}))
	b.Cleanup(target.Close)
	s.config.AddAgent("bot", "")
	s.config.SetGroup("default", "dana")
	s.config.SetGroup("auditors", "dana")
	s.config.Targets["api"] = &rig.Target{HTTP: rig.HTTP{URL: target.URL}}
	s.config.Limits["open_cards"] = "1000000"
	s.write(b, "policy/policy.rego", rules)
	check(b, s.config.Write(s.dir))
	return s
}

func (s *stage) write(b *testing.B, name, text string) {
	location := filepath.Join(s.dir, name)
	check(b, os.MkdirAll(filepath.Dir(location), 0o700))
	check(b, os.WriteFile(location, []byte(text), 0o600))
}

func (s *stage) start(b *testing.B) *stage {
	check(b, s.config.Write(s.dir))
	process, err := rig.Serve(s.binary, s.dir)
	check(b, err)
	b.Cleanup(process.Kill)
	s.at, err = rig.Ready(process)
	check(b, err)
	s.bot = client.NewAgent(s.at.Agents, rig.Token("bot"))
	// Commands find the sidecar in its config, as they do for a person.
	s.config.Listen, s.config.Admin = s.at.Agents, s.at.Admin
	check(b, s.config.Write(s.dir))
	return s
}

// run returns what a command, which must exit with this code, printed on stdout.
func (s *stage) run(b *testing.B, exit int, args ...string) string {
	b.Helper()
	var complaints bytes.Buffer
	command := exec.CommandContext(b.Context(), s.binary, args...)
	command.Dir, command.Stderr = s.dir, &complaints
	output, err := command.Output()
	if command.ProcessState.ExitCode() != exit {
		b.Fatalf("%q: %v, want exit %d\n%.1000s\n%.1000s", args, err, exit, &complaints, output)
	}
	return string(output)
}

// time benchmarks a command, which must print part.
func (s *stage) time(b *testing.B, name, part string, args ...string) {
	b.Run(name, func(b *testing.B) {
		for b.Loop() {
			contains(b, s.run(b, 0, args...), part)
		}
	})
}

func contains(b *testing.B, text, part string) {
	b.Helper()
	if !strings.Contains(text, part) {
		b.Fatalf("%q is missing from %.1000q", part, text)
	}
}

// A size is a payload's. The largest is just under the default limit.
type size struct {
	name  string
	bytes int
}

var (
	small = size{"100B", 100}
	sizes = []size{small, {"10MiB", 10<<20 - 1<<10}}
)

// document returns JSON of about this size that does not repeat itself.
func (z size) document() string {
	var out strings.Builder
	out.WriteString(`{"items":[`)
	for random := rand.New(rand.NewPCG(1, 2)); out.Len() < z.bytes-60; {
		fmt.Fprintf(&out, `{"sku":"%x","note":"café \"%d\"","n":%d},`, random.Uint64(), random.Uint32(), random.IntN(1000))
	}
	return out.String() + "null]}"
}

type arguments struct {
	Method string   `json:"method,omitempty"`
	Path   string   `json:"path,omitempty"`
	Body   string   `json:"body,omitempty"`
	Argv   []string `json:"argv,omitempty"`
	Stdin  string   `json:"stdin,omitempty"`
}

func (s *stage) propose(ctx context.Context, target string, a arguments, want record.State) (*wire.Action, error) {
	encoded, err := json.Marshal(a)
	if err != nil {
		return nil, err
	}
	action, err := s.bot.Propose(ctx, &wire.Proposal{TaskID: "task", Target: target, Arguments: encoded}, "", 0)
	if err == nil && action.State != want {
		err = fmt.Errorf("the action is %s, want %s: %s", action.State, want, action.Next)
	}
	return action, err
}

func (s *stage) post(path, body string) arguments {
	return arguments{Method: http.MethodPost, Path: fmt.Sprint(path, "?n=", s.serial.Add(1)), Body: body}
}

// hold returns a new action that waits for people.
func (s *stage) hold(b *testing.B, body string) *wire.Action {
	b.Helper()
	action, err := s.propose(b.Context(), "api", s.post("/held", body), record.Pending)
	check(b, err)
	return action
}

// fill adds n small actions.
func (s *stage) fill(b *testing.B, n int, path string, want record.State) {
	var group errgroup.Group
	group.SetLimit(16)
	body := small.document()
	for range n {
		group.Go(func() error {
			_, err := s.propose(b.Context(), "api", s.post(path, body), want)
			return err
		})
	}
	check(b, group.Wait())
}

// eachQueue runs a benchmark beside few and many pending actions.
func eachQueue(b *testing.B, bench func(*testing.B, *stage)) {
	for _, n := range []int{10, 10_000} {
		b.Run(fmt.Sprint(n, "_pending"), func(b *testing.B) {
			s := newStage(b).start(b)
			s.fill(b, n, "/held", record.Pending)
			bench(b, s)
		})
	}
}
