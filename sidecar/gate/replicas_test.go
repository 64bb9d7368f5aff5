package gate

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/sidecar/ledger"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// replica returns another process on the same ledger. It has beaten once, and
// does nothing by itself.
func (w *world) replica(edit func(*Options)) *world {
	other := &world{t: w.t, ledger: w.ledger, options: w.options, surroundings: w.surroundings}
	other.options.Shared, other.options.Runner = true, new(*w.options.Runner)
	if edit != nil {
		edit(&other.options)
	}
	other.Gate = New(other.options)
	w.t.Cleanup(other.stop)
	if other.runs() {
		other.beatNow()
	}
	return other
}

func (w *world) beatNow() {
	if err := w.beat(w.t.Context()); err != nil {
		w.t.Error(err)
	}
}

func deskOnly(o *Options) { o.Runner = nil }

func TestAnActionIsLeftToItsOwnPolicyWhileAReplicaHoldsIt(t *testing.T) {
	w := newWorld(t)
	old := w.replica(nil)
	edited := w.replica(func(o *Options) { o.Runner.Policy = w.load(rules + "# edited") })
	approved, pending := old.propose(largeOnRequest(), "", record.Pending), old.propose(post("/huge"), "", record.Pending)
	edited.approve(approved)

	edited.read(approved.ID, time.Millisecond, record.Approved)
	if same := edited.read(pending.ID, 0, record.Pending); same.Digest != pending.Digest {
		t.Error("reissued while its own policy is live")
	}
	w.wantCalls(0)
	old.read(approved.ID, forever, record.Executed)

	w.pass(beatLife)
	if reissued := edited.read(pending.ID, 0, record.Pending); reissued.Digest == pending.Digest {
		t.Error("not reissued after the last holder died")
	}
	w.wantCalls(1)
}

func TestOnlyItsHomeRunsAnActionOnALocalTarget(t *testing.T) {
	w := newWorld(t)
	on := func(machine string) *world {
		return w.replica(func(o *Options) { o.Runner.Replica, o.Runner.LocalTargets = machine, map[string]bool{"api": true} })
	}
	home, elsewhere := on("one"), on("two")
	action := home.propose(largeOnRequest(), "", record.Pending)
	home.wantRepeat(elsewhere.propose(largeOnRequest(), "", record.Pending), action, "")
	elsewhere.approve(action)
	w.pass(beatLife)
	elsewhere.read(action.ID, time.Millisecond, record.Approved)
	w.wantCalls(0)
	on("one").read(action.ID, forever, record.Executed)
}

func TestARetryCannotOutrunTheNewsOfAReplicasDeath(t *testing.T) {
	w := newWorld(t)
	dying, surviving := w.replica(nil), w.replica(nil)
	arrived, release := make(chan struct{}), make(chan struct{})
	w.targetDoes(func(http.ResponseWriter, *http.Request) { close(arrived); <-release })
	var all sync.WaitGroup
	defer all.Wait()
	defer close(release)
	all.Go(func() { _, _ = dying.Propose(context.Background(), "bot", post("/small"), "", 0) })
	<-arrived

	impatient, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := surviving.Propose(impatient, "bot", post("/small"), "", 0)
	w.wantCode(err, wire.Unavailable)
	w.pass(beatLife)
	surviving.propose(post("/small"), "", record.Pending)
	w.wantCalls(1)
}

func TestADeskVotesOnTheProposersTermsAndRunsNothing(t *testing.T) {
	w := newWorld(t)
	sidecar := w.replica(func(o *Options) { o.Directory, o.Times.Run = nil, time.Minute })
	desk := w.replica(deskOnly)
	action := sidecar.propose(largeOnRequest(), "", record.Pending)
	desk.approve(action)
	if life := desk.read(action.ID, time.Millisecond, record.Approved).Deadline - w.now(); life > 61_000 {
		t.Errorf("the envelope lives %d ms", life)
	}
	w.wantCalls(0)
	sidecar.read(action.ID, forever, record.Executed)
}

func TestNobodyVotesOnARestoredActionUntilItIsReissued(t *testing.T) {
	w := newWorld(t)
	sidecar, desk := w.replica(nil), w.replica(deskOnly)
	action := sidecar.propose(post("/large"), "", record.Pending)
	w.ledger.reincarnate()
	w.wantCode(desk.vote("ana", action, approvers.Approve), wire.DigestMismatch)
	if !desk.read(action.ID, 0, record.Pending).MayHaveRun {
		t.Error("it is not marked")
	}
	desk.approve(sidecar.read(action.ID, 0, record.Pending))
}

func TestAnOutcomeIsRecordedEvenIfTheLedgerLostItsAttempt(t *testing.T) {
	w := newWorld(t)
	w.targetDoes(func(http.ResponseWriter, *http.Request) {
		flush := ledger.NewBatch()
		flush.Delete(recordKey(must(w.newest(t.Context(), stateIndexes([]record.State{record.Running}, true), "", 1))[0]))
		if err := w.ledger.Commit(t.Context(), flush); err != nil {
			t.Error(err)
		}
	})
	w.read(w.propose(post("/small"), "", record.Executed).ID, 0, record.Executed)
}

func TestAFullAuditLogStopsNewActionsButNotOpenOnes(t *testing.T) {
	w := newWorld(t)
	bounded := w.replica(func(o *Options) { o.Backlog = 1 })
	action := bounded.propose(largeOnRequest(), "", record.Pending)
	_, err := bounded.Propose(t.Context(), "bot", post("/small"), "", 0)
	w.wantCode(err, wire.NotStarted)
	if bounded.Ready(t.Context()) == nil {
		t.Error("it calls itself ready")
	}
	bounded.approve(action)
	bounded.read(action.ID, forever, record.Executed)
	w.wantCalls(1)
}

func TestADeskPagesThroughSeveralDeploymentsInOrder(t *testing.T) {
	w := newWorld(t)
	other := buildWorld(t)
	desk := &Desk{own: w.Gate, gates: map[string]*Gate{"one": w.Gate, "two": other.Gate}}
	var want, got []string
	for i := range int64(20) {
		want = append(want, []*world{w, other, other}[i%3].propose(numbered("/large", i), "", record.Pending).ID)
	}
	slices.SortFunc(want, func(a, b string) int { return strings.Compare(b, a) })
	for before, first := "", true; first || before != ""; first = false {
		page := must(desk.List(t.Context(), "ana", Query{Before: before, Limit: 3}))
		for _, action := range page.Actions {
			got = append(got, must(desk.Card(t.Context(), action.ID)).ID)
		}
		before = page.Before
	}
	if !slices.Equal(got, want) {
		t.Errorf("listed %v, want %v", got, want)
	}
}

func TestADeskFindsADeploymentThatItHasNotHeardOf(t *testing.T) {
	ours, theirs := newWorld(t), buildWorld(t)
	action := theirs.propose(post("/large"), "", record.Pending)
	desk := NewDesk(ours.ledger)
	desk.Open(ours.options)
	desk.open = func(string, *Gate) *Gate { return theirs.Gate }

	listing := ledger.NewBatch()
	listing.Put(deploymentKey("theirs"), []byte("instance"), time.Hour)
	listing.Insert(deploymentsIndex, "theirs")
	if err := ours.ledger.Commit(t.Context(), listing); err != nil {
		t.Fatal(err)
	}
	if card, err := desk.Card(t.Context(), action.ID); err != nil || card.Digest != action.Digest {
		t.Errorf("card %+v, error %v", card, err)
	}
}
