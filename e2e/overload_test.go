package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// limitedTo returns a sidecar, yet to start, that asks about /asked and allows the rest.
func limitedTo(t *testing.T, limits map[string]string) *harness.Sidecar {
	t.Helper()
	s := harness.New(t)
	s.SetRules(`allow contains "the rest" if input.arguments.path != "/asked"`)
	s.Config.Limits = limits
	return s
}

func textOf(path string, size int) harness.Proposal {
	return harness.Request(http.MethodPost, path).With("text/plain", strings.Repeat("x", size))
}

const getByTool = `{"method":"GET","path":"/tool"}`

func TestAHungTargetHoldsUpNothingElseAlsoAcrossAReload(t *testing.T) {
	t.Parallel()
	s, other := limitedTo(t, map[string]string{"per_target": "2"}), harness.NewTarget(t).Up()
	s.Config.Targets["other"] = other.Config()
	bot, proxy := s.Start().Agent("bot"), viaProxy(t, s)
	release := s.Target.Stall()
	stuckInAPI, stuckInProxy := s.Meanwhile(func() *harness.Reply { return bot.Propose(get("/1")) }), proxy.meanwhile(get("/2"))
	s.Target.AwaitCalls(2)
	s.Config.AddAgent("newcomer", "")
	s.Reload()

	byAPI, byProxy := s.Meanwhile(func() *harness.Reply { return bot.Propose(get("/3")) }), proxy.meanwhile(textOf("/4", 4<<20))
	harness.Contains(t, plainCaller(t, s)("payments__request", getByTool).raw, "NOT ACCEPTED", `"countersign/code":"too_many_requests"`)
	harness.Contains(t, byAPI().Refused(wire.TooManyRequests).Detail, "2 requests to payments", "started nothing")
	equal(t, "Retry-After", byAPI().Header.Get("Retry-After"), "1")
	byProxy().is(http.StatusTooManyRequests, "").retry(true).says("limits.per_target")

	elsewhere := get("/asked")
	elsewhere.Target = "other"
	approveAndRun(t, s, pending(t, s, elsewhere))
	byRival := s.Meanwhile(func() *harness.Reply { return s.Agent("rival").Propose(get("/5")) })
	s.Target.AwaitCalls(3)
	release()
	stuckInAPI().Is(record.Executed)
	stuckInProxy().ran()
	byRival().Is(record.Executed)
	proxy.send(get("/6")).ran()
	s.Target.Received(4)
	other.Received(1)
}

func TestSlowClientsUseUpOnlyTheirOwnAgentsPlaces(t *testing.T) {
	t.Parallel()
	s := limitedTo(t, map[string]string{"in_progress": "1"}).Start()
	slow := viaProxy(t, s).dial("POST /proxy/payments/slow HTTP/1.1\r\nHost: door\r\nAuthorization: Bearer TOKEN\r\nContent-Length: 1\r\nExpect: 100-continue\r\n\r\n")
	answers := bufio.NewReader(slow)
	headOf(t, answers)

	unread := s.Meanwhile(func() *harness.Reply { return s.Agent("bot").Announce("/v1/actions", 1<<20) })
	harness.Contains(t, plainCaller(t, s)("payments__request", getByTool).raw, "NOT ACCEPTED", "limits.in_progress")
	unread().Refused(wire.TooManyRequests)
	s.Agent("rival").Propose(get("/rival")).Is(record.Executed)
	_, err := io.WriteString(slow, "x")
	check(t, err)
	viaProxy(t, s).read(http.ReadResponse(answers, nil)).ran()
	s.Target.Received(2)
}

func TestWaitersHoldNoPlaceAndRunWhatWasSent(t *testing.T) {
	t.Parallel()
	s := limitedTo(t, map[string]string{"in_progress": "1", "waiting": "1", "memory": "1MiB"}).Start()
	bot, push := s.Agent("bot"), textOf("/asked", 600<<10)
	waiter := viaProxy(t, s).patient().keyed("push").meanwhile(push)
	action := onlyPending(t, s)
	// The place and the memory are free only once the first call waits.
	bot.Propose(textOf("/meanwhile", 600<<10)).Is(record.Executed)

	bot.Await(action).Refused(wire.TooManyRequests)
	bot.Read(action).Is(record.Pending)
	bot.Waiting(rig.Patience * 2).Propose(get("/asked")).Is(record.Pending)
	s.Person("lee").Approve(action)
	waiter().ran()
	s.Target.ReceivedExactly(textOf("/meanwhile", 600<<10), push)
}

func TestLargeUploadsQueueAndStalledOnesGiveWay(t *testing.T) {
	t.Parallel()
	s := limitedTo(t, map[string]string{"memory": "10MiB"})
	s.Config.AddAgent("third", "")
	proxy := viaProxy(t, s.Start())
	const size = 5 << 20
	answers := make(chan *relayed, 2)
	for _, agent := range []string{"rival", "third"} {
		conn := proxy.dial(fmt.Sprintf("POST /proxy/payments/stalled HTTP/1.1\r\nHost: door\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n", rig.Token(agent), size))
		_, err := conn.Write(make([]byte, size-1))
		check(t, err)
		go func() { answers <- proxy.read(http.ReadResponse(bufio.NewReader(conn), nil)) }()
		defer conn.Close()
	}
	var sent []harness.Proposal
	send := func() func() *relayed {
		sent = append(sent, textOf("/large", 3<<20))
		return proxy.meanwhile(sent[0])
	}
	// A socket can take much that the sidecar has not yet begun to read.
	harness.Eventually(t, "an upload to give way", func() bool { send()().ran(); return len(answers) > 0 })
	(<-answers).is(http.StatusServiceUnavailable, "").retry(true).says(`"overloaded"`, "still arriving")
	for _, answer := range []func() *relayed{send(), send(), send()} {
		answer().ran()
	}
	s.Target.ReceivedExactly(sent...)
}

func TestApprovedActionsTakeTurnsAtAHungTarget(t *testing.T) {
	t.Parallel()
	s := limitedTo(t, map[string]string{"per_target": "1"}).Start()
	first, second := pending(t, s, textOf("/asked", 1)), pending(t, s, textOf("/asked", 2))
	rivals := s.Agent("rival").Propose(textOf("/asked", 3)).Is(record.Pending)
	release := s.Target.Stall()
	s.Person("lee").Approve(first)
	s.Target.AwaitCalls(1)
	s.Person("lee").Approve(second)
	s.Person("lee").Approve(rivals)
	s.Target.AwaitCalls(2)
	s.Agent("bot").Read(second).Is(record.Approved)
	release()
	s.Agent("bot").Await(second).Is(record.Executed)
	s.Target.ReceivedExactly(textOf("/asked", 1), textOf("/asked", 3), textOf("/asked", 2))
}

func TestTunnelsAndMCPStreamsAreCountedUntilTheyClose(t *testing.T) {
	t.Parallel()
	s := limitedTo(t, map[string]string{"streams": "1"}).Start()
	proxy := viaProxy(t, s)
	connect := func(agent string) int { return connectAs(proxy, rig.Token(agent)).status }
	listen := func() int {
		conn := proxy.dial("GET /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer TOKEN\r\nAccept: text/event-stream\r\nMcp-Session-Id: 1\r\n\r\n")
		status, _ := headOf(t, bufio.NewReader(conn))
		return status
	}
	tunnel := connectAs(proxy, rig.Token("bot"))
	equal(t, "bot's second tunnel, its stream, and rival's tunnel", []int{connect("bot"), listen(), connect("rival")}, []int{429, 429, 200})
	check(t, tunnel.conn.Close())
	harness.Eventually(t, "room for a stream", func() bool { return listen() == http.StatusOK })
	equal(t, "a tunnel beside the stream", connect("bot"), 429)
}

func TestTheRateCountsEveryProposalAtEveryDoor(t *testing.T) {
	t.Parallel()
	s := limitedTo(t, map[string]string{"rate": "3/d"}).Start()
	action := s.Agent("bot").Propose(get("/1")).Is(record.Executed)
	viaProxy(t, s).send(get("/2")).ran()
	batch := func(calls int) string {
		var messages []string
		for id := range calls {
			messages = append(messages, toolCall(id, "payments__request", getByTool))
		}
		_, body := postMCP(t.Context(), s, "["+strings.Join(messages, ",")+"]")
		return body
	}
	harness.Contains(t, batch(101), "NOT RUN: a batch may have 100 messages")
	equal(t, "the refused calls of a batch", strings.Count(batch(3), "NOT ACCEPTED"), 2)
	s.Agent("bot").Propose(get("/3")).Refused(wire.TooManyRequests)
	viaProxy(t, s).with("User-Agent", "kubectl/v1 (linux) kubernetes/0").send(get("/4")).is(http.StatusTooManyRequests, "").retry(true).says(`"reason":"TooManyRequests"`)
	s.Agent("bot").Read(action).Is(record.Executed)
	s.Agent("rival").Propose(get("/5")).Is(record.Executed)
	s.Target.Received(4)
}

func TestANearlyFullDiskStopsNewActionsButNotOpenOnes(t *testing.T) {
	t.Parallel()
	s := limitedTo(t, map[string]string{}).Start()
	open := pending(t, s, get("/asked"))
	s.Config.Limits["disk_reserve"] = "1000000000GiB"
	s.Restart()
	s.Agent("bot").Propose(get("/new")).Refused(wire.DiskFull)
	viaProxy(t, s).send(get("/new")).is(http.StatusServiceUnavailable, "").says("disk_full")
	s.AwaitLog("the disk is nearly full")
	approveAndRun(t, s, open)
	s.Target.ReceivedExactly(get("/asked"))
}
