package gate

import (
	"strings"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

func TestAVoteJustBeforeTheDeadlineGetsAFullEnvelopeLife(t *testing.T) {
	w := newWorld(t)
	action := w.propose(largeOnRequest(), "", record.Pending)
	w.pass(w.times.Decide - time.Second)
	w.approve(action)
	w.pass(w.times.Run - time.Millisecond)
	w.read(action.ID, forever, record.Executed)
	w.wantCalls(1)
}

func TestAVoteJustAfterTheDeadlineIsRefusedBeforeAnySweep(t *testing.T) {
	w := newWorld(t)
	action := w.propose(post("/large"), "", record.Pending)
	w.pass(w.times.Decide + time.Second)
	w.wantCode(w.vote("ana", action, approvers.Approve), wire.NotPending)
	if expired := w.read(action.ID, 0, record.Expired); expired.Cause != (record.Cause{}) || strings.Contains(strings.ToLower(expired.Next), "den") {
		t.Errorf("it reads like a denial: %+v", expired)
	}
	w.wantCalls(0)
}

func TestAnApprovalThatNobodyClaimsRunsOut(t *testing.T) {
	w := newWorld(t)
	action := w.propose(largeOnRequest(), "", record.Pending)
	w.approve(action)
	w.read(action.ID, 0, record.Approved)
	w.pass(w.times.Run + time.Second)
	_, err := w.Execute(t.Context(), "bot", action.ID, post("/large").Presentation(), 0)
	w.wantCode(err, wire.NotRunnable)
	w.read(action.ID, 0, record.Unclaimed)
	w.wantCalls(0)
}

func TestTheSweepWakesAWaiterAndFreesItsCard(t *testing.T) {
	w := newWorld(t)
	w.options.Limits.OpenCards = 1
	w.restart()
	action := w.propose(post("/large"), "", record.Pending)
	_, err := w.Propose(t.Context(), "bot", post("/huge"), "", 0)
	w.wantCode(err, wire.TooManyOpen)

	changed, stop := w.ledger.Watch(recordKey(action.ID))
	defer stop()
	w.pass(w.times.Decide)
	<-changed
	w.propose(post("/huge"), "", record.Pending)
	w.read(action.ID, 0, record.Expired)
}

func TestAFinishedActionIsKeptForItsTimeAndThenHasNoRecord(t *testing.T) {
	w := newWorld(t)
	action := w.propose(post("/small"), "", record.Executed)
	w.pass(w.times.Keep - time.Minute)
	if kept := w.read(action.ID, 0, record.Executed); !strings.Contains(string(kept.Result), "call 1") {
		t.Errorf("result %s", kept.Result)
	}
	w.pass(2 * time.Minute)
	_, err := w.Read(t.Context(), "bot", action.ID, 0)
	w.wantCode(err, wire.NotFound)
	if err := w.trim(t.Context()); err != nil {
		t.Fatal(err)
	}
	if ids := must(w.newest(t.Context(), stateIndexes(record.States(), true), "", 9)); len(ids) != 0 {
		t.Errorf("still listed: %v", ids)
	}
	if claims := must(w.Audit(t.Context(), "eve", "", 9)).Claims; len(claims) != 4 {
		t.Errorf("%d claims are left, want all 4", len(claims))
	}
}
