package gate

import (
	"context"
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

// Decide returns what a gate with this policy would make of a request.
func (r Rehearsal) Decide(ctx context.Context, p *policy.Policy, actor, task string, request *executors.Request) policy.Decision {
	g := &Gate{directory: r.Directory, shared: true, log: unlogged}
	g.policy.Store(p)
	d := g.judge(ctx, actor, task, request)
	d.heed(record.Mark{})
	if d.decision.Verdict != policy.Ask {
		return d.decision
	}
	if err := g.reachable(&envelope.Approval{Asks: d.decision.Asks, Owner: r.Owners[actor]}); err != nil {
		return policy.Decision{Verdict: policy.Deny, Reasons: []string{err.Error()}}
	}
	return d.decision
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
