package gate

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/countersign-dev/countersign/sidecar/effect"
	"github.com/countersign-dev/countersign/sidecar/record"
)

const (
	shortestPoll = 100 * time.Millisecond
	longestPoll  = 30 * time.Second
	// readLease is how long other replicas leave a read to the one that began it.
	readLease = 15 * time.Second
	// homeGrace is how long after its end a read-back waits for the only replica that can make it.
	homeGrace = time.Minute
)

// checkSoon makes an action's next read, if it is due and not in hand.
func (g *Gate) checkSoon(h *held) {
	if !h.Checking() || h.Check.Next > g.now() || !g.runs() {
		return
	}
	elsewhere := h.Check.Home != "" && h.Check.Home != g.replica
	if elsewhere && g.now() < h.Check.Until.Add(homeGrace) {
		return
	}
	g.background.spawn(func(ctx context.Context) {
		release, _ := g.checking.claim(h.id())
		if release == nil {
			return
		}
		defer release()
		if err := g.readBack(ctx, h, elsewhere); err != nil && !overtaken(err) && ctx.Err() == nil {
			g.log.Warn("a read-back could not be made, and will be tried again", "id", h.id(), "error", err)
			pause(ctx, time.Second)
		}
	})
}

func (g *Gate) readBack(ctx context.Context, h *held, elsewhere bool) (err error) {
	if h, err = g.takeRead(ctx, h); err != nil {
		return err
	}
	// Only a read that begins at the deadline or later can show that the effect did not come in time.
	check, last := h.Check, g.now() >= h.Check.Until
	found := record.Observation{Effect: record.EffectUnknown, Detail: "replica " + check.Home + ", which alone can reach the target, did not read it"}
	if !elsewhere {
		var final bool
		if found, final, err = g.observe(ctx, h); err != nil {
			return err
		}
		last = last || final
	}
	return g.amend(ctx, h, func(c *change) (err error) {
		switch {
		case !c.Checking() || c.Check.Until != check.Until || c.Proposal != h.Proposal:
			return errUnchanged
		case !last:
			elapsed := time.Duration(check.Within)*time.Millisecond - check.Until.Time().Sub(c.now.Time())
			c.CheckAgain(min(c.now.Add(min(max(elapsed, shortestPoll), longestPoll)), check.Until))
			return nil
		}
		// The check's proof has shown that this proposal is authentic.
		if c.Observe(c.now, found); c.Effect() == record.Contradicted && !c.Asked() {
			c.Vouched, err = record.SignedProposal.Sign(g.keys, &c.Proposal)
		}
		return err
	})
}

// takeRead fails if the read that h calls for has been made or begun since h was loaded.
func (g *Gate) takeRead(ctx context.Context, h *held) (*held, error) {
	if g.shared {
		c := g.begin(h)
		c.CheckAgain(c.now.Add(readLease))
		return c.commit(ctx)
	}
	entry, err := g.ledger.Get(ctx, recordKey(h.id()))
	if err == nil && entry.Version != h.version {
		err = errOvertaken
	}
	return h, err
}

// observe makes one read. final means that no later one could find otherwise.
func (g *Gate) observe(ctx context.Context, h *held) (found record.Observation, final bool, err error) {
	if !g.plannedHere(h) {
		return record.Observation{Effect: record.EffectUnknown, Detail: "the stored read-back is damaged, or was signed by a key that is not trusted"}, true, nil
	}
	seen, err := g.look(ctx, h.action, h.Check.Target, h.Check.Read, forReadBack+h.id())
	refused := errors.Is(err, errReadRefused)
	switch {
	case ctx.Err() != nil:
		return found, false, ctx.Err()
	case refused || errors.Is(err, errUnread):
		return record.Observation{Effect: record.EffectUnknown, Detail: err.Error(), Read: seen.id}, refused, nil
	case err != nil:
		return found, false, err
	case effect.Beside(seen.view, h.Check.Expect):
		return record.Observation{Effect: record.EffectUnknown, Detail: "the read's answer is not JSON", Read: seen.id}, false, nil
	}
	if unmet := effect.Unmet(seen.view, h.Check.Expect); len(unmet) > 0 {
		return record.Observation{Effect: record.Contradicted, Detail: strings.Join(unmet, "; "), Read: seen.id}, false, nil
	}
	return record.Observation{Effect: record.Confirmed, Detail: "all that policy expects holds", Read: seen.id}, true, nil
}

// awaitEffect waits, until a time, for a read-back to end. What h says stays true whatever goes wrong.
func (g *Gate) awaitEffect(ctx context.Context, h *held, until time.Time) *held {
	if !h.Checking() {
		return h
	}
	changed, stop := g.ledger.Watch(recordKey(h.id()))
	defer stop()
	patience, cancel := context.WithDeadline(g.background.draining, until)
	defer cancel()
	for patience.Err() == nil {
		latest, err := g.load(ctx, h.id())
		if err != nil || !latest.State.Over() {
			break
		}
		if latest.result = h.result; !latest.Checking() {
			return latest
		}
		select {
		case <-changed:
		case <-patience.Done():
		case <-ctx.Done():
			return h
		}
	}
	return h
}
