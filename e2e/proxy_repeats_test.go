package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/sidecar/record"
)

func TestProxyRetriesJoinTheWaitingAction(t *testing.T) {
	t.Parallel()
	s := harness.Start(t)
	var answers []func() *relayed
	for try := range 117 {
		sdk := viaProxy(t, s).keyed("k")
		for _, name := range []string{"Countersign-Reason", "X-Stripe-Client-Telemetry", "X-Stainless-Retry-Count", "Amz-Sdk-Request", "X-Amz-Date", "Kubectl-Session", "Traceparent"} {
			sdk = sdk.with(name, fmt.Sprint(try))
		}
		answers = append(answers, sdk.meanwhile(refund(large)))
	}
	action := onlyPending(t, s)
	for _, answer := range answers {
		equal(t, "the id", answer().waits().id(), action.ID)
	}
	s.Target.Received(0)
}

func TestProxyGivesAKeyItsStoredAnswer(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.Config.Limits["result"] = "1KiB"
	s.SetRules(allowEverything)
	sdk := viaProxy(t, s.Start())
	bodies := map[string]string{"/small": "\xff\x00", "/streamed": "in pieces", "/large": strings.Repeat("x", 2000), "/huge": strings.Repeat("x", 1<<20)}
	s.Target.Handle(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Path", r.URL.Path)
		if r.URL.Path == "/streamed" {
			_ = http.NewResponseController(w).Flush()
		}
		_, _ = io.WriteString(w, bodies[r.URL.Path])
	})
	for path, body := range bodies {
		first, again := sdk.keyed(path).send(postJSON(path, "{}")).ran(), sdk.keyed(path).send(postJSON(path, "{}"))
		equal(t, "the length of the first answer", len(first.body), len(body))
		equal(t, "the repeat's action", again.id(), first.id())
		if len(body) > 1024 {
			again.is(http.StatusUnprocessableEntity, record.Executed).retry(false).says("result_unavailable", "larger than the limit")
			continue
		}
		equal(t, "the repeat", []string{again.ran().body, again.header.Get("X-Path"), again.header.Get("Countersign-Repeat")}, []string{body, path, "same_key"})
	}
	sdk.keyed("/small").send(refund(small)).is(http.StatusConflict, "").retry(false)
	for _, call := range s.Target.Received(len(bodies)) {
		equal(t, "the forwarded key", call.Header.Get("Idempotency-Key"), call.URI)
	}
}

// checkTakeover has one agent call through first and second, which may be replicas.
func checkTakeover(t *testing.T, first, second *harness.Sidecar, target *harness.Target) {
	t.Helper()
	a, b := viaProxy(t, first).with("Countersign-Task", "t"), viaProxy(t, second).with("Countersign-Task", "t")
	left := a.keyed("old").send(refund(large)).waits().approve()
	equal(t, "the action of the new key", b.keyed("new").send(refund(large)).ran().id(), left.id())
	equal(t, "the key that the target got", target.Received(1)[0].Header.Get("Idempotency-Key"), "old")
	equal(t, "the action of the new key, later", a.keyed("new").send(refund(large)).ran().id(), left.id())

	// The old key is free. While its caller waits, its next action is its own.
	waiting := a.keyed("old").patient().meanwhile(refund(large))
	own := onlyPending(t, first)
	if other := b.keyed("newer").send(refund(large)).waits(); other.id() == own.ID {
		t.Error("a key took an action from a caller that is there")
	}
	first.Person("lee").Approve(own).Action()
	equal(t, "the action of the old key", waiting().ran().id(), own.ID)
	target.Received(2)
}

func TestProxyLetsANewKeyTakeOver(t *testing.T) {
	t.Parallel()
	s := harness.Start(t)
	checkTakeover(t, s, s, s.Target)
}

func TestProxyLetsANewKeyTakeOverOnAnotherReplica(t *testing.T) {
	f := inFleet(t)
	checkTakeover(t, f.Replica(support).Start(), f.Replica(support).Start(), f.Target)
}

func TestProxyKeepsAnAnswerThatWasNotDelivered(t *testing.T) {
	t.Parallel()
	s := harness.Start(t)
	sdk := viaProxy(t, s)
	pieces := feed(t, s)
	asked := sdk.send(refund(large)).waits().approve()

	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	sdk.until(ctx).stream(refund(large)) //nolint:bodyclose // the test's end closes it
	leave()
	// Once the sidecar knows that the caller left, a twin in another task has a warning.
	harness.Eventually(t, "the doubt", func() bool {
		twin := sdk.with("Countersign-Task", "other").send(refund(large)).waits().action()
		s.Agent("bot").Withdraw(twin).Is(record.Withdrawn)
		return warnings(twin) != ""
	})
	again := sdk.patient().meanwhile(refund(large))
	pieces <- "late"
	close(pieces)
	answer := again().ran()
	equal(t, "the repeat", []string{answer.id(), answer.body}, []string{asked.id(), "late"})
	s.Target.Received(1)
}
