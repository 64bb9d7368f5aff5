package gate

import (
	"context"

	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// Resolve records an operator's finding on an action whose outcome or effect is unknown.
func (g *Gate) Resolve(ctx context.Context, person, id string, verdict *wire.Resolution) (*wire.Review, error) {
	if verdict.Finding != record.Ran && verdict.Finding != record.DidNotRun {
		return nil, wire.Invalid("finding must be %q or %q", record.Ran, record.DidNotRun)
	}
	if err := checkText("comment", verdict.Comment, longestNote); err != nil {
		return nil, err
	}
	if err := g.mayOperate(person, "resolve actions"); err != nil {
		return nil, err
	}
	h, err := g.update(ctx, id, func(c *change) error {
		if !c.Unresolved() {
			return wire.Refuse(wire.NotUnresolved, "Only what stays unknown after its read-back is resolved by a person, and only once.",
				"action %s has nothing to resolve: %s", id, c.Standing(g.tally(c.held))).About(c.Record)
		}
		c.Resolve(c.now, record.Resolution{Person: person, Finding: verdict.Finding, Comment: verdict.Comment})
		return nil
	})
	if err != nil {
		return nil, err
	}
	return g.review(ctx, person, h)
}

// Resolve is [Gate.Resolve] in whichever deployment holds the action.
func (d *Desk) Resolve(ctx context.Context, person, id string, verdict *wire.Resolution) (*wire.Review, error) {
	g, err := d.gateOf(ctx, id)
	if err != nil {
		return nil, err
	}
	return g.Resolve(ctx, person, id, verdict)
}
