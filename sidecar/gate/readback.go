package gate

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors"
	"github.com/countersign-dev/countersign/policy"
	"github.com/countersign-dev/countersign/sidecar/effect"
	"github.com/countersign-dev/countersign/sidecar/record"
)

const (
	shortestPoll = 100 * time.Millisecond
	longestPoll  = 30 * time.Second
	// readLease is how long other replicas leave a read to the one that began it.
	readLease = 15 * time.Second
	// homeGrace is how long after its end a read-back waits for the only replica that can make it.
	homeGrace = time.Minute
)

// A planner asks one snapshot of policy how to check an action's effect. A nil
// planner plans nothing.
type planner struct {
	gate     *Gate
	policy   *policy.Policy
	action   *envelope.Action
	view     jsontext.Value
	proposal record.Proposal
}

func (g *Gate) plannerOf(h *held, request *executors.Request) *planner {
	if p := g.policy.Load(); p.Verifies() && h.Proposal.Writes {
		return &planner{g, p, h.action, request.View(), h.Proposal}
	}
	return nil
}

// plan returns the read-back, or nil. result is the stored result, or nil if there is none.
func (p *planner) plan(result jsontext.Value) (*record.Check, error) {
	if p == nil {
		return nil, nil
	}
	input := policyInput(p.action, p.view)
	if result != nil {
		input.Result = executors.Observe(p.action, result).View
	}
	v, err := p.policy.Verification(context.Background(), input)
	if v == nil {
		return nil, err
	}
	check := &record.Check{Target: cmp.Or(v.Read.Target, p.action.Target.Name), Read: v.Read.Arguments, Expect: v.Expect, Within: v.Within.Milliseconds()}
	if p.gate.localTargets[check.Target] {
		check.Home = p.gate.replica
	}
	return check, nil
}

// after returns what sets the read-back that a result calls for, once the target has answered.
func (p *planner) after(result func() jsontext.Value) outcome {
	if p == nil {
		return func(*change) error { return nil }
	}
	check, planErr := p.plan(result())
	return func(c *change) error {
		if c.Effect() == record.Confirmed || c.Proposal != p.proposal {
			return nil
		}
		err := c.planCheck(check)
		if c.StartCheck(c.now); planErr != nil {
			c.Observe(c.now, record.Observation{Effect: record.EffectUnknown, Detail: planErr.Error()})
		}
		return err
	}
}

func (first outcome) then(second outcome) outcome {
	return func(c *change) error { return errors.Join(first(c), second(c)) }
}

// checkSoon makes an action's next read, if it is due and not in hand.
func (g *Gate) checkSoon(h *held) {
	if !h.Checking() || h.Check.Next > g.now() || !g.runs() {
		return
	}
	elsewhere := h.Check.Home != "" && h.Check.Home != g.replica
	if elsewhere && g.now() < h.Check.Until.Add(homeGrace) {
		return
	}
	g.background.spawn(func(ctx context.Context) {
		release, _ := g.checking.claim(h.id())
		if release == nil {
			return
		}
		defer release()
		if err := g.readBack(ctx, h, elsewhere); err != nil && !overtaken(err) && ctx.Err() == nil {
			g.log.Warn("a read-back could not be made, and will be tried again", "id", h.id(), "error", err)
			pause(ctx, time.Second)
		}
	})
}

func (g *Gate) readBack(ctx context.Context, h *held, elsewhere bool) (err error) {
	if g.shared {
		c := g.begin(h)
		c.CheckAgain(c.now.Add(readLease))
		if h, err = c.commit(ctx); err != nil {
			return err
		}
	}
	// Only a read that begins at the deadline or later can show that the effect did not come in time.
	check, last := h.Check, g.now() >= h.Check.Until
	found := record.Observation{Effect: record.EffectUnknown, Detail: "replica " + check.Home + ", which alone can reach the target, did not read it"}
	if !elsewhere {
		var final bool
		if found, final, err = g.observe(ctx, h); err != nil {
			return err
		}
		last = last || final
	}
	_, err = g.update(ctx, h.id(), func(c *change) error {
		switch {
		case !c.Checking() || c.Check.Until != check.Until:
			return errUnchanged
		case !last:
			elapsed := time.Duration(check.Within)*time.Millisecond - check.Until.Time().Sub(c.now.Time())
			c.CheckAgain(min(c.now.Add(min(max(elapsed, shortestPoll), longestPoll)), check.Until))
			return nil
		}
		c.Observe(c.now, found)
		return nil
	})
	return err
}

// observe makes one read. final means that no later one could find otherwise.
func (g *Gate) observe(ctx context.Context, h *held) (found record.Observation, final bool, err error) {
	if h.action == nil {
		return record.Observation{Effect: record.EffectUnknown, Detail: "the record is damaged"}, true, nil
	}
	seen, err := g.look(ctx, h.action, h.Check.Target, h.Check.Read, "read-back of "+h.id())
	refused := errors.Is(err, errReadRefused)
	switch {
	case ctx.Err() != nil:
		return found, false, ctx.Err()
	case refused || errors.Is(err, errUnread):
		return record.Observation{Effect: record.EffectUnknown, Detail: err.Error(), Read: seen.id}, refused, nil
	case err != nil:
		return found, false, err
	}
	if unmet := effect.Unmet(seen.view, h.Check.Expect); len(unmet) > 0 {
		return record.Observation{Effect: record.Contradicted, Detail: strings.Join(unmet, "; "), Read: seen.id}, false, nil
	}
	return record.Observation{Effect: record.Confirmed, Detail: "all that policy expects holds", Read: seen.id}, true, nil
}

// planCheck sets the read-back. The proposal must be the attempt's own, not one
// taken from the ledger, since an automatic action is vouched for here.
func (c *change) planCheck(check *record.Check) (err error) {
	if c.Check = check; check != nil && !c.Asked() && c.Vouched == "" {
		c.Vouched, err = record.SignedProposal.Sign(c.gate.keys, &c.Proposal)
	}
	return err
}

// awaitEffect waits, until a time, for a read-back to end. What h says stays true whatever goes wrong.
func (g *Gate) awaitEffect(ctx context.Context, h *held, until time.Time) *held {
	if !h.Checking() {
		return h
	}
	changed, stop := g.ledger.Watch(recordKey(h.id()))
	defer stop()
	patience, cancel := context.WithDeadline(g.background.draining, until)
	defer cancel()
	for patience.Err() == nil {
		latest, err := g.load(ctx, h.id())
		if err != nil || !latest.State.Over() {
			break
		}
		if latest.result = h.result; !latest.Checking() {
			return latest
		}
		select {
		case <-changed:
		case <-patience.Done():
		case <-ctx.Done():
			return h
		}
	}
	return h
}
