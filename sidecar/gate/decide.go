package gate

import (
	"context"
	"encoding/json/jsontext"
	"slices"
	"strings"
	"time"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors"
	"github.com/countersign-dev/countersign/policy"
	"github.com/countersign-dev/countersign/sidecar/effect"
	"github.com/countersign-dev/countersign/sidecar/record"
)

// A draft is an action that policy has judged and that is not yet sealed.
type draft struct {
	action   *envelope.Action
	decision policy.Decision
	warnings []string
	// request is what will be sent, with whatever the sidecar adds to it.
	request *executors.Request
	// failure, if set, is why the action cannot go on whatever the decision.
	failure record.Cause
	// unmeasured are the budgets of an allowed request whose amounts are in doubt.
	unmeasured []policy.Budget
}

func policyInput(a *envelope.Action, view jsontext.Value) *policy.Draft {
	return &policy.Draft{TaskID: a.TaskID, Actor: a.Actor, ActingSurface: a.ActingSurface, Operation: a.Operation, Target: a.Target, View: view}
}

// judge evaluates a request under one snapshot of policy.
func (g *Gate) judge(ctx context.Context, actor, task string, request *executors.Request) *draft {
	p := g.policy.Load()
	a := &envelope.Action{TaskID: task, Actor: actor, PolicyID: p.ID()}
	request.Bind(a)
	// A stored request may have headers that the sidecar added after its first decision.
	proposed := request.AsProposed()
	decide := func(view jsontext.Value) policy.Decision {
		began := time.Now()
		// A caller that leaves must not turn into a denial on the record.
		decision := p.Decide(context.WithoutCancel(ctx), policyInput(a, view))
		verdict := string(decision.Verdict)
		if decision.Err != nil {
			verdict = "error"
			g.log.Error("policy could not be evaluated, so the action is denied", "agent", actor, "target", a.Target.Name, "error", decision.Err)
		}
		g.telemetry.Decided(ctx, began, p.ID(), verdict)
		return decision
	}
	d := &draft{action: a, decision: decide(proposed.View()), request: request}
	if len(request.Doubts()) > 0 {
		// Otherwise a decoy value would let the agent choose its approvers, and their summary.
		pins := d.decision.Pins
		if d.decision.Verdict == policy.Allow {
			d.unmeasured = d.decision.Budgets
		}
		d.add(decide(proposed.Unread()))
		d.decision.Summary, d.decision.Pins = "", pins
	}
	return d
}

// add makes the decision at least as strict as another.
func (d *draft) add(other policy.Decision) {
	switch {
	case d.decision.Verdict == policy.Deny || other.Verdict == policy.Allow:
	case d.decision.Verdict == policy.Allow || other.Verdict == policy.Deny:
		d.decision = other
	default:
		for _, ask := range other.Asks {
			if !slices.Contains(d.decision.Asks, ask) {
				d.decision.Asks = append(slices.Clip(d.decision.Asks), ask)
			}
		}
	}
}

// heed takes an action to people if a target could misread it, or if its twin may have run.
func (d *draft) heed(doubt record.Mark) {
	d.warn("the target could read this request differently from policy", d.request.Doubts()...)
	d.askForUnmeasured()
	if doubt.ID != "" && !d.decision.Repeatable {
		d.warn(twinReason, twinWarning(doubt))
	}
}

// warn shows approvers the warnings, and takes an allowed action to them for the reason given.
func (d *draft) warn(reason string, warnings ...string) {
	if len(warnings) > 0 {
		d.warnings = append(slices.Clip(d.warnings), warnings...)
		d.neverAutomatic(envelope.Ask{Group: policy.DefaultGroup, Quorum: 1, Reason: reason})
	}
}

func (d *draft) neverAutomatic(asks ...envelope.Ask) {
	if d.decision.Verdict == policy.Allow {
		d.decision.Verdict, d.decision.Asks = policy.Ask, asks
	}
}

// seal settles what the action asks of people, its deadline and its nonce, and
// returns it as an undecided record. An ask that nobody could meet becomes a denial.
func (g *Gate) seal(d *draft, p record.Proposal) (*record.Record, error) {
	a, within := d.action, g.times.Decide
	if d.decision.Verdict == policy.Ask {
		a.Approval = &envelope.Approval{Asks: d.decision.Asks, Owner: g.owners[a.Actor], Summary: d.decision.Summary, Warnings: d.warnings}
		if err := g.reachable(a.Approval); err != nil {
			a.Approval, d.decision.Verdict, d.decision.Reasons = nil, policy.Deny, []string{err.Error()}
		}
		if a.Approval != nil {
			p.Terms = g.terms(a)
		}
		if d.decision.Within > 0 {
			within = max(d.decision.Within, time.Millisecond)
		}
	}
	now := g.now()
	a.ExpiresAt, a.Nonce = now.Add(within), newNonce(now)
	// A reissue keeps its first key, which is the one that the target may have seen.
	if keyed := d.request.Keyed(a.Nonce); keyed != d.request || a.Pinned != nil {
		sealed := *a
		keyed.Bind(&sealed)
		d.request, a.Arguments = keyed, sealed.Arguments
	}
	document, digest, err := a.Canonical()
	p.Digest = digest
	return record.New(p, document), err
}

// reachable leaves the question to the instances that know the approvers, if this one does not.
func (g *Gate) reachable(approval *envelope.Approval) error {
	if len(g.directory) == 0 && g.shared {
		return nil
	}
	return g.directory.Reachable(approval)
}

func (g *Gate) terms(a *envelope.Action) record.Terms {
	var groups []string
	for _, ask := range a.Approval.Asks {
		groups = append(groups, ask.Group)
	}
	t := record.Terms{
		Generation: fingerprint(a.PolicyID, g.config), Proposer: g.instance, Groups: strings.Join(groups, ","),
		Run: g.times.Run.Milliseconds(), Denial: g.times.Denial.Milliseconds(), Doubt: g.times.Doubt.Milliseconds(), Keep: g.times.Keep.Milliseconds(),
	}
	pinned, _ := effect.DecodePinned(a.Pinned) // it was encoded a moment ago, or is checked before it is used
	for _, pin := range pinned {
		if g.localTargets[pin.Target] {
			t.Home = g.replica
		}
	}
	if g.localTargets[a.Target.Name] {
		t.Home = g.replica
	}
	return t
}

// hold records a decision other than allow.
func (c *change) hold(d *draft) (err error) {
	if d.failure.Reason != "" {
		return c.Abandon(c.now, string(d.decision.Verdict), d.failure)
	}
	if d.decision.Verdict == policy.Ask || c.Asked() {
		if c.Signed, err = record.SignedProposal.Sign(c.gate.keys, &c.Proposal); err != nil {
			return err
		}
	}
	if d.decision.Verdict == policy.Ask {
		return c.Ask(c.now, d.action, c.gate.eligible(d.action, nil))
	}
	return c.Refuse(c.now, d.decision.Reasons)
}

func (c *change) keepPayload(request *executors.Request) {
	// An agent that may do nothing must not be able to fill the disk. The action has the hash.
	const longestRefused = 16 << 10
	if payload := request.Payload(); len(payload) > 0 && (!c.State.Over() || len(payload) <= longestRefused) {
		c.batch.Put(payloadKey(c.id()), payload, c.life())
	}
}
