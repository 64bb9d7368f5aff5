package gate

import (
	"context"
	"errors"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/policy"
	"github.com/countersign-dev/countersign/sidecar/record"
)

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
	d.action.Target.Tool = c.action.Target.Tool
	d.neverAutomatic(c.action.Approval.Asks...)
	d.heed(c.intent.Doubt)
	if !d.keepPins(c.action) && d.decision.Verdict != policy.Deny {
		return c.End(c.now, record.Stale, sidecarCause("%s, and now pins state that was not read when it was proposed", why))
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
	if home := c.Proposal.Terms.Home; home != "" {
		sealed.Proposal.Terms.Home = home
	}
	c.action = d.action
	if err := errors.Join(c.Reissue(sealed.Proposal, sealed.Action), c.hold(d)); err != nil {
		return err
	}
	c.keepPayload(request)
	return nil
}
