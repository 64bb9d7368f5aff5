package gate

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/sidecar/ledger"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// eachFault runs a story once for each of its writes being lost, and once for
// each being applied with its reply lost.
func eachFault(t *testing.T, writes, inARow int, story func(*world)) {
	for nth := 1; nth <= writes; nth++ {
		for _, applied := range []bool{false, true} {
			t.Run(fmt.Sprintf("write %d applied %t", nth, applied), func(t *testing.T) {
				w := newWorld(t)
				w.ledger.fail(nth, inARow, applied)
				story(w)
			})
		}
	}
}

func TestOneFailedWriteChangesNothingForAnAutomaticAction(t *testing.T) {
	eachFault(t, 2, 1, func(w *world) {
		w.propose(post("/small"), "", record.Executed)
		w.wantCalls(1)
		if claims := must(w.Audit(w.t.Context(), "eve", "", 9)).Claims; len(claims) != 4 {
			w.t.Errorf("%d claims, want 4", len(claims))
		}
	})
}

func TestOneFailedWriteChangesNothingForAnApproval(t *testing.T) {
	eachFault(t, 5, 1, func(w *world) {
		action := w.propose(largeOnRequest(), "", record.Pending)
		w.approve(action)
		ran, err := w.Execute(w.t.Context(), "bot", action.ID, post("/large").Presentation(), 0)
		w.expect(ran, err, record.Executed)
		w.wantCalls(1)
	})
}

const outage = len(commitPauses) + 1

func TestWithoutAConfirmedClaimNothingIsSent(t *testing.T) {
	eachFault(t, 1, outage, func(w *world) {
		_, err := w.Propose(w.t.Context(), "bot", post("/small"), "key", 0)
		w.wantCode(err, wire.Unavailable)
		w.wantCalls(0)
		// If the claim did land, the record learns that nothing was sent and frees the key.
		for _, listed := range must(w.List(w.t.Context(), "eve", Query{Limit: 9})).Actions {
			w.read(listed.ID, forever, record.Failed)
		}
		w.propose(post("/small"), "key", record.Executed)
		w.wantCalls(1)
	})
}

func TestAnOutcomeIsNotGivenBeforeItIsRecorded(t *testing.T) {
	w := newWorld(t)
	w.ledger.fail(2, outage, false)
	action := w.propose(post("/small"), "", record.Running)
	if done := w.read(action.ID, forever, record.Executed); !strings.Contains(string(done.Result), "call 1") {
		t.Errorf("result %s", done.Result)
	}
	w.wantCalls(1)
}

func TestTheLedgerAloneStopsASecondRun(t *testing.T) {
	w := newWorld(t)
	action := w.propose(largeOnRequest(), "", record.Pending)
	w.approve(action)
	approved := must(w.current(t.Context(), action.ID))
	var all sync.WaitGroup
	for range 50 {
		all.Go(func() {
			if _, err := w.runApproved(t.Context(), approved, nil); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	w.wantCalls(1)
}

func TestARecordPutBackToApprovedDoesNotRunAgain(t *testing.T) {
	w := newWorld(t)
	action := w.propose(largeOnRequest(), "", record.Pending)
	w.approve(action)
	approved := must(w.current(t.Context(), action.ID))
	w.read(action.ID, forever, record.Executed)

	rewind := w.begin(must(w.current(t.Context(), action.ID)))
	rewind.Record = approved.Record
	rewound := must(rewind.commit(t.Context()))
	if ran, err := w.runApproved(t.Context(), rewound, nil); ran != nil || err != nil {
		t.Errorf("ran %v, %v", ran, err)
	}
	w.read(action.ID, forever, record.Unknown)
	w.wantCalls(1)
}

func TestARecordPutBackAfterItsWithdrawalDoesNotRun(t *testing.T) {
	w := newWorld(t)
	action := w.propose(largeOnRequest(), "", record.Pending)
	w.approve(action)
	approved := must(w.current(t.Context(), action.ID))
	withdrawn, err := w.Withdraw(t.Context(), "bot", action.ID)
	w.expect(withdrawn, err, record.Withdrawn)

	rewind := w.begin(must(w.current(t.Context(), action.ID)))
	rewind.Record = approved.Record
	must(rewind.commit(t.Context()))
	w.read(action.ID, forever, record.Unknown)
	w.wantCalls(0)
}

// beatingLedger has its replica beat between a commit whose reply is lost and the repeat.
type beatingLedger struct {
	ledger.Ledger
	beat func()
}

func (l *beatingLedger) Commit(ctx context.Context, b *ledger.Batch) error {
	err := l.Ledger.Commit(ctx, b)
	if errors.Is(err, ledger.ErrUnavailable) {
		l.beat()
	}
	return err
}

func TestAProposalWhoseReplyIsLostIsNotItsOwnRepeat(t *testing.T) {
	w := newWorld(t)
	beating := &beatingLedger{Ledger: w.ledger}
	replica := w.replica(func(o *Options) { o.Ledger = beating })
	beating.beat = replica.beatNow
	w.ledger.fail(1, 1, true)
	if action := replica.propose(post("/large"), "", record.Pending); action.Repeat != "" {
		t.Errorf("a first proposal is answered as %s", action.Repeat)
	}
}

func TestAnAnswerAfterTheDeadlineStillReachesTheRecord(t *testing.T) {
	w := newWorld(t)
	w.targetDoes(func(http.ResponseWriter, *http.Request) {
		w.pass(w.times.Decide)
		running := must(w.newest(t.Context(), stateIndexes([]record.State{record.Running}, true), "", 1))
		if h := must(w.current(t.Context(), running[0])); h.State != record.Unknown {
			t.Errorf("past its deadline it is %s", h.State)
		}
	})
	w.propose(post("/small"), "", record.Executed)
	w.wantCalls(1)
}

func TestOnAnotherIncarnationNothingWaitingIsTrusted(t *testing.T) {
	w := newWorld(t)
	approved, pending := w.propose(largeOnRequest(), "", record.Pending), w.propose(post("/huge"), "key", record.Pending)
	w.approve(approved)
	w.approve(pending)
	w.ledger.reincarnate()

	w.read(approved.ID, forever, record.Unknown)
	w.wantCode(w.vote("ben", pending, approvers.Approve), wire.DigestMismatch)
	review := must(w.Review(t.Context(), "ben", pending.ID))
	if !review.MayHaveRun || len(review.Card.Votes) != 0 || !strings.Contains(string(review.Document), "may already have run") {
		t.Errorf("reissued as %+v", review)
	}
	w.pass(w.times.Decide)
	if again := w.propose(post("/huge"), "key", record.Expired); !again.MayHaveRun || !strings.Contains(again.Next, "may have run") {
		t.Errorf("the mark is lost: %+v", again)
	}
	w.wantCalls(0)
}

func TestRacingVotesAndAWithdrawalGiveOneDecision(t *testing.T) {
	w := newWorld(t)
	var executed int64
	for range 20 {
		action := w.propose(post("/large"), "", record.Pending)
		var all sync.WaitGroup
		all.Go(func() { _ = w.vote("ana", action, approvers.Approve) })
		all.Go(func() { _ = w.vote("ben", action, approvers.Approve) })
		all.Go(func() { _, _ = w.Withdraw(t.Context(), "bot", action.ID) })
		all.Wait()
		if must(w.Read(t.Context(), "bot", action.ID, forever)).State == record.Executed {
			executed++
		}
		if votes := must(w.Review(t.Context(), "ana", action.ID)).Card.Votes; len(votes) > 1 {
			t.Errorf("%d votes counted", len(votes))
		}
	}
	w.wantCalls(executed)
}
