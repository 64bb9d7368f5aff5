package gate

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

const (
	readsAllowed = "\nallow contains \"read\" if input.arguments.method == \"GET\"\n"
	pinsState    = `
pin contains {"name": "state", "read": {"method": "GET", "path": input.arguments.path}, "fields": ["/json/n"]} if input.arguments.method == "POST"
`
	verifiesState = `
verify := {"read": {"method": "GET", "path": "/state"}, "expect": {"/json/n": 1}, "within": "1m"}
`
	// The rules of the other tests would ask about a GET of these paths too.
	byMethod = `package countersign
ask contains {"reason": "large"} if [input.arguments.method, input.arguments.path] == ["POST", "/large"]
allow contains "small" if [input.arguments.method, input.arguments.path] == ["POST", "/small"]
`
)

// A resource is a number that a POST raises, unless onWrite takes over.
type resource struct {
	n, writes         atomic.Int64
	down, maintenance atomic.Bool
	condition         atomic.Value
	onWrite           func()
}

func (w *world) resource(policy string, onWrite func()) *resource {
	r := &resource{onWrite: onWrite}
	w.SetPolicy(w.load(byMethod + policy))
	w.targetDoes(func(rw http.ResponseWriter, request *http.Request) {
		switch {
		case request.Method == http.MethodPost:
			r.writes.Add(1)
			r.condition.Store(request.Header.Get("If-Match"))
			if r.onWrite == nil {
				r.n.Add(1)
			} else {
				r.onWrite()
			}
		case r.maintenance.Load():
			fmt.Fprint(rw, "<h1>Back soon</h1>")
		case r.down.Load():
			rw.WriteHeader(http.StatusBadGateway)
		default:
			rw.Header().Set("ETag", fmt.Sprintf(`"v%d"`, r.n.Load()))
			fmt.Fprintf(rw, `{"n":%d}`, r.n.Load())
		}
	})
	return r
}

func (w *world) wantWrites(r *resource, want int64) {
	w.t.Helper()
	if got := r.writes.Load(); got != want {
		w.t.Fatalf("the target got %d writes, want %d", got, want)
	}
}

func TestPinnedStateThatMovesMakesTheActionStale(t *testing.T) {
	w := newWorld(t)
	r := w.resource(readsAllowed+pinsState, nil)
	action := w.propose(post("/large"), "", record.Pending)
	if card := must(w.Review(t.Context(), "ana", action.ID)).Card; !strings.Contains(card.Fields[0].Value, "/json/n = 0") {
		t.Errorf("the card begins with %+v", card.Fields[0])
	}
	r.n.Store(7)
	w.approve(action)
	if next := w.read(action.ID, forever, record.Stale).Next; !strings.Contains(next, "/json/n was 0 and is now 7") {
		t.Errorf("next: %s", next)
	}
	w.wantWrites(r, 0)
}

func TestAPinThatCannotBeReadSpendsNothing(t *testing.T) {
	w := newWorld(t)
	r := w.resource(readsAllowed+pinsState, nil)
	action := w.propose(largeOnRequest(), "", record.Pending)
	w.wantRepeat(w.propose(largeOnRequest(), "", record.Pending), action, wire.Joined)
	w.approve(action)
	r.down.Store(true)
	w.propose(post("/small"), "", record.Failed)
	waiting, err := w.Execute(t.Context(), "bot", action.ID, post("/large").Presentation(), 0)
	w.expect(waiting, err, record.Approved)
	w.wantWrites(r, 0)

	r.down.Store(false)
	ran, err := w.Execute(t.Context(), "bot", action.ID, post("/large").Presentation(), 0)
	w.expect(ran, err, record.Executed)
	if condition := r.condition.Load(); condition != `"v0"` {
		t.Errorf("If-Match: %q", condition)
	}
}

func TestAReadThatPolicyDoesNotAllowNeverRunsOrAsks(t *testing.T) {
	w := newWorld(t)
	w.resource(pinsState, nil)
	if denied := w.propose(post("/small"), "", record.Denied); !strings.Contains(denied.Cause.Reason, "add an allow rule") {
		t.Errorf("cause %+v", denied.Cause)
	}
	if open := must(w.List(t.Context(), "eve", Query{States: []record.State{record.Pending}, Limit: 9})).Actions; len(open) != 0 {
		t.Errorf("%d actions are pending", len(open))
	}
	w.wantCalls(0)
}

func TestAReissueKeepsThePinsThatPeopleSaw(t *testing.T) {
	w := newWorld(t)
	r := w.resource(readsAllowed+pinsState, nil)
	action := w.propose(post("/large"), "", record.Pending)
	r.n.Store(7)
	w.SetPolicy(w.load(byMethod + readsAllowed + pinsState + "# edited"))
	if reissued := w.read(action.ID, 0, record.Pending); !strings.Contains(string(reissued.Document), `"/json/n":"0"`) {
		t.Errorf("reissued as %s", reissued.Document)
	}
	w.SetPolicy(w.load(byMethod + readsAllowed + strings.Replace(pinsState, "/json/n", "/status", 1)))
	w.read(action.ID, 0, record.Stale)
}

// effectOf lets the whole read-back pass.
func (w *world) effectOf(action *wire.Action, state record.State, want record.Effect) *wire.Action {
	w.t.Helper()
	w.pass(time.Minute)
	if action = w.read(action.ID, forever, state); action.Effect != want {
		w.t.Fatalf("the effect is %s (%s), want %s", action.Effect, action.Observation.Detail, want)
	}
	return action
}

func TestReadBack(t *testing.T) {
	lose := func() { panic(http.ErrAbortHandler) }
	for name, c := range map[string]struct {
		write      func(*resource)
		state      record.State
		effect     record.Effect
		unresolved bool
	}{
		"it works":                   {func(r *resource) { r.n.Add(1) }, record.Executed, record.Confirmed, false},
		"200 and nothing":            {func(*resource) {}, record.Executed, record.Contradicted, false},
		"the read fails":             {func(r *resource) { r.down.Store(true) }, record.Executed, record.EffectUnknown, true},
		"the read gets a page":       {func(r *resource) { r.maintenance.Store(true) }, record.Executed, record.EffectUnknown, true},
		"it works without an answer": {func(r *resource) { r.n.Add(1); lose() }, record.Unknown, record.Confirmed, false},
		"no answer and nothing":      {func(*resource) { lose() }, record.Unknown, record.EffectUnknown, true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			var r *resource
			r = w.resource(readsAllowed+verifiesState, func() { c.write(r) })
			w.start()
			action := w.effectOf(w.propose(post("/small"), "", c.state), c.state, c.effect)
			listed := must(w.List(t.Context(), "eve", Query{Unresolved: true, Limit: 9})).Actions
			if action.Unresolved != c.unresolved || (len(listed) == 1) != c.unresolved {
				t.Errorf("unresolved %t, listed %d", action.Unresolved, len(listed))
			}
			review, err := w.Review(t.Context(), "ana", action.ID)
			if told := err == nil && review.Card.Alert != ""; told != (c.effect == record.Contradicted) {
				t.Errorf("approvers are told: %t", told)
			}
			w.wantWrites(r, 1)
		})
	}
}

func TestAResolutionIsAnOperatorsClaimAndNoObservation(t *testing.T) {
	w := newWorld(t)
	w.directory[approvers.Operators] = approvers.Group{Members: []string{"olga"}}
	w.targetDoes(hangUp)
	action, finding := w.propose(post("/small"), "", record.Unknown), &wire.Resolution{Finding: record.Ran, Comment: "seen in the log"}
	_, err := w.Resolve(t.Context(), "eve", action.ID, finding)
	w.wantCode(err, wire.Forbidden)
	review := must(w.Resolve(t.Context(), "olga", action.ID, finding))
	claim := review.Claims[len(review.Claims)-1]
	if review.State != record.Unknown || review.Effect != record.Unobserved || claim.Kind != record.ResolutionClaim || claim.By != "olga" {
		t.Errorf("%s, %s, %+v", review.State, review.Effect, claim)
	}
	if left := must(w.List(t.Context(), "olga", Query{Unresolved: true, Limit: 9})).Actions; len(left) != 0 {
		t.Errorf("%d are still listed", len(left))
	}
	_, err = w.Resolve(t.Context(), "olga", action.ID, finding)
	w.wantCode(err, wire.NotUnresolved)
}

const budgeted = byMethod + `
budget contains {"name": "sum", "amount": input.arguments.json.n, "limit": 100, "per": "1h"}
`

func TestConcurrentActionsNeverOverspendAndThenAsk(t *testing.T) {
	w := newWorld(t)
	w.SetPolicy(w.load(budgeted))
	var all sync.WaitGroup
	for range 40 {
		all.Go(func() { must(w.Propose(t.Context(), "bot", numbered("/small", 7), "", 0)) })
	}
	all.Wait()
	w.wantCalls(14)
	if over := w.propose(numbered("/small", 3), "", record.Pending); !strings.Contains(string(over.Document), "98 of 100 used in 1h") {
		t.Errorf("asked as %s", over.Document)
	}
	w.propose(numbered("/small", 2), "", record.Executed)
}

func TestADoubtDoesNotAvoidABudgetsApprovers(t *testing.T) {
	w := newWorld(t)
	w.SetPolicy(w.load(strings.Replace(budgeted, `"per"`, `"quorum": 2, "per"`, 1)))
	action := w.propose(withBody("/small", `{"n":1,"N":500}`), "", record.Pending)
	w.approve(action)
	w.read(action.ID, 0, record.Pending)
	w.wantCalls(0)
}

func TestABudgetHoldsOverEveryPeriodAndThenFrees(t *testing.T) {
	w := newWorld(t)
	w.SetPolicy(w.load(budgeted))
	random := rand.New(rand.NewPCG(7, 8))
	spent := map[envelope.Timestamp]int64{}
	within := func(d time.Duration) (sum int64) {
		for at, amount := range spent {
			if w.now() <= at.Add(d) {
				sum += amount
			}
		}
		return sum
	}
	for range 300 {
		w.pass(time.Duration(random.IntN(600)) * time.Second)
		amount := 1 + random.Int64N(40)
		mustRun := within(time.Hour+time.Hour/budgetSteps)+amount <= 100
		action := must(w.Propose(t.Context(), "bot", numbered("/small", amount), "", 0))
		if action.State == record.Executed {
			spent[w.now()] += amount
		} else {
			must(w.Withdraw(t.Context(), "bot", action.ID))
		}
		if within(time.Hour) > 100 || mustRun && action.State != record.Executed {
			t.Fatalf("%d is %s, with %d spent in the last hour", amount, action.State, within(time.Hour))
		}
	}
}

func TestABudgetAsksWhenAReplicaWhoseClockIsAheadHasSpentIt(t *testing.T) {
	w := newWorld(t)
	w.SetPolicy(w.load(budgeted))
	w.pass(time.Hour / budgetSteps)
	w.propose(numbered("/small", 100), "", record.Executed)
	w.pass(-time.Hour / budgetSteps)
	w.propose(numbered("/small", 1), "", record.Pending)
}

func TestAReadBackThatWasAlteredInTheLedgerDoesNotRun(t *testing.T) {
	w := newWorld(t)
	r := w.resource(readsAllowed+verifiesState, func() {})
	action := w.propose(post("/small"), "", record.Executed)
	must(w.update(t.Context(), action.ID, func(c *change) error {
		altered := *c.Check
		altered.Read = post("/small").Arguments
		c.Check = &altered
		return nil
	}))
	w.start()
	if detail := w.effectOf(action, record.Executed, record.EffectUnknown).Observation.Detail; !strings.Contains(detail, "damaged") {
		t.Errorf("detail: %s", detail)
	}
	w.wantWrites(r, 1)
}

func TestALateAnswerOutranksAPersonsFinding(t *testing.T) {
	w := newWorld(t)
	w.directory[approvers.Operators] = approvers.Group{Members: []string{"olga"}}
	w.targetDoes(func(http.ResponseWriter, *http.Request) {
		w.pass(time.Hour)
		id := must(w.List(t.Context(), "olga", Query{Limit: 1})).Actions[0].ID
		must(w.Resolve(t.Context(), "olga", id, &wire.Resolution{Finding: record.DidNotRun}))
	})
	if next := w.propose(post("/small"), "", record.Executed).Next; strings.Contains(next, "propose it again") {
		t.Errorf("next: %s", next)
	}
}

func TestAReadBackThatHasEndedIsNotReadAgainFromAnOldCopy(t *testing.T) {
	w := newWorld(t)
	w.resource(readsAllowed+verifiesState, nil)
	w.background.startDrain() // so that only this test reads
	old := must(w.current(t.Context(), w.propose(post("/small"), "", record.Executed).ID))
	if first, second := w.readBack(t.Context(), old, false), w.readBack(t.Context(), old, false); first != nil || !overtaken(second) {
		t.Errorf("first %v, then %v", first, second)
	}
	w.wantCalls(2)
}
