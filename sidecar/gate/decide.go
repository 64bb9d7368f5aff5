package gate

import (
	"context"
	"slices"
	"time"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors"
	"github.com/countersign-dev/countersign/policy"
	"github.com/countersign-dev/countersign/sidecar/record"
)

// A draft is an action that policy has judged and that is not yet sealed.
type draft struct {
	action   *envelope.Action
	decision policy.Decision
	warnings []string
}

// judge evaluates a request under one snapshot of policy.
func (g *Gate) judge(ctx context.Context, actor, task string, request *executors.Request) *draft {
	p := g.policy.Load()
	a := &envelope.Action{TaskID: task, Actor: actor, PolicyID: p.ID()}
	request.Bind(a)
	// A caller that leaves must not turn into a denial on the record.
	decision := p.Decide(context.WithoutCancel(ctx), &policy.Draft{
		TaskID: task, Actor: actor, ActingSurface: a.ActingSurface, Operation: a.Operation, Target: a.Target, View: request.View(),
	})
	if decision.Err != nil {
		g.log.Error("policy could not be evaluated, so the action is denied", "agent", actor, "target", a.Target.Name, "error", decision.Err)
	}
	d := &draft{action: a, decision: decision}
	d.warn("the target could read this request differently from policy", request.Doubts()...)
	return d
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

func (d *draft) heed(doubt record.Mark) {
	if doubt.ID != "" && !d.decision.Repeatable {
		d.warn("it repeats an action that may have run", twinWarning(doubt))
	}
}

// seal settles what the action asks of people, its deadline and its nonce, and
// returns it as an undecided record. An ask that nobody could meet becomes a denial.
func (g *Gate) seal(d *draft, p record.Proposal) (*record.Record, error) {
	a, within := d.action, g.times.Decide
	if d.decision.Verdict == policy.Ask {
		a.Approval = &envelope.Approval{Asks: d.decision.Asks, Owner: g.owners[a.Actor], Summary: d.decision.Summary, Warnings: d.warnings}
		if err := g.directory.Reachable(a.Approval); err != nil {
			a.Approval, d.decision.Verdict, d.decision.Reasons = nil, policy.Deny, []string{err.Error()}
		}
		if d.decision.Within > 0 {
			within = max(d.decision.Within, time.Millisecond)
		}
	}
	now := g.now()
	a.ExpiresAt, a.Nonce = now.Add(within), newNonce(now)
	document, digest, err := a.Canonical()
	p.Digest = digest
	return record.New(p, document), err
}

// hold records a decision other than allow.
func (c *change) hold(d *draft) (err error) {
	if d.decision.Verdict == policy.Ask || c.Asked() {
		if c.Signed, err = record.SignedProposal.Sign(c.gate.keys, &c.Proposal); err != nil {
			return err
		}
	}
	if d.decision.Verdict == policy.Ask {
		return c.Ask(c.now, d.action)
	}
	return c.Refuse(c.now, d.decision.Reasons)
}

func (c *change) keepPayload(request *executors.Request) {
	if payload := request.Payload(); len(payload) > 0 {
		c.batch.Put(payloadKey(c.id()), payload, c.life())
	}
}
