package gate

import (
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/sidecar/ledger"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

func (w *world) operatorsDesk() *Desk {
	w.directory[approvers.Operators] = approvers.Group{Members: []string{"olga"}}
	return &Desk{own: w.Gate, gates: map[string]*Gate{w.deployment: w.Gate}}
}

func TestAPauseStopsAReplicaThatHasNotHeardOfIt(t *testing.T) {
	for _, scope := range []wire.Pause{{}, {Agent: "bot"}, {Target: "api"}, {Agent: "bot", Target: "api"}} {
		t.Run(scope.Scope(), func(t *testing.T) {
			w := newWorld(t)
			desk, other := w.replica(nil).operatorsDesk(), w.replica(nil)
			approved, done := other.propose(largeOnRequest(), "", record.Pending), other.propose(post("/small"), "key", record.Executed)
			other.approve(approved)
			if err := desk.Pause(t.Context(), "olga", scope); err != nil {
				t.Fatal(err)
			}

			for _, path := range []string{"/small", "/huge"} {
				_, err := other.Propose(t.Context(), "bot", post(path), "", 0)
				w.wantCode(err, wire.Paused)
			}
			if held := other.propose(largeOnRequest(), "", record.Approved); !strings.Contains(held.Next, "olga has paused") {
				t.Errorf("next: %s", held.Next)
			}
			other.wantRepeat(other.propose(post("/small"), "key", record.Executed), done, wire.SameKey)
			w.wantCalls(1)

			if err := desk.Resume(t.Context(), "olga", scope); err != nil {
				t.Fatal(err)
			}
			other.propose(largeOnRequest(), "", record.Executed)
			other.propose(post("/small"), "", record.Executed)
		})
	}
}

func TestAPauseOutlivesALedgerThatLosesIt(t *testing.T) {
	w := newWorld(t)
	if err := w.operatorsDesk().Pause(t.Context(), "olga", wire.Pause{}); err != nil {
		t.Fatal(err)
	}
	flush := ledger.NewBatch()
	flush.Delete(pausesKey)
	if err := w.ledger.Commit(t.Context(), flush); err != nil {
		t.Fatal(err)
	}
	for _, replica := range []*world{w, w.replica(nil)} {
		_, err := replica.Propose(t.Context(), "bot", post("/small"), "", 0)
		w.wantCode(err, wire.Paused)
	}
	w.wantCalls(0)
}

func TestOnlyAnOperatorPausesAndOnlyWhatExists(t *testing.T) {
	w := newWorld(t)
	desk := w.operatorsDesk()
	w.wantCode(desk.Pause(t.Context(), "eve", wire.Pause{}), wire.Forbidden)
	w.wantCode(desk.Pause(t.Context(), "olga", wire.Pause{Agent: "bott"}), wire.InvalidRequest)
	w.wantCode(desk.Resume(t.Context(), "olga", wire.Pause{Agent: "bot"}), wire.NotFound)
	w.propose(post("/small"), "", record.Executed)
}
