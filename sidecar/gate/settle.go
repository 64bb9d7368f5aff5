package gate

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/countersign-dev/countersign/envelope"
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
		// Only now, so that no gate judges what its successor has sealed.
		c := g.latest.Load().begin(h)
		if err := c.settle(ctx); err != nil {
			return nil, err
		}
		if c.State == h.State && c.Proposal == h.Proposal {
			return c.held, nil
		}
		return c.commit(ctx)
	})
}

// currentOf is [Gate.current] for an agent, to whom others' actions do not exist.
func (g *Gate) currentOf(ctx context.Context, actor, id string) (*held, error) {
	if err := g.recognises(actor); err != nil {
		return nil, err
	}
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
		return c.settleRunning(ctx)
	}
	c.Proposal.MayHaveRun = c.Proposal.MayHaveRun || restored
	if err := c.gate.authenticate(c.before); err != nil {
		return c.disown(ctx, err)
	}
	if c.State == record.Approved {
		// If it was consumed just now, the record has changed too and this change is overtaken.
		nonce, err := c.gate.ledger.Get(ctx, nonceKey(c.action.Nonce))
		switch {
		case err != nil:
			return err
		case nonce.Version != ledger.Absent:
			return c.End(c.now, record.Unknown, sidecarCause("its approval is spent, but the record of how is lost"))
		case c.now >= c.Deadline:
			return c.lapse()
		}
	} else if c.now >= c.action.ExpiresAt {
		return c.expire(ctx)
	}
	return c.settleUnderConfig(ctx, restored)
}

func (c *change) settleRunning(ctx context.Context) error {
	if c.now >= c.Deadline {
		return c.End(c.now, record.Unknown, sidecarCause("no outcome was recorded in time"))
	}
	alive, err := c.gate.alive(ctx, c.Owner.Instance)
	if alive || err != nil {
		return err
	}
	return c.End(c.now, record.Unknown, sidecarCause("the sidecar stopped after it began to send"))
}

// settleUnderConfig judges a waiting action by this replica's policy and config,
// unless a live replica holds those that it was sealed under.
func (c *change) settleUnderConfig(ctx context.Context, restored bool) error {
	g := c.gate
	// Another replica's own server may well have other tools.
	if home := c.Proposal.Terms.Home; g.runs() && (home == "" || home == g.replica) {
		if err := g.boundary.ToolChanged(c.action, c.Proposal.CreatedAt.Time()); err != nil {
			return c.End(c.now, record.Stale, sidecarCause("%v after the proposal", err))
		}
	}
	var unreachable error
	if c.State == record.Pending {
		unreachable = g.reachable(c.action.Approval)
	}
	var outdated string
	theirs := !g.runs()
	if g.runs() {
		outdated = g.outdated(c.action)
	}
	if !theirs && (outdated != "" || unreachable != nil) {
		var err error
		if theirs, err = g.heldElsewhere(ctx, c.Proposal.Terms.Generation); err != nil {
			return err
		}
	}
	switch {
	case theirs && (unreachable == nil || g.messenger == nil):
		return nil
	case theirs:
	case c.State == record.Approved && outdated != "":
		return c.End(c.now, record.Stale, sidecarCause("%s after the approval", outdated))
	case restored:
		return c.reissue(ctx, "the ledger was restored or replaced")
	case outdated != "":
		return c.reissue(ctx, outdated)
	}
	if unreachable != nil {
		return c.End(c.now, record.Undeliverable, sidecarCause("%v", unreachable))
	}
	c.ours = c.Proposal.Terms.Home == "" || c.Proposal.Terms.Home == g.replica
	return nil
}

// expire does not blame people for an action that was never put before them.
func (c *change) expire(ctx context.Context) error {
	unseen, err := c.gate.ledger.Get(ctx, unseenKey(c.id()))
	switch {
	case err != nil:
		return err
	case unseen.Version != ledger.Absent && len(c.Votes) == 0:
		return c.End(c.now, record.Undeliverable, sidecarCause("its card had not been posted by the deadline: %s", unseen.Value))
	}
	return c.End(c.now, record.Expired, record.Cause{})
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
	signed, err := record.SignedProposal.Verify(g.keys, cmp.Or(h.Signed, h.Vouched))
	if err != nil {
		return err
	}
	// The mark is only ever added, and adding it makes nothing run.
	signed.MayHaveRun = signed.MayHaveRun || h.Proposal.MayHaveRun
	if *signed != h.Proposal || h.action == nil {
		return errForged
	}
	if g.shared && !strings.HasPrefix(h.action.ActingSurface, g.deployment+"/") {
		return errForged
	}
	if _, digest, err := h.action.Canonical(); err != nil || digest != signed.Digest || h.State.Waiting() && h.action.Approval == nil {
		return errForged
	}
	return nil
}

// disown ends an action that is not authentic, unless it may be to the replicas that proposed it.
func (c *change) disown(ctx context.Context, why error) error {
	g := c.gate
	if errors.Is(why, envelope.UnknownKey) && c.now < c.Deadline {
		if !g.runs() && g.messenger != nil && c.State == record.Pending {
			return c.End(c.now, record.Undeliverable, sidecarCause("instance %s, which delivers the cards, does not have this deployment's key under trusted_keys", g.issuer))
		}
		if !g.runs() {
			return nil
		}
		if theirs, err := g.heldElsewhere(ctx, c.Proposal.Terms.Generation); theirs || err != nil {
			return err
		}
	}
	// Nothing in it can be trusted, its times included.
	c.Proposal.Terms = record.Terms{}
	c.gate.log.Error("a stored proposal is not authentic: its key is no longer trusted, or the ledger was altered", "id", c.id(), "error", why)
	c.Mismatch(c.now, why.Error())
	return c.End(c.now, record.Stale, sidecarCause("the stored proposal cannot be trusted: %v", why))
}
