package gate

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/oklog/ulid/v2"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors"
	"github.com/countersign-dev/countersign/policy"
	"github.com/countersign-dev/countersign/sidecar/ledger"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// A proposal is an agent's request, checked and prepared.
type proposal struct {
	*wire.Proposal
	actor   string
	request *executors.Request
	intent  string
	// key is the caller's idempotency key. keys also covers one that goes to the target.
	key, keys string
	// holder stands for the agent and its key, if it has one. marked is set once the ledger says that it is here.
	holder string
	marked bool
	// relay is nil unless the caller takes the result as a stream.
	relay *relay
	// starting, if set, learns the id of an automatic action before it runs.
	starting func(id string)
	// looks marks a pin's or a read-back's read. tried is set once a try has assumed the usual case.
	looks, tried bool
}

// Propose decides an action for an authenticated agent. One that policy allows
// runs before Propose returns; for any other it waits for people at most wait.
// key is the caller's idempotency key, or "".
func (g *Gate) Propose(ctx context.Context, actor string, asked *wire.Proposal, key string, wait time.Duration) (*wire.Action, error) {
	return g.propose(ctx, actor, asked, key, wait, nil)
}

func (g *Gate) propose(ctx context.Context, actor string, asked *wire.Proposal, key string, wait time.Duration, starting func(id string)) (*wire.Action, error) {
	if err := checkProposal(asked, key); err != nil {
		return nil, err
	}
	g.boundary.AwaitTarget(ctx, asked.Target)
	request, err := g.boundary.Prepare(asked.Target, asked.Arguments)
	if err != nil {
		return nil, err
	}
	p := g.newProposal(actor, asked, request, key)
	p.starting = starting
	until := time.Now().Add(wait)
	h, repeat, err := g.pursue(ctx, p, wait)
	if err != nil {
		return nil, err
	}
	if h = g.awaitEffect(ctx, h, until); repeat == "" && !h.Asked() {
		return g.view(ctx, h)
	}
	answer, err := g.answer(ctx, h)
	if err != nil {
		return nil, err
	}
	if doubts := request.Doubts(); len(doubts) > 0 && h.State == record.Pending {
		answer.Next += " If this was not meant, withdraw it and propose it corrected: " + doubts[0]
	}
	answer.Repeat, answer.Next = repeat, repeatNotice[repeat]+answer.Next
	return answer, nil
}

func (g *Gate) newProposal(actor string, asked *wire.Proposal, request *executors.Request, key string) *proposal {
	p := &proposal{Proposal: asked, actor: actor, request: request, key: key}
	target := asked.Target
	if g.localTargets[target] {
		target += "@" + g.replica
	}
	p.intent = fingerprint(actor, target, string(request.Intent()))
	if key != "" || request.Key() != "" {
		p.keys = fingerprint(key, request.Key())
	}
	if key != "" {
		p.holder = fingerprint(actor, key)
	}
	return p
}

// pursue admits a proposal, and follows its action for at most wait.
func (g *Gate) pursue(ctx context.Context, p *proposal, wait time.Duration) (*held, wire.Repeat, error) {
	if p.holder != "" {
		g.callers.add(p.holder, 1)
		defer g.leave(p)
	}
	for until := time.Now().Add(wait); ; {
		h, repeat, err := g.admitPersistently(ctx, p)
		if err != nil || repeat == "" && !h.Asked() {
			return h, repeat, err
		}
		g.rejoin(ctx, p, h)
		if h, _, err = g.await(ctx, h, time.Until(until), true, p); err != nil || !p.displaced(h) {
			return h, repeat, err
		}
	}
}

func (g *Gate) admitPersistently(ctx context.Context, p *proposal) (h *held, repeat wire.Repeat, err error) {
	h, err = persist(ctx, func() (h *held, err error) {
		h, repeat, err = g.admit(ctx, p)
		p.tried = true
		return h, err
	})
	return h, repeat, err
}

var repeatNotice = map[wire.Repeat]string{
	wire.SameKey:    "(Same Idempotency-Key, so this is the earlier action.) ",
	wire.Joined:     "(You proposed this before, so this is the earlier action.) ",
	wire.SameDenial: "(You proposed this before, and the answer stands.) ",
}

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
		c.intent.Open = append(c.intent.Open, record.OpenAction{Mark: record.Mark{ID: c.id(), Until: c.joinableUntil()}, Task: p.TaskID, Key: p.keys})
	}
	h, err = c.commit(ctx)
	if errors.Is(err, ledger.ErrLimit) {
		err = wire.Refuse(wire.TooManyOpen, "Wait for a decision on your pending actions, or withdraw some, then propose it again.",
			"agent %s already has %d actions waiting for people", p.actor, g.limits.OpenCards)
	}
	return h, "", err
}
