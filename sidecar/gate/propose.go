package gate

import (
	"context"
	"time"

	"github.com/countersign-dev/countersign/executors"
	"github.com/countersign-dev/countersign/sidecar/load"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// A proposal is an agent's request, checked and prepared.
type proposal struct {
	*wire.Proposal
	actor  string
	intent string
	// request is dropped while the action waits. doubts and timeout are its own.
	request *executors.Request
	doubts  []string
	timeout time.Duration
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
	// The run may outlast the request: see [Gate.ProposeWithin].
	v := load.Of(ctx)
	v.Stay()
	defer v.Leave()
	if err := v.Reach(asked.Target); err != nil {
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
	if h = g.awaitEffectAside(ctx, h, until); repeat == "" && !h.Asked() {
		return g.view(ctx, h)
	}
	// Whoever made the action is never refused its result, which would invite making it again.
	if repeat != "" {
		if h, err = g.withResult(ctx, h); err != nil {
			return nil, err
		}
	}
	answer, err := g.answer(ctx, h)
	if err != nil {
		return nil, err
	}
	if len(p.doubts) > 0 && h.State == record.Pending {
		answer.Next += " If this was not meant, withdraw it and propose it corrected: " + p.doubts[0]
	}
	answer.Repeat, answer.Next = repeat, repeatNotice[repeat]+answer.Next
	return answer, nil
}

func (g *Gate) newProposal(actor string, asked *wire.Proposal, request *executors.Request, key string) *proposal {
	p := &proposal{Proposal: asked, actor: actor, request: request, doubts: request.Doubts(), timeout: request.Timeout(), key: key}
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
		p.lighten(load.Of(ctx))
		if h, _, err = g.await(ctx, h, time.Until(until), true, p); err != nil || !p.displaced(h) {
			return h, repeat, err
		}
		if p.request == nil {
			return nil, "", errOvertaken
		}
	}
}

// lighten lets go of the payload, which a run reads from the ledger. A small
// request with a key is kept, to be admitted again if it is displaced.
func (p *proposal) lighten(v *load.Visit) {
	light := *p.Proposal
	light.Arguments, p.Proposal = nil, &light
	if p.holder == "" || v.HasLargeBody() {
		p.request = nil
	}
}

func (g *Gate) admitPersistently(ctx context.Context, p *proposal) (h *held, repeat wire.Repeat, err error) {
	h, err = persist(ctx, func() (h *held, err error) {
		if err := g.stillAdmits(p); err != nil {
			return nil, err
		}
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
