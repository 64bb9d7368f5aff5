package gate

import (
	"context"
	"errors"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/policy"
	"github.com/countersign-dev/countersign/sidecar/ledger"
	"github.com/countersign-dev/countersign/sidecar/record"
)

// current reads a record and brings it up to date, so that no answer and no
// vote depends on when the sweep last ran.
func (g *Gate) current(ctx context.Context, id string) (*held, error) {
	return persist(ctx, func() (*held, error) {
		h, err := g.load(ctx, id)
		if err != nil || h.State.Over() {
			return h, err
		}
		c := g.begin(h)
		if err := c.settle(ctx); err != nil {
			return nil, err
		}
		if c.State == h.State && c.Proposal == h.Proposal {
			return h, nil
		}
		return c.commit(ctx)
	})
}

// currentOf is [Gate.current] for an agent, to whom others' actions do not exist.
func (g *Gate) currentOf(ctx context.Context, actor, id string) (*held, error) {
	h, err := g.current(ctx, id)
	if err == nil && h.Proposal.Actor != actor {
		return nil, errNoRecord
	}
	return h, err
}

// settle makes the transition, if any, that time, the ledger's history, the
// policy or the config calls for.
func (c *change) settle(ctx context.Context) error {
	restored := c.Proposal.Incarnation != c.incarnation
	switch {
	case restored && c.State != record.Pending:
		return c.End(c.now, record.Unknown, sidecarCause("the ledger was restored or replaced, and may have lost a run of this action"))
	case c.State == record.Running:
		return c.settleRunning()
	case c.State == record.Approved:
		return c.settleApproved(ctx)
	}
	c.Proposal.MayHaveRun = c.Proposal.MayHaveRun || restored
	if err := c.gate.authenticate(c.before); err != nil {
		return c.disown(err)
	}
	if c.now >= c.action.ExpiresAt {
		return c.End(c.now, record.Expired, record.Cause{})
	}
	if restored {
		return c.reissue(ctx, "the ledger was restored or replaced")
	}
	if why := c.gate.outdated(c.action); why != "" {
		return c.reissue(ctx, why)
	}
	if err := c.gate.directory.Reachable(c.action.Approval); err != nil {
		return c.End(c.now, record.Undeliverable, sidecarCause("%v", err))
	}
	return nil
}

func (c *change) settleRunning() error {
	// One process at a time holds the ledger, so any other has ended.
	if c.Owner.Instance != c.gate.instance {
		return c.End(c.now, record.Unknown, sidecarCause("the sidecar stopped after it began to send"))
	}
	if c.now >= c.Deadline {
		return c.End(c.now, record.Unknown, sidecarCause("no outcome was recorded in time"))
	}
	return nil
}

func (c *change) settleApproved(ctx context.Context) error {
	if err := c.gate.authenticate(c.before); err != nil {
		return c.disown(err)
	}
	// If it was consumed just now, the record has changed too and this change is overtaken.
	nonce, err := c.gate.ledger.Get(ctx, nonceKey(c.action.Nonce))
	if err != nil {
		return err
	}
	if nonce.Version != ledger.Absent {
		return c.End(c.now, record.Unknown, sidecarCause("its approval was consumed, but the record of that attempt is lost"))
	}
	if c.now >= c.Deadline {
		return c.lapse()
	}
	if why := c.gate.outdated(c.action); why != "" {
		return c.End(c.now, record.Stale, sidecarCause("%s after the approval", why))
	}
	return nil
}

// lapse ends an approved action whose envelope has run out.
func (c *change) lapse() error {
	switch {
	case c.Cause.Reason != "":
		return c.End(c.now, record.Failed, c.Cause)
	case c.Proposal.Run == record.OnRequest:
		return c.End(c.now, record.Unclaimed, record.Cause{})
	}
	return c.End(c.now, record.Failed, sidecarCause("the approval ran out before a sidecar could use it"))
}

var errForged = errors.New("the record is not what was signed")

// authenticate checks that a trusted key proposed exactly this action.
func (g *Gate) authenticate(h *held) error {
	signed, err := record.SignedProposal.Verify(g.keys, h.Signed)
	if err != nil {
		return err
	}
	// The mark is only ever added, and adding it makes nothing run.
	signed.MayHaveRun = signed.MayHaveRun || h.Proposal.MayHaveRun
	if *signed != h.Proposal || h.action == nil {
		return errForged
	}
	if _, digest, err := h.action.Canonical(); err != nil || digest != signed.Digest || h.State.Waiting() && h.action.Approval == nil {
		return errForged
	}
	return nil
}

func (c *change) disown(why error) error {
	c.gate.log.Error("a stored proposal is not authentic: its key is no longer trusted, or the ledger was altered", "id", c.id(), "error", why)
	c.Mismatch(c.now, why.Error())
	return c.End(c.now, record.Stale, sidecarCause("the stored proposal cannot be trusted: %v", why))
}

// outdated says what has changed since the action was sealed, or "".
func (g *Gate) outdated(a *envelope.Action) string {
	today := *a
	owner, known := g.owners[a.Actor]
	switch {
	case !known:
		return "the agent was removed from the config"
	case !g.boundary.Resolve(&today):
		return "the target was removed from the config"
	case today.ActingSurface != a.ActingSurface:
		return "the deployment's name or the target's protocol changed"
	case len(a.Differences(&today)) > 0:
		return "the target's config changed"
	case owner != a.Approval.Owner:
		return "the agent's owner changed"
	case a.PolicyID != g.PolicyID():
		return "the policy changed"
	}
	return ""
}

// reissue decides a pending action afresh. It may become denied, never automatic:
// people have seen it, and may be about to deny it.
func (c *change) reissue(ctx context.Context, why string) error {
	g := c.gate
	if _, known := g.owners[c.action.Actor]; !known {
		return c.End(c.now, record.Stale, sidecarCause("%s", why))
	}
	request, err := g.restore(ctx, c.held)
	if errors.Is(err, errAltered) {
		return c.End(c.now, record.Stale, sidecarCause("%s, and %v", why, err))
	}
	if err != nil {
		return err
	}
	if c.intent, err = g.loadIntent(ctx, c.Proposal.Intent); err != nil {
		return err
	}

	d := g.judge(ctx, c.action.Actor, c.action.TaskID, request)
	d.heed(c.intent.Doubt)
	if d.decision.Verdict == policy.Allow {
		d.neverAutomatic(c.action.Approval.Asks...)
	}
	if c.Proposal.MayHaveRun {
		d.warn("", "The ledger was restored, and this action may already have run. Check the target first: approving may do it twice.")
	}
	p := c.Proposal
	p.Incarnation, p.Reissued = c.incarnation, why
	sealed, err := g.seal(d, p)
	if err != nil {
		return err
	}
	c.action = d.action
	if err := errors.Join(c.Reissue(sealed.Proposal, sealed.Action), c.hold(d)); err != nil {
		return err
	}
	c.keepPayload(request)
	return nil
}
