package gate

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

func (w *world) wantRepeat(got, of *wire.Action, want wire.Repeat) {
	w.t.Helper()
	if got.Repeat != want || (got.ID == of.ID) != (want != "") {
		w.t.Fatalf("repeat %q of %s, want %q of %s", got.Repeat, got.ID, want, of.ID)
	}
}

func TestARepeatJoinsUntilTheResultIsHandedOver(t *testing.T) {
	w := newWorld(t)
	first := w.propose(post("/large"), "", record.Pending)
	otherTask := post("/large")
	otherTask.TaskID = "other"
	w.wantRepeat(w.propose(otherTask, "", record.Pending), first, "")

	w.approve(first)
	ended, _, err := w.await(t.Context(), must(w.current(t.Context(), first.ID)), forever, false, nil)
	if err != nil || ended.State != record.Executed {
		t.Fatal(ended, err)
	}
	w.wantRepeat(w.propose(post("/large"), "", record.Executed), first, wire.Joined)
	w.wantRepeat(w.propose(post("/large"), "", record.Pending), first, "")
	w.wantCalls(1)
}

func TestDistinctKeysNeverShareAResult(t *testing.T) {
	w := newWorld(t)
	first := w.propose(post("/large"), "", record.Pending)
	w.wantRepeat(w.propose(post("/large"), "a", record.Pending), first, wire.Joined)
	w.wantRepeat(w.propose(post("/large"), "b", record.Pending), first, "")
	w.wantRepeat(w.propose(post("/large"), "a", record.Pending), first, wire.SameKey)
}

func TestAKeyIsHeldByWhatRanOrWasDenied(t *testing.T) {
	w := newWorld(t)
	ran := w.propose(post("/small"), "ran", record.Executed)
	w.wantRepeat(w.propose(post("/small"), "ran", record.Executed), ran, wire.SameKey)
	_, err := w.Propose(t.Context(), "bot", post("/large"), "ran", 0)
	w.wantCode(err, wire.IdempotencyConflict)

	withdrawn := w.propose(post("/large"), "free", record.Pending)
	must(w.Withdraw(t.Context(), "bot", withdrawn.ID))
	denied := w.propose(post("/huge"), "free", record.Pending)
	if err := w.vote("ana", denied, approvers.Deny); err != nil {
		t.Fatal(err)
	}
	w.pass(w.times.Denial)
	w.wantRepeat(w.propose(post("/huge"), "free", record.Denied), denied, wire.SameKey)
	w.wantCalls(1)

	w.pass(w.times.Idempotency)
	w.wantRepeat(w.propose(post("/small"), "ran", record.Executed), ran, "")
}

func TestADenialStandsForItsCoolDownEvenIfPolicyNowAllows(t *testing.T) {
	w := newWorld(t)
	denied := w.propose(post("/large"), "", record.Pending)
	if err := w.vote("ana", denied, approvers.Deny); err != nil {
		t.Fatal(err)
	}
	w.SetPolicy(w.load("package countersign\nallow contains \"all\" if input.target.name == \"api\"\n"))
	again := post("/large")
	again.TaskID = "other"
	w.wantRepeat(w.propose(again, "", record.Denied), denied, wire.SameDenial)
	w.wantCalls(0)
	w.pass(w.times.Denial)
	w.propose(again, "", record.Executed)
}

func TestTheTwinOfAnUnknownWriteGoesToAPersonUnlessRepeatable(t *testing.T) {
	w := newWorld(t)
	w.targetDoes(hangUp)
	unknown := w.propose(post("/small"), "", record.Unknown)
	w.propose(post("/harmless"), "", record.Unknown)
	w.serve.Store(nil)
	w.read(unknown.ID, 0, record.Unknown)

	w.propose(post("/harmless"), "", record.Executed)
	twin := w.propose(post("/small"), "", record.Pending)
	if !strings.Contains(string(twin.Document), unknown.ID) {
		t.Errorf("no warning in %s", twin.Document)
	}
	w.wantCalls(3)
	w.pass(w.times.Doubt)
	w.propose(post("/small"), "", record.Executed)
}

func TestTheTwinOfAnAbandonedWriteGoesToAPersonUntilItsResultIsFetched(t *testing.T) {
	w := newWorld(t)
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	intentChanged, stop := w.ledger.Watch(intentKey(fingerprint("bot", "api", string(must(w.boundary.Prepare("api", post("/stall").Arguments)).Intent()))))
	defer stop()
	w.targetDoes(func(http.ResponseWriter, *http.Request) { leave(); <-intentChanged })
	abandoned, err := w.Propose(ctx, "bot", post("/stall"), "", 0)
	w.expect(abandoned, err, record.Executed)
	w.serve.Store(nil)

	must(w.Withdraw(t.Context(), "bot", w.propose(post("/stall"), "", record.Pending).ID))
	w.wantCalls(1)
	w.read(abandoned.ID, 0, record.Executed)
	w.propose(post("/stall"), "", record.Executed)
}

func TestAReissuedActionIsNeverAutomatic(t *testing.T) {
	w := newWorld(t)
	large, huge := w.propose(post("/large"), "", record.Pending), w.propose(post("/huge"), "", record.Pending)
	w.SetPolicy(w.load(`package countersign
allow contains "all" if input.target.name == "api"
deny contains "too large" if input.arguments.path == "/large"
`))
	if denied := w.read(large.ID, 0, record.Denied); denied.Cause != (record.Cause{By: record.ByRule, Reason: "too large"}) {
		t.Errorf("cause %+v", denied.Cause)
	}
	if _, err := w.Review(t.Context(), "ana", large.ID); err != nil {
		t.Errorf("the people who were asked lose sight of it: %v", err)
	}
	reissued := w.propose(post("/huge"), "", record.Pending)
	w.wantRepeat(reissued, huge, wire.Joined)
	if reissued.Digest == huge.Digest || !strings.Contains(string(reissued.Document), `"quorum":2`) {
		t.Errorf("reissued as %s", reissued.Document)
	}
	w.wantCalls(0)
}

func TestARemovedAgentsActionsDoNotRun(t *testing.T) {
	w := newWorld(t)
	approved, pending := w.propose(largeOnRequest(), "", record.Pending), w.propose(post("/huge"), "", record.Pending)
	w.approve(approved)
	w.options.Runner.Owners = nil
	w.restart()
	w.read(approved.ID, forever, record.Stale)
	w.read(pending.ID, 0, record.Stale)
	w.wantCalls(0)
}

func TestAKeyLastsFromTheEndOfItsAction(t *testing.T) {
	w := newWorld(t)
	first := w.propose(post("/large"), "key", record.Pending)
	for i := range 60 {
		w.pass(w.times.Decide - time.Second)
		w.SetPolicy(w.load(rules + strings.Repeat("\n# edited", i+1)))
		first = w.read(first.ID, 0, record.Pending)
	}
	w.approve(first)
	w.read(first.ID, forever, record.Executed)
	w.pass(w.times.Idempotency - time.Second)
	w.wantRepeat(w.propose(post("/large"), "key", record.Executed), first, wire.SameKey)
	w.wantCalls(1)
}

func TestWhatRanIsNeverCalledNotSent(t *testing.T) {
	w := newWorld(t)
	action := w.propose(post("/large"), "", record.Pending)
	w.approve(action)
	w.read(action.ID, forever, record.Executed)
	_, err := w.Execute(t.Context(), "bot", action.ID, post("/huge").Presentation(), 0)
	w.wantCode(err, wire.AlreadyUsed)
}
