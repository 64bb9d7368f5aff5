package gate

import (
	"context"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/executors"
	"github.com/countersign-dev/countersign/policy"
	"github.com/countersign-dev/countersign/sidecar/ledger"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// Payload returns the exact bytes that an action binds, if the person may see it.
func (d *Desk) Payload(ctx context.Context, person, id string) ([]byte, error) {
	g, err := d.gateOf(ctx, id)
	if err != nil {
		return nil, err
	}
	h, err := g.current(ctx, id)
	if err != nil {
		return nil, err
	}
	if !g.directory.MaySee(approvers.Voter{Person: person}, h.approval()) || h.action == nil || h.Asked() && g.authenticate(h) != nil {
		return nil, errNoRecord
	}
	payload, err := g.ledger.Get(ctx, payloadKey(id))
	if err != nil {
		return nil, err
	}
	if _, err := executors.Describe(h.action, payload.Value); err != nil {
		return nil, wire.Refuse(wire.NotFound, "The action still has its length and hash.", "the payload was not kept, or is not the one that was digested")
	}
	return payload.Value, nil
}

// Policy returns the policy in force to an auditor or operator. It is nil on an instance that runs nothing.
func (d *Desk) Policy(person string) (*policy.Policy, error) {
	if !d.own.directory.SeesAll(person) {
		return nil, wire.Refuse(wire.Forbidden, "Ask the operator to add you to the group "+approvers.Auditors+".", "%s may not read the policy", person)
	}
	return d.own.policy.Load(), nil
}

// Taken reports whether [Desk.Once] has given a key away.
func (d *Desk) Taken(ctx context.Context, key string) (bool, error) {
	entry, err := d.common.Get(ctx, onceKey(key))
	return entry.Version != ledger.Absent, err
}

// Problem is [Gate.Problem] for an error of the desk.
func (d *Desk) Problem(err error) *wire.Problem { return d.own.Problem(err) }
