package gate

import (
	"context"
	"crypto/rand"
	"errors"

	"github.com/oklog/ulid/v2"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/policy"
	"github.com/countersign-dev/countersign/sidecar/ledger"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// admit answers a proposal with an earlier action, or creates one. The first
// try assumes the usual case, and lets the guards of its one batch object.
func (g *Gate) admit(ctx context.Context, p *proposal) (*held, wire.Repeat, error) {
	var incarnation string
	var err error
	if last := g.incarnation.Load(); last != nil && !p.tried {
		incarnation = *last
	} else if incarnation, err = g.readIncarnation(ctx); err != nil {
		return nil, "", err
	}
	d := g.judge(ctx, p.actor, p.TaskID, p.request)
	g.doubting.wait(p.intent)
	past, inForce := noHistory(p.intent), g.pauses.Load()
	// Where a wrong assumption would have touched Vault or a target, it is not made.
	if p.tried || inForce.stopping(p.actor, p.Target) != nil || p.key != "" || d.decision.Verdict != policy.Allow || len(d.decision.Pins) > 0 || len(p.request.Doubts()) > 0 || p.request.AsksElsewhere() {
		if past, err = g.readHistory(ctx, p); err != nil {
			return nil, "", err
		}
		if past.earlier != nil {
			return past.earlier, past.repeat, nil
		}
		if err := g.askBeyondBudgets(ctx, d); err != nil {
			return nil, "", err
		}
	}
	if past.read {
		if inForce, err = g.readPauses(ctx); err != nil {
			return nil, "", err
		}
	}
	if why := inForce.stopping(p.actor, p.Target); why != nil {
		return nil, "", refusePaused(why)
	}
	if err := p.request.Down(); err != nil {
		return nil, "", err
	}
	d.heed(past.intent.Doubt)
	if p.looks {
		d.onlyAutomatic()
	} else if err := g.pin(ctx, d); err != nil {
		return nil, "", err
	}

	now := g.clock()
	run := p.Run
	if run == "" {
		run = record.OnApproval
	}
	r, err := g.seal(d, record.Proposal{
		ID: ulid.MustNew(ulid.Timestamp(now), rand.Reader).String(), Actor: p.actor, Reason: p.Reason, Run: run,
		Intent: p.intent, Writes: p.request.Writes() && !p.looks, Incarnation: incarnation, CreatedAt: envelope.At(now),
	})
	if err != nil {
		return nil, "", err
	}
	h := &held{Record: r, incarnation: incarnation, action: d.action}
	// create stores, with the record's first state, what must be there from its birth.
	create := func(c *change) {
		c.keepPayload(p.request)
		keyLife := g.times.Idempotency + max(0, c.Deadline.Time().Sub(now))
		if c.Asked() {
			keyLife = g.times.Keep // reissues can keep it open for long
		}
		g.bindKey(c.batch, p, past, c.id(), keyLife)
		c.batch.RequireLogBelow(g.backlog)
		if g.shared && c.State == record.Running && c.Proposal.Writes && !d.decision.Repeatable {
			c.markFlight(past.flight)
		}
		if c.State == record.Running {
			c.charge(d.decision.Budgets)
		}
		c.batch.Require(intentKey(p.intent), past.intent.version)
	}
	if d.decision.Verdict == policy.Allow && d.failure.Reason == "" {
		h, err = g.runAllowed(ctx, h, d, p, create)
		return h, "", err
	}

	c := g.begin(h)
	if err := c.hold(d); err != nil {
		return nil, "", err
	}
	create(c)
	if c.State == record.Pending {
		c.holdFor(p)
		c.intent = past.intent
		c.intent.Open = append(c.intent.Open, record.OpenAction{ID: c.id(), Until: c.joinableUntil(), Task: p.TaskID, Key: p.keys})
	}
	h, err = c.commit(ctx)
	if errors.Is(err, ledger.ErrLimit) {
		g.telemetry.RefusedForOpenCards()
		err = wire.Refuse(wire.TooManyOpen, "Wait for a decision on your pending actions, or withdraw some, then propose it again (limits.open_cards).",
			"agent %s already has %d actions waiting for people, so this request started nothing", p.actor, g.limits.OpenCards)
	}
	return h, "", err
}
