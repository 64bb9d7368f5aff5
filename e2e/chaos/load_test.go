package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// A plan is how the agent and the approvers treat a job.
type plan struct {
	name string
	// run is "" for an automatic action.
	run record.Run
	// pending and approved are done whenever the action is seen in that state.
	// Where one is nil, everybody walks away.
	pending, approved func(*errand)
}

func (p plan) asked() bool { return p.run != "" }

var (
	automatic = plan{name: "automatic", pending: (*errand).withdraw}
	onRequest = plan{"presented to every replica at once", record.OnRequest, (*errand).approve, (*errand).presentEverywhere}

	askedPlans = []plan{
		onRequest, onRequest, onRequest,
		{"run on approval", record.OnApproval, (*errand).approve, func(*errand) {}},
		{"run on approval and presented", record.OnApproval, (*errand).approve, (*errand).presentEverywhere},
		{"denied", record.OnApproval, func(e *errand) { e.vote(0, approvers.Approve); e.vote(1, approvers.Deny) }, nil},
		{"withdrawn", record.OnApproval, (*errand).withdraw, nil},
		{"withdrawn while approved", record.OnApproval, func(e *errand) { atOnce(e.approve, e.withdraw) }, (*errand).withdraw},
		{"withdrawn while presented", record.OnRequest, (*errand).approve, func(e *errand) { atOnce(e.presentEverywhere, e.withdraw) }},
		{"never claimed", record.OnRequest, (*errand).approve, nil},
		{"never decided", record.OnApproval, nil, nil},
	}
)

// load starts jobs at a rate until stop is called, which waits for them to end.
func (w *world) load(perSecond int) (stop func()) {
	const mostOpen, askedOneIn = 200, 4
	random := rand.New(rand.NewPCG(w.random.Uint64(), 0))
	ctx, cancel := context.WithCancel(w.t.Context())
	var all sync.WaitGroup
	all.Go(func() {
		open, started := make(chan struct{}, mostOpen), time.Now()
		for n := 0; ctx.Err() == nil; n++ {
			time.Sleep(time.Until(started.Add(time.Duration(n) * time.Second / time.Duration(perSecond))))
			p := automatic
			if random.IntN(askedOneIn) == 0 {
				p = askedPlans[random.IntN(len(askedPlans))]
			}
			open <- struct{}{}
			e, repeat := w.errand(p, random.IntN(2) == 0), random.IntN(4) == 0
			all.Go(func() {
				defer func() { <-open }()
				e.propose()
				if repeat && e.key != "" && !p.asked() {
					e.propose()
				}
				e.follow()
			})
		}
	})
	return func() { cancel(); all.Wait() }
}

// An errand carries out one job. Each call goes to the next replica.
type errand struct {
	*job
	w *world
	// action is the latest answer to a proposal or a read. It is nil if there is no record.
	action *wire.Action

	turnMu sync.Mutex
	turn   int
}

func (w *world) errand(p plan, keyed bool) *errand {
	j := w.book.open(p, keyed)
	return &errand{job: j, w: w, turn: j.number}
}

func (e *errand) next() *replica {
	e.turnMu.Lock()
	defer e.turnMu.Unlock()
	for range e.w.replicas {
		if e.turn++; !e.w.replicas[e.turn%len(e.w.replicas)].away.Load() {
			break
		}
	}
	return e.w.replicas[e.turn%len(e.w.replicas)]
}

// call makes one call, and notes what it says. It gives up on a frozen sidecar, as a caller would.
func (e *errand) call(do func(context.Context, *replica) (*wire.Action, error)) (*wire.Action, error) {
	ctx, cancel := context.WithTimeout(e.w.t.Context(), 8*time.Second)
	defer cancel()
	action, err := do(ctx, e.next())
	if err == nil {
		e.hear(report{action.ID, action.State, action.Digest, action.MayHaveRun})
	} else if code := codeOf(err); code == wire.Internal || code == wire.Drift || code.Status() < 404 {
		e.book.object("job %d was refused with %s: %v", e.number, code, err)
	}
	return action, err
}

func codeOf(err error) wire.Code {
	if problem, is := errors.AsType[*wire.Problem](err); is {
		return problem.Code
	}
	return ""
}

// persist repeats a step until it is done, or the run has failed.
func (e *errand) persist(what string, done func() bool) {
	for deadline := time.Now().Add(rig.Patience); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			e.book.object("job %d (%s) waited %s for %s", e.number, e.plan.name, rig.Patience, what)
		}
		if len(e.book.objected()) > 0 || e.w.t.Context().Err() != nil {
			return
		}
	}
}

func (e *errand) proposal() *wire.Proposal {
	tier := "automatic"
	if e.plan.asked() {
		tier = "asked"
	}
	arguments := fmt.Appendf(nil, `{"method":"POST","path":"/%s/%d"}`, tier, e.number)
	return &wire.Proposal{TaskID: "chaos", Target: "counter", Arguments: arguments, Run: e.plan.run}
}

// propose tries one replica after another until it has an answer.
func (e *errand) propose() {
	e.persist("an answer to its proposal", func() bool {
		e.note(func() { e.proposals++ })
		var err error
		e.action, err = e.call(func(ctx context.Context, r *replica) (*wire.Action, error) {
			return r.agent.Propose(ctx, e.proposal(), e.key, 0)
		})
		if err != nil {
			e.action = nil
			switch codeOf(err) {
			case "":
				e.note(func() { e.unanswered++ })
			case wire.Unavailable:
				e.note(func() { e.unconfirmed++ })
			default:
			}
		}
		return err == nil
	})
	if e.action != nil {
		e.note(func() { e.followed = e.action.ID })
	}
}

// read brings the action up to date. It waits only for one that is running, since waiting can run it.
func (e *errand) read() {
	if e.action == nil {
		return
	}
	var wait time.Duration
	if e.action.State == record.Running {
		wait = time.Second
	}
	e.persist("an answer to a read", func() bool {
		action, err := e.call(func(ctx context.Context, r *replica) (*wire.Action, error) {
			return r.agent.Read(ctx, e.action.ID, wait)
		})
		if err == nil {
			e.action = action
		} else if codeOf(err) == wire.NotFound {
			e.action = nil
		}
		return err == nil || e.action == nil
	})
}

func (e *errand) is(state record.State) bool { return e.action != nil && e.action.State == state }

// follow keeps to the plan until the action is over, gone or abandoned.
func (e *errand) follow() {
	e.persist("its end", func() bool {
		if e.action == nil || e.action.State.Over() {
			return true
		}
		if act, waiting := map[record.State]func(*errand){record.Pending: e.plan.pending, record.Approved: e.plan.approved}[e.action.State]; act != nil {
			act(e)
		} else if waiting {
			return true
		}
		e.read()
		return false
	})
}

// The calls below may fail: the next read shows what came of them.

func (e *errand) vote(seat int, choice approvers.Choice) {
	_, _ = e.call(func(ctx context.Context, r *replica) (*wire.Action, error) {
		review, err := r.people[seat].Vote(ctx, e.action.ID, wire.Ballot{Digest: e.action.Digest, Vote: choice})
		if err != nil {
			return nil, err
		}
		return &review.Action, nil
	})
}

func (e *errand) approve() {
	e.vote(0, approvers.Approve)
	e.note(func() { e.approved = with(e.approved, e.action.Digest) })
	e.vote(1, approvers.Approve)
}

func (e *errand) present() {
	_, _ = e.call(func(ctx context.Context, r *replica) (*wire.Action, error) {
		return r.agent.Execute(ctx, e.action.ID, e.proposal().Presentation(), 0)
	})
}

func (e *errand) presentEverywhere() { atOnce(e.present, e.present, e.present) }

func (e *errand) withdraw() {
	_, _ = e.call(func(ctx context.Context, r *replica) (*wire.Action, error) { return r.agent.Withdraw(ctx, e.action.ID) })
}

func atOnce(calls ...func()) {
	var all sync.WaitGroup
	for _, call := range calls {
		all.Go(call)
	}
	all.Wait()
}
