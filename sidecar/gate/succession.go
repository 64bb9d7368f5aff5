package gate

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/policy"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// A gate has one config for life, and a reload gives it a successor. The old
// gate finishes the calls that it has, within these rules:
//   - Only the latest gate judges a waiting action, counts a vote or uses an approval.
//   - A caller whose credential has changed starts nothing, and nothing starts on a target that has changed.

// A lineage is what a deployment's gates share within one process.
type lineage struct {
	latest atomic.Pointer[Gate]
	// policy is nil without a [Runner].
	policy atomic.Pointer[policy.Policy]
	work   work

	// incarnation is the ledger's, as last seen.
	incarnation atomic.Pointer[string]
	// pauses are as last read.
	pauses atomic.Pointer[pauses]
	// blindUntil is the time before which a missing heartbeat proves nothing.
	blindUntil atomic.Int64

	// instance names this process in the attempts that it makes.
	instance string
	attempts atomic.Uint64

	// tries has the approved actions that this process is trying to run. It
	// saves connections; the ledger alone makes a run happen at most once.
	tries busy
	// places are taken by those of them that run by themselves.
	places busy
	// doubting has the intents whose doubt is being written, so that a quick
	// retry cannot overtake it.
	doubting busy
	// callers has the idempotency keys whose callers are here.
	callers callers
	// checking has the actions whose effect this process is reading.
	checking busy
	// drawing has the actions whose card is being delivered.
	drawing busy
	// unsaved has the messenger's memory, by id, while the ledger will not take it.
	unsaved sync.Map
	// These are for failed deliveries, and for requests that the ledger turned away.
	deliveryWarned, refusalLogged hush
}

func newLineage(first *Gate, p *policy.Policy) *lineage {
	l := &lineage{instance: rand.Text()[:10]}
	l.latest.Store(first)
	l.policy.Store(p)
	l.pauses.Store(&pauses{})
	l.work.init()
	return l
}

// Hold keeps [Gate.Retire] from returning until [Gate.Release]. It fails on a gate that has retired.
func (g *Gate) Hold() bool { return g.background.hold() }

// Release ends a [Gate.Hold].
func (g *Gate) Release() { g.background.release() }

// Retire is called once the gate's successor has started and gets all new calls.
// It returns when nothing uses the gate's boundary any more, or at [Gate.Close].
func (g *Gate) Retire() {
	g.Release()
	select {
	case <-g.background.unused:
	case <-g.background.abandoned.Done():
	}
}

// recognises fails for an agent or a person whose credential has changed since this gate's config.
func (g *Gate) recognises(caller string) error {
	if latest := g.latest.Load(); latest != g && latest.credentials[caller] != g.credentials[caller] {
		return wire.Revoked()
	}
	return nil
}

// awaited is [Gate.current] for an agent that has been waiting for its action.
func (g *Gate) awaited(ctx context.Context, id string) (*held, error) {
	h, err := g.current(ctx, id)
	if err == nil {
		err = g.recognises(h.Proposal.Actor)
	}
	return h, err
}

// revokedDuring keeps a refused token from passing for a request that started nothing.
func revokedDuring(ctx context.Context, id string, err error) error {
	cause := err
	if errors.Is(err, context.Canceled) {
		cause = context.Cause(ctx)
	}
	problem, refused := errors.AsType[*wire.Problem](cause)
	if !refused || problem.Code != wire.Unauthenticated {
		return err
	}
	named := *problem
	named.ID, named.Next = id, "Action "+id+" stands and may still run; read it with a token that the sidecar accepts."
	return &named
}

// stillHas fails if the config in force has lost or changed a target since this gate's.
func (g *Gate) stillHas(target string) error {
	latest := g.latest.Load()
	if latest == g || latest.boundary == g.boundary {
		return nil
	}
	then, now := envelope.Action{Target: envelope.Target{Name: target}}, envelope.Action{Target: envelope.Target{Name: target}}
	if g.boundary.Resolve(&then) && latest.boundary.Resolve(&now) && then.Differences(&now) == nil {
		return nil
	}
	return wire.Refuse(wire.NotStarted, "Send the same request again.", "the config of target %s changed while this call was open, so it started nothing", target)
}

// stillAdmits is for a proposal, which its agent may have taken long to send.
func (g *Gate) stillAdmits(p *proposal) error {
	// A pin's or a read-back's read has no caller of its own.
	if err := g.recognises(p.actor); err != nil && !p.looks {
		return err
	}
	return g.stillHas(p.Target)
}

// mayOperate goes by the config in force, since a request can be slow to arrive.
func (g *Gate) mayOperate(person, what string) error {
	if err := g.recognises(person); err != nil {
		return err
	}
	if !g.latest.Load().directory.Operates(person) {
		return wire.Refuse(wire.Forbidden, "Ask a member of the group "+approvers.Operators+".", "%s may not %s", person, what)
	}
	return nil
}

// runOnLatest is [Gate.runApproved] under the config in force.
func (g *Gate) runOnLatest(ctx context.Context, h *held, p *proposal) (*held, error) {
	for {
		if latest := g.latest.Load(); latest.Hold() {
			defer latest.Release()
			return latest.runApproved(ctx, h, p)
		}
	}
}
