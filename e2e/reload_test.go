package e2e

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/internal/testtools/redistest"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// onBothLedgers gives a test a sidecar that is yet to start, once for each.
func onBothLedgers(t *testing.T, test func(*testing.T, *harness.Sidecar)) {
	t.Parallel()
	each(t, map[string]func(*testing.T) *harness.Sidecar{
		"embedded": harness.New,
		"redis":    func(t *testing.T) *harness.Sidecar { return harness.NewFleet(t, redistest.Options{}).Replica(support) },
	}, func(t *testing.T, sidecar func(*testing.T) *harness.Sidecar) { test(t, sidecar(t)) })
}

// rotate gives an agent or a person a token that the harness does not know.
func rotate(s *harness.Sidecar, name string) { s.Write(name+".token", rand.Text()+"\r\n") }

func events(s *harness.Sidecar) string {
	return string(s.Person("audrey").Get("/v1/claims?limit=500").Body)
}

func TestReloadsUnderLoadLoseAndRepeatNothing(t *testing.T) {
	onBothLedgers(t, func(t *testing.T, s *harness.Sidecar) {
		s.Config.Log["level"] = "info"
		s.Start()
		var amounts, executed atomic.Int64
		var done atomic.Bool
		var callers sync.WaitGroup
		// Each call reports whether it was executed.
		repeat := func(call func(n int) (bool, any)) {
			callers.Go(func() {
				for !done.Load() {
					if ran, answer := call(int(amounts.Add(1))); !ran {
						t.Errorf("a call was not executed: %v", answer)
						return
					}
					executed.Add(1)
				}
			})
		}
		charge := func(n, amount int) harness.Proposal {
			return refundOf(fmt.Sprintf(`{"charge":"ch_%d","amount":%d}`, n, amount))
		}
		wasExecuted := func(r *harness.Reply) (bool, any) { return strings.Contains(string(r.Body), `"state":"executed"`), r }
		for _, run := range []record.Run{record.OnApproval, record.OnRequest} {
			repeat(func(n int) (bool, any) { return wasExecuted(s.Agent("bot").Propose(charge(n, small))) })
			repeat(func(n int) (bool, any) {
				answer := viaProxy(t, s).send(charge(n, small))
				return answer.header.Get("Countersign-State") == "executed", answer
			})
			repeat(func(n int) (bool, any) {
				p := charge(n, large)
				p.Run = run
				action := pending(t, s, p)
				s.Person("lee").Approve(action).Is(record.Approved)
				return wasExecuted(s.Agent("bot").Await(action))
			})
		}
		for i := range 12 {
			s.Target.AwaitCalls(len(s.Target.Calls()) + 10)
			// Every other one needs a new boundary.
			if s.Config.AddAgent(fmt.Sprint("agent-", i), ""); i%2 == 0 {
				s.Config.Targets[fmt.Sprint("other-", i)] = &rig.Target{HTTP: rig.HTTP{URL: s.Target.URL() + fmt.Sprint("/", i)}}
			}
			s.Reload()
		}
		done.Store(true)
		callers.Wait()
		bodies := map[string]bool{}
		for _, call := range s.Target.Received(int(executed.Load())) {
			bodies[call.Body] = true
		}
		equal(t, "the number of different calls", len(bodies), int(executed.Load()))
		s.Person("audrey").Sees(0, record.Unknown)
		equal(t, "the number of reissues", strings.Count(s.Output(), `"reissued"`), 0)
	})
}

func TestAReloadLeavesRunningActionsAndWaitersTheirAnswers(t *testing.T) {
	onBothLedgers(t, func(t *testing.T, s *harness.Sidecar) {
		s.Start()
		doomed := approved(t, s, refund(large+1).OnRequest())
		waiter := viaProxy(t, s).patient().meanwhile(refund(large))
		before := onlyPending(t, s)
		release := s.Target.Stall()
		running := s.Meanwhile(func() *harness.Reply { return s.Agent("bot").Propose(refund(small)) })
		s.Target.AwaitCalls(1)

		moved := harness.NewTarget(t).Up()
		s.Payments().HTTP.URL = moved.URL()
		s.Reload()
		s.Person("audrey").Sees(1, record.Running)
		release()
		running().Is(record.Executed)
		harness.Contains(t, s.Agent("bot").Read(doomed).Is(record.Stale).Next, "target's config changed")
		s.Person("lee").Approve(before).Refused(wire.DigestMismatch)
		s.Person("lee").Approve(s.Person("lee").Review(before).Is(record.Pending)).Is(record.Approved)
		waiter().ran()
		s.Target.ReceivedExactly(refund(small))
		moved.ReceivedExactly(refund(large))
	})
}

func TestARevokedTokenEndsWhatItHasOpen(t *testing.T) {
	t.Parallel()
	s := harness.Start(t)
	waiter := s.Meanwhile(func() *harness.Reply {
		return s.Agent("bot").Waiting(rig.Patience / 2).Propose(refund(large).OnRequest())
	})
	action := onlyPending(t, s)

	host := strings.TrimPrefix(s.Target.URL(), "http://")
	tunnel := proxyConn{viaProxy(t, s).dial("CONNECT " + host + " HTTP/1.1\r\nHost: " + host + "\r\n" + proxyLogin("agent", "bot") + "\r\n"), t}
	_, err := io.ReadFull(tunnel, make([]byte, len("HTTP/1.1 200 OK\r\n\r\n")))
	check(t, err)
	tunnel.send("GET /v1/balance", host).answers("200")
	stream := viaProxy(t, s).dial("GET /mcp HTTP/1.0\r\nHost: localhost\r\nAuthorization: Bearer TOKEN\r\nAccept: text/event-stream\r\nMcp-Protocol-Version: 2025-11-25\r\n\r\n")
	_, err = stream.Read(make([]byte, 1))
	check(t, err)
	// Its body comes only after the reload.
	slow := proxyConn{viaProxy(t, s).dial("POST /proxy/payments/v1/refunds HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer TOKEN\r\nContent-Type: application/json\r\nExpect: 100-continue\r\n" +
		fmt.Sprintf("Content-Length: %d\r\n\r\n", len(refund(small).Arguments.Body))), t}
	slow.answers("100")

	rotate(s, "bot")
	rotate(s, "dana")
	harness.Eventually(t, "the revocation", func() bool { return strings.Contains(s.Output(), `"changed":"agents.bot, people.dana"`) })
	s.Agent("bot").Propose(refund(small)).Refused(wire.Unauthenticated)
	s.Person("dana").Approve(action).Refused(wire.Unauthenticated)
	tunnel.send("GET /v1/balance", host).answers("401")
	_, err = io.ReadAll(stream)
	check(t, err)
	_, err = io.WriteString(slow, refund(small).Arguments.Body)
	check(t, err)
	slow.answers("401", "revoked")
	s.Person("lee").Approve(action).Is(record.Approved)
	waiter().Refused(wire.Unauthenticated)
	s.Target.Received(1)
	harness.Contains(t, events(s), `"kind":"reload"`, `"detail":"agents.bot, people.dana"`)

	s.Reload()
	s.Agent("bot").Await(action).Is(record.Executed)
	s.Target.Received(2)
}

func TestAConfigThatCannotBeTakenChangesNothing(t *testing.T) {
	t.Parallel()
	s := harness.Start(t)
	s.Config.AddAgent("newcomer", "")
	refused := func(parts ...string) {
		t.Helper()
		harness.Contains(t, s.HangUp(), append(parts, "the last good one stays")...)
		harness.Contains(t, s.Person("audrey").Readiness().ConfigError, parts...)
		harness.Contains(t, s.Agent("bot").Readiness().ConfigError, "config on disk")
		harness.Contains(t, events(s), append(parts, `"kind":"config_error"`)...)
		s.Agent("newcomer").Propose(refund(small)).Refused(wire.Unauthenticated)
	}
	s.Config.Name, s.Config.Admin = "renamed", "localhost:0"
	s.WriteConfig()
	refused("a change to admin, name needs a restart")
	s.Config.Name, s.Config.Admin, s.Config.Times["decide"] = "support", "127.0.0.1:0", "3600"
	s.WriteConfig()
	refused("times.decide: 3600 has no unit")
	check(t, os.Remove(s.Path(rig.ConfigFile)))
	refused("no such file")
	s.Config.Times["decide"], s.Payments().HTTP.Auth.Bearer = "1h", "file:./late.key"
	s.WriteConfig()
	refused("late.key")
	s.Agent("bot").Propose(refund(small)).Is(record.Executed)

	s.Write("late.key", harness.Canary)
	harness.Eventually(t, "the mended config", func() bool { return s.Agent("bot").Readiness().ConfigError == "" })
	s.Agent("newcomer").Propose(refund(small)).Is(record.Executed)
	log := events(s)
	if recorded := strings.Index(log, `"newcomer":""`); recorded < 0 || recorded > strings.Index(log, `"actor":"newcomer"`) {
		t.Errorf("the config is not on record before its first action: %s", log)
	}
	s.Target.Received(2)
}

func TestAReloadKeepsAnMCPServerUnlessTargetsChange(t *testing.T) {
	t.Parallel()
	s, server := harness.New(t), newReferenceServer(t, "everything")
	s.Config.Targets["tools"] = server.overStdio()
	s.SetRules(`allow contains "all" if true`)
	startWithUpstreams(t, s)
	process := func() int {
		plainCaller(t, s).finish("tools__echo", `{"message":"hello"}`).is(record.Executed)
		_, pid := server.received()
		return pid
	}
	first := process()
	s.Write(rig.ConfigFile, "\uFEFF# a comment\r\n"+strings.ReplaceAll(s.Read(rig.ConfigFile)+"times: {decide: 60m}\n", "\n", "\r\n"))
	harness.Contains(t, s.HangUp(), `"changed":""`)
	s.Config.AddAgent("newcomer", "")
	s.Reload()
	equal(t, "the server's process", process(), first)

	s.Config.Targets["tools"].Timeout = "1m"
	s.Reload()
	if process() == first {
		t.Error("the changed target kept its process")
	}
	harness.Eventually(t, "the end of the old process", func() bool {
		_, err := os.Stat(fmt.Sprint("/proc/", first))
		return err != nil
	})
}

func TestAGroupCanBeRenamedInConfigAndPolicyAtOnce(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.SetRules(`ask contains {"reason": "money", "group": "finance"}`)
	action := pending(t, s.Start(), refund(large))
	s.Write(harness.PolicyFile, "package countersign\n\n"+`ask contains {"reason": "money", "group": "treasury"}`)
	s.AwaitLog("the edited policy does not load")
	delete(s.Config.Groups, "finance")
	s.Config.SetGroup("treasury", "sam")
	s.Reload()
	reissued := s.Person("audrey").Review(action).Is(record.Pending)
	s.Person("lee").Approve(reissued).Refused(wire.Forbidden)
	s.Person("sam").Approve(reissued).Is(record.Approved)
	s.Agent("bot").Await(action).Is(record.Executed)
	harness.Eventually(t, "a sound policy", func() bool { return s.Agent("bot").Readiness().PolicyError == "" })
	s.Target.ReceivedExactly(refund(large))
}

func TestCardsAndClicksOutlastAReload(t *testing.T) {
	onBothTransports(t, func(t *testing.T, s *harness.Slack) {
		action, card := posted(t, s.Start(), refund(large))
		group := s.Config.Groups["default"]
		group.Members = []string{"lee"}
		s.Config.Groups["default"] = group
		s.Reload()
		s.Config.PublicURL = "https://countersign.test"
		s.Reload()
		harness.Contains(t, s.Press("dana", card, approveButton), notCounted)
		clickAndRun(t, s, action)
		if connections := strings.Count(s.Output(), "connected to Slack"); connections > 1 {
			t.Errorf("the sidecar connected %d times", connections)
		}
		equal(t, "the number of messages", len(s.Workspace.Messages()), 1)
		s.Target.ReceivedExactly(refund(large))
	})
}

func TestSlackCanBeTakenOutAndPutBack(t *testing.T) {
	s := inSlack(t).Start()
	settings := s.Config.Slack
	s.Config.Slack = nil
	s.Reload()
	s.Until("the socket to close", func() bool { return s.Workspace.Connections() == 0 })
	s.Config.Slack = settings
	s.Reload()
	s.AwaitConnection()
	clickAndRun(t, s, pending(t, s.Sidecar, refund(large)))
	s.Target.ReceivedExactly(refund(large))
}

func TestADeskTakesOnADeploymentByAReload(t *testing.T) {
	f := inFleet(t)
	desk, old := f.Desk(rig.SocketMode, support).Start(), f.Sidecar(support).Start()
	waiting := pending(t, old, refund(large))
	desk.Card(waiting)
	desk.Config.Trust(f.Key(billing), "propose")
	desk.Reload()
	clickAndRun(t, desk, pending(t, f.Sidecar(billing).Start(), refund(large+1)))
	clickAndRun(t, desk, waiting)
	harness.Eventually(t, "the new deployment's sealed log", func() bool {
		page := desk.Person("audrey").Get("/v1/audit?deployment=" + billing)
		return page.Status == http.StatusOK && strings.Contains(string(page.Body), "outcome")
	})
	equal(t, "the number of messages", len(desk.Workspace.Messages()), 2)
	f.Target.ReceivedExactly(refund(large+1), refund(large))
}

func TestAReloadLogsInToVaultOnlyForNewTargets(t *testing.T) {
	t.Parallel()
	s, v := withPaymentsInVault(t)
	useAppRole(s, v, nil)
	s.Start()
	logins := func(amount int) int {
		s.Agent("bot").Propose(refund(amount)).Is(record.Executed)
		return v.Asked("auth/machines/login")
	}
	first := logins(small)
	s.Reload()
	s.Config.AddAgent("newcomer", "")
	s.Reload()
	equal(t, "the number of logins", logins(small+1), first)
	s.Payments().Timeout = "1m"
	s.Reload()
	equal(t, "the number of logins", logins(small+2), first+1)
	equal(t, "the credential", bearerOf(s.Target.Received(3)[2]), harness.Canary)
}

func TestAReloadWaitsUntilItCanBeRecorded(t *testing.T) {
	f := inFleet(t)
	s := f.Replica(support).Start()
	f.Redis.Kill()
	s.Config.AddAgent("newcomer", "")
	s.WriteConfig()
	s.Signal(syscall.SIGHUP)
	s.AwaitLog("once the ledger can record it")
	s.Agent("newcomer").Propose(refund(small)).Refused(wire.Unauthenticated)
	f.Redis.Restart()
	s.AwaitLog(`"changed":"agents.newcomer"`)
	awaitReady(t, s)
	s.Agent("newcomer").Propose(refund(small)).Is(record.Executed)
	harness.Contains(t, events(s), `"detail":"agents.newcomer"`, `"newcomer":""`)
	f.Target.Received(1)
}
