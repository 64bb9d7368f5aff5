package gate

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors"
	"github.com/countersign-dev/countersign/policy"
	"github.com/countersign-dev/countersign/sidecar/record"
)

// A planner asks one snapshot of policy how to check an action's effect. A nil
// planner plans nothing.
type planner struct {
	gate     *Gate
	policy   *policy.Policy
	action   *envelope.Action
	view     jsontext.Value
	proposal record.Proposal
	// signed is the last plan, whose proof serves again if the result changes nothing.
	signed record.Planned
	proof  envelope.Token[record.Planned]
}

func (g *Gate) plannerOf(h *held, request *executors.Request) *planner {
	if p := g.policy.Load(); p.Verifies() && h.Proposal.Writes {
		return &planner{gate: g, policy: p, action: h.action, view: request.View(), proposal: h.Proposal}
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
	if err := p.sign(check); err != nil {
		return nil, err
	}
	return check, nil
}

func (p *planner) sign(check *record.Check) error {
	plan, err := planned(&p.proposal, p.action.TaskID, check)
	if err == nil && *plan != p.signed {
		if p.proof, err = record.SignedCheck.Sign(p.gate.keys, plan); err == nil {
			p.signed = *plan
		}
	}
	check.Proof = p.proof
	return err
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
		c.Check = check
		if c.StartCheck(c.now); planErr != nil {
			c.Observe(c.now, record.Observation{Effect: record.EffectUnknown, Detail: planErr.Error()})
		}
		return nil
	}
}

func (first outcome) then(second outcome) outcome {
	return func(c *change) error { return errors.Join(first(c), second(c)) }
}

// planned binds a check to its action.
func planned(p *record.Proposal, task string, check *record.Check) (*record.Planned, error) {
	bound, err := json.Marshal(struct {
		Proposal *record.Proposal
		Read     jsontext.Value
		Expect   map[string]jsontext.Value
	}{p, check.Read, check.Expect}, json.Deterministic(true))
	return &record.Planned{Fingerprint: fingerprint(p.Actor, task, check.Target, string(bound))}, err
}

// plannedHere reports whether a trusted key planned the action's check. Otherwise
// whoever can write to the ledger could run anything that policy allows automatically.
func (g *Gate) plannedHere(h *held) bool {
	if h.action == nil || h.action.Actor != h.Proposal.Actor {
		return false
	}
	want, err := planned(&h.Proposal, h.action.TaskID, h.Check)
	if err != nil || *want == h.ownPlan {
		return err == nil
	}
	got, err := record.SignedCheck.Verify(g.keys, h.Check.Proof)
	return err == nil && *got == *want
}
