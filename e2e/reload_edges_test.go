package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// begun returns once the sidecar has taken a request's headers. finish sends its body, and returns the status.
func begun(t *testing.T, address, path, who, body string) (finish func() int) {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	reader := bufio.NewReader(conn)
	send := func(text string) int {
		_, err := io.WriteString(conn, text)
		check(t, err)
		response, err := http.ReadResponse(reader, nil)
		check(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}
	const head = "POST %s HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\nContent-Type: application/json\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n"
	equal(t, "the answer to the headers", send(fmt.Sprintf(head, path, rig.Token(who), len(body))), http.StatusContinue)
	return func() int { return send(body) }
}

func TestAFormerOperatorCannotFinishLiftingAPause(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.Config.SetGroup("operators", "kim", "sam")
	resume := begun(t, s.Start().At.Admin, "/v1/pauses/resume", "sam", "{}")
	s.Config.SetGroup("operators", "kim")
	s.Reload()
	equal(t, "the status of the pause", begun(t, s.At.Admin, "/v1/pauses", "kim", "{}")(), http.StatusOK)
	equal(t, "the status of the resumption", resume(), http.StatusForbidden)
	s.Agent("bot").Propose(refund(small)).Refused(wire.Paused)
	s.Target.Received(0)
}

func TestASlowProposalReachesNoTargetThatHasChangedMeanwhile(t *testing.T) {
	t.Parallel()
	each(t, map[string]func(*harness.Sidecar){
		"removed":    func(s *harness.Sidecar) { delete(s.Config.Targets, "payments") },
		"relabelled": func(s *harness.Sidecar) { s.Payments().Labels = map[string]string{"env": "frozen"} },
		"unchanged":  nil,
	}, func(t *testing.T, change func(*harness.Sidecar)) {
		s := harness.Start(t)
		finish := begun(t, s.At.Agents, "/proxy/payments/v1/refunds", "bot", refund(small).Arguments.Body)
		s.Config.Targets["other"] = harness.NewTarget(t).Up().Config()
		status, calls := http.StatusOK, 1
		if change != nil {
			change(s)
			status, calls = http.StatusServiceUnavailable, 0
		}
		s.Reload()
		equal(t, "the status", finish(), status)
		s.Target.Received(calls)
	})
}

func TestReplacingATokenEndsItsStreamAndItsWait(t *testing.T) {
	t.Parallel()
	s := harness.Start(t)
	s.Target.Handle(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	stream := viaProxy(t, s).stream(get("/v1/balance"))
	defer stream.Body.Close()
	wait := s.Meanwhile(func() *harness.Reply { return s.Agent("bot").Waiting(rig.Patience).Propose(refund(large)) })
	action := onlyPending(t, s)
	s.Config.Agents["bot"] = rig.Identity{Token: s.Config.AddFile("next.token", []byte(rig.Token("next"))), Owner: "dana"}
	s.Reload()
	equal(t, "the action that the refusal names", wait().Refused(wire.Unauthenticated).ID, action.ID)
	if _, err := io.ReadAll(stream.Body); err == nil {
		t.Error("the stream ended as if it were whole")
	}
	s.Target.Received(1)
}

func TestAnMCPCallIsCancelledAcrossAReload(t *testing.T) {
	t.Parallel()
	s := harness.Start(t)
	send := func(message string) {
		request, _ := http.NewRequest(http.MethodPost, "http://"+s.At.Agents+"/mcp/payments", strings.NewReader(`{"jsonrpc":"2.0",`+message+`}`))
		request.Header = http.Header{
			"Authorization": {"Bearer " + rig.Token("bot")}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
			"Mcp-Session-Id": {"one"}, "Mcp-Protocol-Version": {"2025-11-25"},
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Error(err)
			return
		}
		_ = response.Body.Close()
	}
	release := s.Target.Stall()
	call := s.Meanwhile(func() *harness.Reply {
		send(fmt.Sprintf(`"id":1,"method":"tools/call","params":{"name":"request","arguments":{"method":"POST","path":"/v1/refunds","headers":{"content-type":"application/json"},"body":%q}}`,
			refund(small).Arguments.Body))
		return nil
	})
	s.Target.AwaitCalls(1)
	s.Config.AddAgent("newcomer", "")
	s.Reload()
	send(`"method":"notifications/cancelled","params":{"requestId":1}`)
	s.AwaitLog("a caller left before its answer")
	release()
	call()
	pending(t, s, refund(small))
	s.Target.Received(1)
}
