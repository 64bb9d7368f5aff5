package gate

import (
	"context"
	"time"

	"github.com/countersign-dev/countersign/sidecar/load"
	"github.com/countersign-dev/countersign/sidecar/record"
)

// await waits at most wait for an action to end, and runs it on the caller's
// behalf once it is approved to run on request. A run that it starts is seen
// through, however long the wait. presented means that the caller has stated
// the action again, which earns it a try at once. p is the caller's proposal,
// if it made one; the wait also ends when another key takes the action from it.
func (g *Gate) await(ctx context.Context, h *held, wait time.Duration, presented bool, p *proposal) (_ *held, ranHere bool, err error) {
	if h.State.Over() {
		return h, false, nil
	}
	id, v := h.id(), load.Of(ctx)
	defer func() { err = revokedDuring(ctx, id, err) }()
	changed, stop := g.ledger.Watch(recordKey(id))
	defer stop()
	patience, cancel := context.WithTimeout(g.background.draining, wait)
	defer cancel()

	for {
		if h, err = g.awaited(ctx, id); err != nil || h.State.Over() || p.displaced(h) {
			return h, false, err
		}
		var retry <-chan time.Time
		var others <-chan struct{}
		impatient := patience.Done()
		if h.State == record.Approved && h.Proposal.Run == record.OnRequest && h.ours {
			if until := h.TryAt.Time().Sub(g.clock()); until > 0 && !presented {
				retry = time.After(until)
			} else if release, done := g.tries.claim(id); release == nil {
				// "Not started" is about to become false, so see what comes of that try.
				others, impatient = done, nil
			} else if !roomToRun(v, h) {
				release()
				retry = time.After(shortestRetry)
			} else {
				ran, err := g.runOnLatest(ctx, h, p)
				release()
				if ran != nil || err != nil {
					return ran, ran != nil, err
				}
				if presented = false; ctx.Err() != nil {
					return nil, false, ctx.Err()
				}
				continue
			}
		}
		if patience.Err() == nil {
			// A proposal has made its action, so it is answered as that stands.
			if full := v.Wait(); full != nil && p == nil {
				return nil, false, full
			} else if full != nil && others == nil {
				return h, false, nil
			}
		}
		select {
		case <-changed:
		case <-retry:
		case <-others:
		case <-impatient:
			h, err = g.awaited(ctx, id)
			return h, false, err
		case <-ctx.Done():
			return nil, false, ctx.Err()
		}
	}
}

// runSoon starts an approved action that runs by itself, unless that is in hand.
func (g *Gate) runSoon(h *held) {
	if h.State != record.Approved || h.Proposal.Run != record.OnApproval || !h.ours || h.TryAt > g.now() {
		return
	}
	g.background.spawn(func(ctx context.Context) {
		release, _ := g.tries.claim(h.id())
		if release == nil {
			return
		}
		defer release()
		vacate := g.roomInBackground(h)
		if vacate == nil {
			return
		}
		defer vacate()
		if _, err := g.runOnLatest(ctx, h, nil); err != nil {
			g.log.Warn("an approved action could not be started, and will be tried again", "id", h.id(), "error", err)
			// It is still due, and each try costs a connection and a credential.
			pause(ctx, time.Second)
		}
	})
}
