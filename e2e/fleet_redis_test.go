package e2e

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/internal/testtools/redistest"
	"github.com/countersign-dev/countersign/sidecar/audit"
	"github.com/countersign-dev/countersign/sidecar/ledger"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// The deployments of a fleet.
const (
	support = "support"
	billing = "billing"
)

func inFleet(t *testing.T) *harness.Fleet {
	t.Helper()
	t.Parallel()
	return harness.NewFleet(t, redistest.Options{})
}

func awaitReady(t *testing.T, s *harness.Sidecar) {
	t.Helper()
	harness.Eventually(t, "readiness", func() bool { return s.Agent("bot").Get("/readyz").Status == http.StatusOK })
}

// turnsAway checks that a sidecar takes no action, says why, and is alive.
func turnsAway(t *testing.T, s *harness.Sidecar, code wire.Code, why string) {
	t.Helper()
	for _, p := range []harness.Proposal{refund(small), refund(large)} {
		reply := s.Agent("bot").Waiting(rig.Patience).Propose(p)
		harness.Contains(t, reply.Refused(code).Detail, why)
		equal(t, "Retry-After", reply.Header.Get("Retry-After"), "1")
	}
	readiness := s.Agent("bot").Get("/readyz")
	equal(t, "the status of /readyz", readiness.Status, http.StatusServiceUnavailable)
	harness.Contains(t, string(readiness.Body), why)
	equal(t, "the status of /healthz", s.Agent("bot").Get("/healthz").Status, http.StatusOK)
}

func TestWithRedisAwayNothingRunsAndServiceResumesByItself(t *testing.T) {
	t.Parallel()
	type outage struct {
		begin, end func(*redistest.Server)
		atStart    bool
	}
	each(t, map[string]outage{
		"killed":        {(*redistest.Server).Kill, (*redistest.Server).Restart, false},
		"silent":        {(*redistest.Server).Freeze, (*redistest.Server).Thaw, false},
		"away at start": {(*redistest.Server).Kill, (*redistest.Server).Restart, true},
	}, func(t *testing.T, o outage) {
		f := harness.NewFleet(t, redistest.Options{})
		s := f.Replica(support)
		if !o.atStart {
			s.Start()
		}
		o.begin(f.Redis)
		if o.atStart {
			s.Start()
		}
		turnsAway(t, s, wire.Unavailable, "unavailable")
		f.Target.Received(0)

		o.end(f.Redis)
		awaitReady(t, s)
		s.Agent("bot").Propose(refund(small + 1)).Is(record.Executed)
		approveAndRun(t, s, pending(t, s, refund(large+1)))
		f.Target.ReceivedExactly(refund(small+1), refund(large+1))
	})
}

func TestARedisThatMayEvictIsRefusedAtStart(t *testing.T) {
	t.Parallel()
	s := harness.NewFleet(t, redistest.Options{MaxMemory: "64mb", Policy: "volatile-lru"}).Replica(support)
	s.WriteConfig()
	harness.Contains(t, s.FailToStart(), "volatile-lru", "noeviction")
}

func TestEveryKindOfRedisRunsAnApprovalAcrossReplicas(t *testing.T) {
	t.Parallel()
	standalone := func(program string) func(*testing.T) *harness.Fleet {
		return func(t *testing.T) *harness.Fleet { return harness.NewFleet(t, redistest.Options{Program: program}) }
	}
	each(t, map[string]func(*testing.T) *harness.Fleet{
		"Redis 7.0": standalone(redistest.Redis7),
		"Valkey":    standalone(redistest.Valkey),
		"Sentinel": func(t *testing.T) *harness.Fleet {
			group := redistest.StartGroup(t, redistest.Options{})
			return harness.NewFleetOn(t, &rig.Ledger{Sentinel: &rig.Sentinel{Master: redistest.MasterName, Addresses: group.Addresses()}}, group.Servers...)
		},
		"Cluster": func(t *testing.T) *harness.Fleet {
			cluster := redistest.StartCluster(t, redistest.Options{})
			return harness.NewFleetOn(t, &rig.Ledger{Cluster: cluster.Addresses()}, cluster.Servers...)
		},
		"TLS and the least ACL": func(t *testing.T) *harness.Fleet {
			f := harness.NewFleet(t, redistest.Options{TLS: true, ACL: ledger.RedisACL(support)})
			password := filepath.Join(t.TempDir(), "password")
			check(t, os.WriteFile(password, []byte(redistest.Password), 0o600))
			f.Ledger.CA, f.Ledger.Username, f.Ledger.Password = f.Redis.CAFile, redistest.Username, "file:"+password
			return f
		},
	}, func(t *testing.T, newFleet func(*testing.T) *harness.Fleet) {
		f := newFleet(t)
		a, b := f.Replica(support).Start(), f.Replica(support).Start()
		awaitReady(t, a)
		action := approveAndRun(t, b, pending(t, a, refund(large)))
		equal(t, "the result on the other replica", a.Agent("bot").Read(action).Is(record.Executed).Result.Body, harness.TargetAnswer)
		f.Target.ReceivedExactly(refund(large))
	})
}

func TestAClaimWhoseReplyIsLostRunsOnce(t *testing.T) {
	f := inFleet(t)
	proxy := redistest.StartProxy(t, f.Redis)
	f.Ledger = rig.RedisAt(proxy.Address)
	s := f.Replica(support).Start()
	action := approved(t, s, refund(large).OnRequest())
	proxy.LoseReplyTo(`"result":"consumed"`)
	s.Agent("bot").Present(action, refund(large)).Is(record.Executed)
	f.Target.ReceivedExactly(refund(large))
}

func TestEveryKindOfKeyExpiresAndHoldsNoSecret(t *testing.T) {
	f := inFleet(t)
	f.Target.Handle(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header.Get("Authorization")) })
	desk, s := f.Desk(rig.Callbacks, support), f.Sidecar(support).Start()
	desk.Config.Audit = &rig.Audit{Archive: "./archive"}
	desk.Start()
	s.Agent("bot").WithKey("one").Propose(refund(small)).Is(record.Executed)
	clickAndRun(t, desk, pending(t, s, refund(large)))
	pending(t, s, refund(large+1))

	for _, kind := range []string{
		"meta", "log", "k:action/", "k:payload/", "k:result/", "k:nonce/", "k:intent/", "k:key/", "k:open/", "k:replica/", "k:card/",
		"k:deployment/", "k:archive/cursor", "k:audit/head", "i:seals", "i:due", "i:auto/", "i:asked/", "i:beats/", "i:generations", "i:deployments",
	} {
		harness.Eventually(t, "a key of the kind "+kind, func() bool {
			return slices.ContainsFunc(f.Inspect(f.Redis), func(key string) bool { return strings.Contains(key, "}:"+kind) })
		})
	}
}

func TestNoClaimIsTrimmedBeforeItIsArchived(t *testing.T) {
	const backlog, claimsEach, events = 80, 4, 2
	f := inFleet(t)
	s := f.Replica(support)
	s.Config.Audit = &rig.Audit{Archive: "./archive", Backlog: backlog}
	s.Write("archive", "a file, where the folder should be")
	s.Start()
	var ids []string
	run := func() {
		awaitReady(t, s)
		ids = append(ids, s.Agent("bot").Propose(refund(small)).Is(record.Executed).ID)
	}
	logLength := func() int64 { return f.Redis.Client().XLen(t.Context(), "countersign:{support}:log").Val() }
	for logLength() < backlog {
		run()
	}
	s.AwaitLog("claims cannot be archived")
	turnsAway(t, s, wire.NotStarted, "log is full")
	equal(t, "the length of the log", logLength(), backlog+events)

	check(t, os.Remove(s.Path("archive")))
	for range backlog / claimsEach {
		run()
	}
	harness.Eventually(t, "every claim in the archive, and a short log", func() bool {
		archived := archivedClaims(s.Path("archive/" + support))
		return logLength() < backlog/2 && !slices.ContainsFunc(ids, func(id string) bool { return archived[id] != claimsEach })
	})
	f.Target.Received(len(ids))
}

// archivedClaims counts each action's claims. A file that is being written may hide the last.
func archivedClaims(dir string) map[string]int {
	claims := make(map[string]int)
	if source, err := audit.Open(dir); err == nil {
		for action, err := range source.Actions() {
			if err == nil {
				claims[action.Decision.ID] += 1 + len(action.Later)
			}
		}
	}
	return claims
}

// monitor returns the commands that Redis received, not those of scripts, while during ran.
func monitor(t *testing.T, server *redistest.Server, during func()) (commands []string) {
	conn, err := net.Dial("tcp", server.Address)
	check(t, err)
	defer conn.Close()
	lines := bufio.NewReader(conn)
	next := func() string {
		line, err := lines.ReadString('\n')
		check(t, err)
		return line
	}
	fmt.Fprint(conn, "MONITOR\r\n")
	next()
	during()
	server.Do("echo", "the end")
	for line := next(); !strings.Contains(line, `"the end"`); line = next() {
		if source, command, _ := strings.Cut(line, "] "); !strings.HasSuffix(source, "lua") {
			commands = append(commands, command)
		}
	}
	return commands
}

func TestAnAutomaticActionIsTwoRoundTrips(t *testing.T) {
	const actions = 30
	f := inFleet(t)
	s := f.Replica(support).Start()
	f.AwaitBeats(support, 1)
	var ofActions, beats, seals, incarnations int
	for _, command := range monitor(t, f.Redis, func() {
		for range actions {
			s.Agent("bot").Propose(refund(small)).Is(record.Executed)
		}
	}) {
		has := func(parts ...string) bool {
			return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(command, part) })
		}
		switch {
		case has("k:action/"):
			ofActions++
		case has("k:replica/"):
			beats++
		case has("k:audit/head"):
			seals++
		case has(`"1" "countersign:{support}:meta"`):
			incarnations++
		case !has(`"hello"`, `"ping"`, "i:due", "i:auto/running", "k:due", "i:generations", "k:deployment/", "k:audit/", "}:log", "k:pauses"):
			t.Errorf("neither an action's write nor routine: %.200s", command)
		}
	}
	equal(t, "the number of commands for actions", ofActions, 2*actions)
	// The sealer and the journal each look once in a round, and a round may straddle either end.
	if incarnations > beats+1+2*(seals+1) {
		t.Errorf("the incarnation was read %d times in %d heartbeats", incarnations, beats)
	}
}

func TestNoRequestScansKeys(t *testing.T) {
	f := inFleet(t)
	desk, s := f.Desk(rig.Callbacks, support).Start(), f.Sidecar(support).Start()
	s.Agent("bot").WithKey("one").Propose(refund(small)).Is(record.Executed)
	clickAndRun(t, desk, pending(t, s, refund(large)))
	s.Agent("bot").Withdraw(pending(t, s, refund(large+1))).Is(record.Withdrawn)
	desk.Person("audrey").Sees(3, "")

	used := f.Redis.Client().Info(t.Context(), "commandstats").Val()
	harness.Contains(t, used, "cmdstat_zrange:")
	for _, scan := range []string{"cmdstat_keys:", "scan:"} {
		if strings.Contains(used, scan) {
			t.Errorf("Redis counts %s in %s", scan, used)
		}
	}
}
