package e2e

import (
	"encoding/json/v2"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/sidecar/record"
)

func TestProxyAllowsAsksAndDenies(t *testing.T) {
	t.Parallel()
	s := harness.Start(t)
	sdk := viaProxy(t, s)

	allowed := sdk.send(refund(small)).ran()
	equal(t, "the body", allowed.body, harness.TargetAnswer)
	equal(t, "the type", allowed.header.Get("Content-Type"), "application/json")
	equal(t, "the stored result", allowed.action().Result.Status, 0)

	asked := sdk.with("Countersign-Task", "ticket-9").with("Countersign-Reason", "it came broken")
	first := asked.send(refund(large)).waits().says(`"message":"Countersign: action `, `"error":{`, "not started")
	equal(t, "the reason", first.action().Reason, "it came broken")
	first.approve()
	equal(t, "the state while the agent is away", first.action().State, record.Approved)
	s.Target.Received(1)
	equal(t, "the action that ran", asked.send(refund(large)).ran().id(), first.id())

	// Its result is handed over, so the same request is now a new action.
	again := asked.send(refund(large)).waits()
	s.Person("lee").Deny(again.action(), "once is enough").Is(record.Denied)
	asked.send(refund(large)).is(http.StatusForbidden, record.Denied).retry(false).says("once is enough")

	s.Target.ReceivedExactly(refund(small), refund(large))
	equal(t, "the credential", s.Target.Received(2)[0].Header.Get("Authorization"), "Bearer "+harness.Canary)
}

func TestProxyAndAPIMakeTheSameAction(t *testing.T) {
	t.Parallel()
	s := harness.Start(t)
	sdk := viaProxy(t, s).with("User-Agent", "")
	type document struct {
		Arguments, Approval, Target map[string]any
	}
	for _, p := range []harness.Proposal{
		refund(small), refund(large), refundOf(`{"amount":1,"Amount":90000}`), get("/v1/charges/ch_1?expand=a%20b"),
		harness.Request(http.MethodDelete, "/v1/customers/1"),
		harness.Request(http.MethodPost, "/v1/refunds").With("application/x-www-form-urlencoded", "charge=ch_1&amount=90000"),
	} {
		direct, proxied := s.Agent("bot").Propose(p).Action(), sdk.send(p).action()
		var want, got document
		check(t, json.Unmarshal(direct.Document, &want, json.MatchCaseInsensitiveNames(true)))
		check(t, json.Unmarshal(proxied.Document, &got, json.MatchCaseInsensitiveNames(true)))
		equal(t, "the state", proxied.State, direct.State)
		equal(t, "the action", got, want)
		equal(t, "the method", got.Arguments["method"], any(p.Arguments.Method))
	}
}

func TestProxyRunsWhatIsApprovedWhileItWaits(t *testing.T) {
	t.Parallel()
	s := harness.Start(t)
	answer := viaProxy(t, s).patient().meanwhile(refund(large))
	s.Person("lee").Approve(onlyPending(t, s)).Action()
	equal(t, "the body", answer().ran().body, harness.TargetAnswer)
	s.Target.ReceivedExactly(refund(large))
}

func TestProxyTellsWhetherARetryIsSafe(t *testing.T) {
	t.Parallel()
	mayHaveRun := func(t *testing.T, sdk proxyClient) {
		t.Helper()
		sdk.send(refund(small)).is(http.StatusUnprocessableEntity, record.Unknown).retry(false).says("no known outcome", "may have run", "before you send it again")
	}
	each(t, map[string]func(*testing.T){
		"the target is down": func(t *testing.T) {
			target := harness.NewTarget(t)
			sdk := viaProxy(t, harness.NewFor(t, target).Start()).keyed("k")
			sdk.send(refund(small)).is(http.StatusBadGateway, record.Failed).retry(true)
			target.Up()
			sdk.send(refund(small)).ran()
			target.Received(1)
		},
		"the target stalls": func(t *testing.T) {
			s := harness.New(t)
			s.Payments().Timeout = "500ms"
			defer s.Target.Stall()()
			sdk := viaProxy(t, s.Start())
			mayHaveRun(t, sdk)
			if twin := sdk.send(refund(small)).waits().says("repeats an earlier request that may have run").action(); !strings.Contains(warnings(twin), "may already have run") {
				t.Errorf("the twin's warnings are %q", warnings(twin))
			}
			s.Target.AwaitCalls(1)
			s.Target.Received(1)
		},
		"the target hangs up on a warm connection": func(t *testing.T) {
			s := harness.Start(t)
			sdk := viaProxy(t, s)
			sdk.send(refund(small + 1)).ran()
			s.Target.Handle(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
			mayHaveRun(t, sdk.keyed("k"))
			mayHaveRun(t, sdk.keyed("k"))
			s.Target.Received(2)
		},
		"nobody decides": func(t *testing.T) {
			s := harness.New(t)
			s.SetRules(`ask contains {"reason": "quick", "within": "200ms"}`)
			viaProxy(t, s.Start()).patient().send(refund(small)).is(http.StatusGone, record.Expired).retry(false).says("Nobody decided")
			s.Target.Received(0)
		},
	}, func(t *testing.T, test func(*testing.T)) { test(t) })
}

func TestProxyRelaysTheTargetsOwnAnswer(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.SetRules(allowEverything)
	home, elsewhere := s.Target.URL(), harness.NewTarget(t).Up()
	s.Payments().HTTP.URL = home + "/api"
	sdk := viaProxy(t, s.Start())
	s.Target.Handle(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header["Content-Type"], header["X-Twice"] = nil, []string{"a", "b"}
		header.Set("Countersign-State", "denied")
		header.Set("Location", r.URL.Query().Get("to"))
		header.Set("Link", "<"+home+`/api/a%2Fb?page=2>; rel="next"; title="</api/x>", <`+home+`/apiary>; rel="other"`)
		w.WriteHeader(http.StatusFound)
		_, _ = io.WriteString(w, "<html>moved")
	})
	for to, want := range map[string]string{
		elsewhere.URL() + "/api/x": elsewhere.URL() + "/api/x",
		home + "/api/x":            sdk.base() + "/x",
		"/api/x":                   sdk.base() + "/x",
		"/outside":                 "/outside",
		"sibling":                  "sibling",
	} {
		moved := sdk.send(get("/old?to="+to)).is(http.StatusFound, record.Executed)
		equal(t, "the location", moved.header.Get("Location"), want)
		equal(t, "the links", moved.header.Get("Link"), "<"+sdk.base()+`/a%2Fb?page=2>; rel="next"; title="</api/x>", <`+home+`/apiary>; rel="other"`)
		equal(t, "a repeated header", moved.header["X-Twice"], []string{"a", "b"})
		equal(t, "the type", moved.header["Content-Type"], nil)
		equal(t, "the body", moved.body, "<html>moved")
	}
	head := sdk.send(harness.Request(http.MethodHead, "/old")).is(http.StatusFound, record.Executed)
	equal(t, "the length in answer to HEAD", head.header.Get("Content-Length"), "11")
	elsewhere.Received(0)
}

func TestProxyRefusesInTheClientsOwnDialect(t *testing.T) {
	t.Parallel()
	_, sdk := proxyUnder(t, `deny contains "closed today"`)
	sdk.with("User-Agent", "kubectl/v1.33.0 (linux/amd64) kubernetes/60a317e").send(get("/api")).
		is(http.StatusForbidden, record.Denied).says(`"kind":"Status"`, `"code":403`, "closed today")

	git := sdk.with("User-Agent", "git/2.47.0")
	text := git.send(get("/r.git/info/refs?service=git-upload-pack")).is(http.StatusForbidden, record.Denied).says("closed today")
	equal(t, "the type", text.header.Get("Content-Type"), "text/plain; charset=utf-8")
	git.send(gitPush("0000")).is(http.StatusForbidden, record.Denied)
	git.send(gitPush(pktLine(noCommit+" "+commitA+" refs/heads/x\x00 side-band-64k")+"0000")).
		is(http.StatusOK, record.Denied).says("\x03Countersign: ", "closed today")
}
