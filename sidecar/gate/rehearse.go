package gate

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors"
	"github.com/countersign-dev/countersign/policy"
	"github.com/countersign-dev/countersign/sidecar/record"
)

// A Rehearsal decides with the gate's own code, and with no ledger: no twin
// may have run, and no budget is used up.
type Rehearsal struct {
	// Directory is empty if the approvers are not known.
	Directory approvers.Directory
	Owners    map[string]string
}

var unlogged = slog.New(slog.DiscardHandler)

// ErrNoTarget means that a read goes to a target of which a rehearsal knows nothing.
var ErrNoTarget = errors.New("its policy reads another target, and there is no config to find that in")

// A Rehearsed is one request in a rehearsal.
type Rehearsed struct {
	Rehearsal
	Actor, Task string
	Request     *executors.Request
	// Look is set for a pin's or a read-back's read.
	Look bool
	// Prepare makes the request for a read, or fails with [ErrNoTarget] or with why it is refused.
	Prepare func(policy.Read) (*executors.Request, error)
}

// Decide returns what a gate with this policy would make of the request, before it reads any pin.
func (r Rehearsed) Decide(ctx context.Context, p *policy.Policy) policy.Decision {
	g := &Gate{directory: r.Directory, shared: true, log: unlogged, lineage: new(lineage)}
	g.policy.Store(p)
	d := g.judge(ctx, r.Actor, r.Task, r.Request)
	d.heed(record.Mark{})
	var asks []envelope.Ask
	for _, b := range d.decision.Budgets {
		if b.Amount > b.Limit {
			b.Beyond.Reason = fmt.Sprintf(overBudget+"%q: this needs more than all %d", b.Name, b.Limit)
			asks = append(asks, b.Beyond)
		}
	}
	if len(asks) > 0 {
		d.neverAutomatic(asks...)
	}
	if r.Look {
		d.onlyAutomatic()
	}
	if d.decision.Verdict != policy.Ask {
		return d.decision
	}
	if err := g.reachable(&envelope.Approval{Asks: d.decision.Asks, Owner: r.Owners[r.Actor]}); err != nil {
		return policy.Decision{Verdict: policy.Deny, Reasons: []string{err.Error()}}
	}
	return d.decision
}

// Pin denies what [Rehearsed.Decide] let through if a pin's read cannot run. It fails only with [ErrNoTarget].
func (r Rehearsed) Pin(ctx context.Context, p *policy.Policy, decision policy.Decision) (policy.Decision, error) {
	if decision.Verdict == policy.Deny || r.Look {
		return decision, nil
	}
	for _, pin := range decision.Pins {
		if refusal, err := r.Refusal(ctx, p, pin.Read); err != nil {
			return policy.Decision{}, err
		} else if refusal != nil {
			var d draft
			d.deny("pin %q: %v", pin.Name, refusal)
			return d.decision, nil
		}
	}
	return decision, nil
}

// Refusal returns why a read cannot run, or nil if it can. It fails only with [ErrNoTarget].
func (r Rehearsed) Refusal(ctx context.Context, p *policy.Policy, read policy.Read) (refusal, err error) {
	if r.Request, err = r.Prepare(read); errors.Is(err, ErrNoTarget) {
		return nil, err
	} else if err != nil {
		return fmt.Errorf("%w: %w", errReadRefused, err), nil
	}
	r.Look = true
	if decision := r.Decide(ctx, p); decision.Verdict == policy.Deny {
		return fmt.Errorf("%w: %s", errReadRefused, strings.Join(decision.Reasons, "; ")), nil
	}
	return nil, nil
}

// ReadBack returns the read-back that a gate would plan before it sends, or nil.
func (r Rehearsed) ReadBack(ctx context.Context, p *policy.Policy) (*policy.Verification, error) {
	if !p.Verifies() || !r.Request.Writes() || r.Look {
		return nil, nil
	}
	a := &envelope.Action{TaskID: r.Task, Actor: r.Actor}
	r.Request.Bind(a)
	return p.Verification(ctx, policyInput(a, r.Request.View()))
}

// GoesStale reports whether a waiting action would end because this decision pins what was not read for it.
func GoesStale(waiting *envelope.Action, decision policy.Decision) bool {
	d := &draft{action: new(envelope.Action), decision: decision}
	return decision.Verdict != policy.Deny && !d.keepPins(waiting)
}

// WasLook reports whether a recorded decision is on a pin's or a read-back's read. An agent can
// give the same reason, so it takes only those for which a mistake cannot hide a loosening.
func WasLook(decision *record.AuditEntry) bool {
	if !strings.HasPrefix(decision.Reason, forPin) && !strings.HasPrefix(decision.Reason, forReadBack) {
		return false
	}
	return decision.Result == string(policy.Allow) || decision.Result == string(policy.Deny) && strings.HasPrefix(decision.Detail, notAutomatic)
}

// HeldByHistory reports whether policy allowed an action, and people were asked
// only because of what had run before it.
func HeldByHistory(asks []envelope.Ask) bool {
	return len(asks) > 0 && !slices.ContainsFunc(asks, func(ask envelope.Ask) bool {
		return ask.Reason != twinReason && !strings.HasPrefix(ask.Reason, overBudget)
	})
}

// The reasons of the asks that the gate adds from its ledger.
const (
	twinReason = "it repeats an action that may have run"
	overBudget = "over budget "
)
