package gate

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/countersign-dev/countersign/sidecar/load"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// Read returns an agent's action, after waiting at most wait for its end.
// Waiting for an approved action that runs on request runs it; reading does not.
func (g *Gate) Read(ctx context.Context, actor, id string, wait time.Duration) (*wire.Action, error) {
	until := time.Now().Add(wait)
	h, err := g.currentOf(ctx, actor, id)
	if err == nil && wait > 0 {
		h, _, err = g.await(ctx, h, wait, false, nil)
	}
	if err != nil {
		return nil, err
	}
	return g.answerAgain(ctx, h, until)
}

// answerAgain answers a caller who named an action, after waiting for its effect.
func (g *Gate) answerAgain(ctx context.Context, h *held, until time.Time) (*wire.Action, error) {
	h, err := g.withResult(ctx, g.awaitEffectAside(ctx, h, until))
	if err != nil {
		return nil, err
	}
	return g.answer(ctx, h)
}

// Execute runs an approved action if what the agent presents is exactly that
// action. A pending one is awaited for at most wait. A refusal spends nothing.
func (g *Gate) Execute(ctx context.Context, actor, id string, p wire.Presentation, wait time.Duration) (*wire.Action, error) {
	if err := checkPresentation(p); err != nil {
		return nil, err
	}
	h, err := g.currentOf(ctx, actor, id)
	if err != nil {
		return nil, err
	}
	if h.State.Waiting() {
		if err := g.checkDrift(ctx, h, p); err != nil {
			return nil, err
		}
	}
	// One that runs by itself does so for everyone who was waiting for it.
	shared := h.State.Waiting() && h.Proposal.Run == record.OnApproval
	var ranHere bool
	until := time.Now().Add(wait)
	if h.State.Waiting() {
		if h, ranHere, err = g.await(ctx, h, wait, true, nil); err != nil {
			return nil, err
		}
	}
	switch {
	case ranHere, h.State.Waiting(), h.State.Consumed() && shared:
		return g.answerAgain(ctx, h, until)
	case h.State.Consumed():
		return nil, wire.Refuse(wire.AlreadyUsed, "Do not send it again: read action "+id+" for its outcome.",
			"action %s is %s, and its approval cannot be used again", id, h.State).About(h.Record)
	}
	return nil, wire.Refuse(wire.NotRunnable, h.Next(), "action %s is %s, and cannot run", id, h.State).About(h.Record)
}

// checkDrift refuses a presentation that is not the action, and records that it was made.
func (g *Gate) checkDrift(ctx context.Context, h *held, p wire.Presentation) error {
	if h.action == nil {
		return errForged
	}
	presented := *h.action
	presented.TaskID, presented.Target.Name = p.TaskID, p.Target
	if p.Target == h.action.Target.Name {
		request, err := g.boundary.Prepare(p.Target, p.Arguments)
		if err != nil {
			return err
		}
		request.Like(h.action).Bind(&presented)
		// Whether the target is still the same is for the boundary to say: this replica may not be the one to run it.
		presented.Target, presented.ActingSurface = h.action.Target, h.action.ActingSurface
	}
	fields := h.action.Differences(&presented)
	if len(fields) == 0 {
		return nil
	}
	detail := "what was presented differs in " + strings.Join(fields, ", ")
	_, err := g.update(ctx, h.id(), func(c *change) error {
		// Repeating one mistake must not grow the audit log.
		if last := len(c.Claims) - 1; last >= 0 && c.Claims[last].Detail == detail {
			return errUnchanged
		}
		c.Mismatch(c.now, detail)
		return nil
	})
	drift := wire.Refuse(wire.Drift, "Present exactly what you proposed, or propose the changed action for a new decision.",
		"%s, so it was not sent; action %s is unchanged", detail, h.id()).About(h.Record)
	drift.Fields = fields
	return errors.Join(drift, err)
}

// Withdraw takes back an action that has not started.
func (g *Gate) Withdraw(ctx context.Context, actor, id string) (*wire.Action, error) {
	h, err := g.update(ctx, id, func(c *change) error {
		switch {
		case c.Proposal.Actor != actor:
			return errNoRecord
		case c.State.Consumed():
			return wire.Refuse(wire.AlreadyUsed, c.Next(), "action %s is %s, so it is too late to withdraw it", id, c.State).About(c.Record)
		case c.State.Over():
			return errUnchanged
		}
		return c.End(c.now, record.Withdrawn, record.Cause{By: record.ByAgent})
	})
	if err != nil {
		return nil, err
	}
	return g.view(ctx, h)
}

// errUnchanged lets an update end well without a write.
var errUnchanged = errors.New("unchanged")

// update applies alter to the current record, again if others get in first.
func (g *Gate) update(ctx context.Context, id string, alter func(*change) error) (*held, error) {
	return persist(ctx, func() (*held, error) {
		h, err := g.current(ctx, id)
		if err != nil {
			return nil, err
		}
		c := g.begin(h)
		if err := alter(c); errors.Is(err, errUnchanged) {
			return h, nil
		} else if err != nil {
			return nil, err
		}
		return c.commit(ctx)
	})
}

// amend is [Gate.update] for a record that is at hand, and has probably not changed.
func (g *Gate) amend(ctx context.Context, h *held, alter func(*change) error) error {
	c := g.begin(h)
	err := alter(c)
	if err == nil {
		_, err = c.commit(ctx)
	}
	if overtaken(err) {
		_, err = g.update(ctx, h.id(), alter)
	}
	return err
}

// answer is the agent's view of an action, which counts as handing over its result.
func (g *Gate) answer(ctx context.Context, h *held) (*wire.Action, error) {
	answer, err := g.view(ctx, h)
	if err == nil && h.State.Over() && h.State.Consumed() && ctx.Err() == nil {
		g.handOver(ctx, h)
	}
	return answer, err
}

func (g *Gate) view(ctx context.Context, h *held) (*wire.Action, error) {
	action := outline(h)
	action.Result = h.result
	if h.State == record.Executed && action.Result == nil {
		result, err := g.ledger.Get(ctx, resultKey(h.id()))
		if err != nil {
			return nil, err
		}
		action.Result = result.Value
		load.Of(ctx).Owe(len(result.Value))
	}
	return &action, nil
}

func outline(h *held) wire.Action {
	p := &h.Proposal
	return wire.Action{
		ID: p.ID, State: h.State, Effect: h.Effect(), Digest: p.Digest, Document: h.Action, Envelope: h.Envelope,
		Run: p.Run, Reason: p.Reason, CreatedAt: p.CreatedAt, Deadline: h.Deadline, Cause: h.Cause,
		Reissued: p.Reissued, MayHaveRun: p.MayHaveRun, Next: h.Next(),
		Checking: h.Checking(), Observation: h.Observation, Unresolved: h.Unresolved(), Resolution: h.Resolution,
	}
}
