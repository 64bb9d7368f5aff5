package gate

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors"
	"github.com/countersign-dev/countersign/sidecar/ledger"
	"github.com/countersign-dev/countersign/sidecar/record"
)

const (
	// sendWindow is how long after consumption sending may still start.
	sendWindow = 10 * time.Second
	// reportGrace is how long an attempt has to record its outcome.
	reportGrace = 5 * time.Second

	shortestRetry = 250 * time.Millisecond
	longestRetry  = 10 * time.Second
)

// runAllowed runs an action of the automatic tier. Its record is born with its
// attempt, or with its failure.
func (g *Gate) runAllowed(ctx context.Context, h *held, d *draft, p *proposal, create func(*change)) (*held, error) {
	now := g.clock()
	if p.starting != nil {
		p.starting(h.id())
	}
	rules := d.decision.Reasons
	h.Allow(envelope.At(now), rules)
	approvers := make([]envelope.Approver, len(rules))
	for i, rule := range rules {
		approvers[i].Rule = rule
	}
	permit := g.keys.IssueLocal(envelope.NewClaims(g.issuer, h.action, h.Proposal.Digest, approvers, now, g.times.Run))
	ran, err := g.send(ctx, h, permit, d.request, p, create)
	if ran != nil {
		return ran, nil
	}
	// A budget has run out; the next try reads which.
	if h.action.PolicyID != g.PolicyID() || errors.Is(err, ledger.ErrLimit) {
		return nil, errOvertaken
	}
	if _, refused := errors.AsType[*executors.RefusedError](err); !refused && !errors.Is(err, executors.ErrNotSent) {
		return nil, err
	}
	c := g.begin(h)
	if err := c.End(c.now, record.Failed, sidecarCause("%v", err)); err != nil {
		return nil, err
	}
	create(c)
	return c.commit(ctx)
}

// runApproved tries once to run an action that people approved. It returns the
// record only if this try consumed the approval.
func (g *Gate) runApproved(ctx context.Context, h *held, p *proposal) (*held, error) {
	ctx, end := g.telemetry.Running(ctx, g.described(h))
	defer end()
	// Before connecting, so that a paused action fetches no credential.
	inForce, err := g.readPauses(ctx)
	if err == nil {
		err = inForce.stopping(h.Proposal.Actor, h.action.Target.Name)
	}
	var request *executors.Request
	if err == nil {
		request, err = g.restore(ctx, h)
	}
	if err == nil {
		var ran *held
		if ran, err = g.send(ctx, h, h.Envelope, request, p, func(*change) {}); ran != nil {
			return ran, nil
		}
	}
	c, callerLeft := g.begin(h), ctx.Err() != nil
	_, refused := errors.AsType[*executors.RefusedError](err)
	switch {
	case callerLeft, overtaken(err):
		return nil, nil // nothing was spent, and the next try starts afresh
	case errors.Is(err, envelope.Expired):
		err = c.lapse()
	case refused, errors.Is(err, errAltered), errors.Is(err, errMoved):
		c.Mismatch(c.now, err.Error())
		err = c.End(c.now, record.Stale, sidecarCause("%v", err))
	case errors.Is(err, executors.ErrNotSent):
		// The longer it has been failing, the less often it is tried.
		failing := c.times().Run - h.Deadline.Time().Sub(c.now.Time())
		c.Postpone(c.now, c.now.Add(min(max(failing/4, shortestRetry), longestRetry)), err.Error())
		err = nil
	}
	if err == nil {
		_, err = c.commit(ctx)
	}
	if overtaken(err) {
		return nil, nil
	}
	return nil, err
}

var errAltered = errors.New("the stored request is not the one that was proposed")

// restore rebuilds an action's request from the ledger, for today's config.
func (g *Gate) restore(ctx context.Context, h *held) (*executors.Request, error) {
	payload, err := g.ledger.Get(ctx, payloadKey(h.id()))
	if err != nil {
		return nil, err
	}
	request, err := g.boundary.Restore(h.action.Target.Name, h.action.Arguments, payload.Value)
	if err != nil {
		return nil, fmt.Errorf("%w, or is no longer acceptable: %v", errAltered, err.Error())
	}
	rebuilt := *h.action
	request.Bind(&rebuilt)
	rebuilt.Target, rebuilt.ActingSurface = h.action.Target, h.action.ActingSurface
	if fields := h.action.Differences(&rebuilt); len(fields) > 0 {
		return nil, fmt.Errorf("%w: it differs in %s", errAltered, strings.Join(fields, ", "))
	}
	return request, nil
}

// send takes an action through the boundary. If the approval was consumed it
// returns the record, with the outcome if that could be stored. Otherwise it
// returns why not, and nothing was sent. p is the caller's proposal, or nil.
func (g *Gate) send(ctx context.Context, h *held, permit envelope.Permit, request *executors.Request, p *proposal, also func(*change)) (*held, error) {
	owner := record.Owner{Instance: g.instance, Attempt: g.attempts.Add(1)}
	plans := g.plannerOf(h, request)
	// If it needs the result it may well fail without one, and is asked again with it.
	unanswered, _ := plans.plan(nil)
	var running *held
	var consumed time.Time
	stopWatchingCaller := func() bool { return true }

	presented := executors.Presentation{Envelope: permit, Action: h.action, PolicyID: g.PolicyID(), Request: request}
	result, err := g.boundary.Execute(ctx, presented, func(ctx context.Context, claims *envelope.Claims) (sendBy time.Time, err error) {
		// An automatic action's pins were read a moment ago.
		if h.Asked() {
			if err := g.recheckPins(ctx, h); err != nil {
				return sendBy, err
			}
		}
		// Connecting takes time, in which the caller may leave, or the policy or config change.
		if err := ctx.Err(); err != nil {
			return sendBy, err
		}
		if claims.PolicyID != g.PolicyID() || g.stillHas(h.action.Target.Name) != nil || !h.Asked() && g.stillAdmits(p) != nil {
			return sendBy, errOvertaken
		}
		inForce := g.pauses.Load()
		if inForce.stopping(h.Proposal.Actor, h.action.Target.Name) != nil {
			return sendBy, errOvertaken
		}
		c := g.begin(h)
		c.batch.Require(pausesKey, inForce.version)
		sendBy = c.now.Add(sendWindow).Time()
		if err := c.Consume(c.now, owner, envelope.At(sendBy).Add(request.Timeout()+reportGrace)); err != nil {
			return sendBy, err
		}
		c.Check = unanswered
		// The first put, which nothing rewrites: after a lost reply it shows whose claim this is.
		c.batch.Require(nonceKey(claims.Nonce), ledger.Absent)
		c.batch.Put(nonceKey(claims.Nonce), []byte(owner.String()), max(c.life(), claims.ExpiresAt().Sub(c.now.Time())))
		also(c)
		running, err = c.commit(ctx)
		consumed = time.Now()
		if errors.Is(err, ledger.ErrUnavailable) {
			g.concludeLater(h.id(), nil, owner, notSent("the ledger did not confirm the claim"))
		}
		if hasCaller := !h.Asked() || h.Proposal.Run == record.OnRequest; err == nil && hasCaller && h.Proposal.Writes {
			stopWatchingCaller = context.AfterFunc(ctx, func() { g.doubtAbandoned(h) })
		}
		return sendBy, err
	})
	if running == nil {
		return nil, err
	}
	defer stopWatchingCaller()
	g.telemetry.Sent(ctx, consumed, h.action.Target.Name, err == nil)

	var outcome outcome
	if err == nil && p != nil && p.relay != nil {
		outcome = p.relay.take(h, result, g.limits.Result, plans)
	} else {
		outcome = g.outcomeOf(result, err, plans)
	}
	concluded, err := g.conclude(context.WithoutCancel(ctx), h.id(), running, owner, outcome)
	if err != nil {
		g.log.Error("the outcome is not yet recorded", "id", h.id(), "error", err)
		g.concludeLater(h.id(), running, owner, outcome)
		return running, nil
	}
	if plans != nil {
		concluded.ownPlan = plans.signed
	}
	g.checkSoon(concluded)
	return concluded, nil
}
