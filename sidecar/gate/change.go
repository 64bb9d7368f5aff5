package gate

import (
	"context"
	"time"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/sidecar/config"
	"github.com/countersign-dev/countersign/sidecar/ledger"
	"github.com/countersign-dev/countersign/sidecar/record"
)

// A change is one transition on its way to the ledger: alter the record, add
// to the batch, commit.
type change struct {
	*held
	gate   *Gate
	before *held
	batch  *ledger.Batch
	now    envelope.Timestamp
	intent *heldIntent
}

func (g *Gate) begin(h *held) *change {
	next := *h
	next.Record = h.Clone()
	c := &change{held: &next, gate: g, before: h, batch: ledger.NewBatch(), now: g.now()}
	c.batch.RequireIncarnation(h.incarnation)
	return c
}

// life is how long the action's keys must last, from now.
func (c *change) life() time.Duration {
	times := c.times()
	life := times.Keep
	if !c.State.Over() {
		life += max(0, c.Deadline.Time().Sub(c.now.Time())) + times.Run
	}
	return life
}

// times are those of the action's proposer, whichever instance makes the change.
func (c *change) times() config.Times {
	times := c.gate.times
	if t := c.Proposal.Terms; t.Keep > 0 {
		times.Run, times.Denial = time.Duration(t.Run)*time.Millisecond, time.Duration(t.Denial)*time.Millisecond
		times.Doubt, times.Keep = time.Duration(t.Doubt)*time.Millisecond, time.Duration(t.Keep)*time.Millisecond
	}
	return times
}

// commit stores the record with its claims, and brings along everything that
// follows from its state: indexes, the count of open cards, and its intent.
func (c *change) commit(ctx context.Context) (*held, error) {
	stored, err := c.Encode()
	if err != nil {
		return nil, err
	}
	// A new id is random, so nothing can be there yet.
	if c.before.version != ledger.Absent {
		c.batch.Require(recordKey(c.id()), c.before.version)
	}
	c.batch.Put(recordKey(c.id()), stored, c.life())
	for _, entry := range c.TakeAudit() {
		line, err := entry.Encode()
		if err != nil {
			return nil, err
		}
		c.batch.Append(line)
	}
	c.voidNonce()
	c.reindex()
	c.notify()
	if err := c.updateIntent(ctx); err != nil {
		return nil, err
	}
	if err := c.gate.commit(ctx, c.batch); err != nil {
		return nil, err
	}
	c.version = c.batch.Version()
	c.measure(ctx)
	c.report(ctx)
	return c.held, nil
}

// voidNonce spends the nonce of an action that ends unused, so that "not run"
// stays true if its record alone is put back.
func (c *change) voidNonce() {
	if c.before.State.Waiting() && c.State.Over() && !c.State.Consumed() && c.before.action != nil {
		c.batch.Put(nonceKey(c.before.action.Nonce), []byte(c.State), c.life())
	}
}

func (c *change) reindex() {
	id, born := c.id(), c.before.version != ledger.Absent
	if c.State != c.before.State {
		if born {
			c.batch.Remove(stateIndex(c.before.Asked(), c.before.State), id)
		}
		c.batch.Insert(stateIndex(c.Asked(), c.State), id)
	}
	if old, next := c.before.dueEntry(), c.dueEntry(); old != next {
		if old != "" {
			c.batch.Remove(dueIndex, old)
		}
		if next != "" {
			c.batch.Insert(dueIndex, next)
		}
	}
	if was, is := c.before.Unresolved(), c.Unresolved(); is && !was {
		c.batch.Insert(unresolvedIndex, id)
	} else if was && !is {
		c.batch.Remove(unresolvedIndex, id)
	}
	if was, is := c.before.State == record.Pending, c.State == record.Pending; was || is {
		var delta int64
		if !was {
			delta = 1
		} else if !is {
			delta = -1
		}
		c.batch.Add(openCardsKey(c.Proposal.Actor), delta, int64(c.gate.limits.OpenCards), c.life())
	}
}

// notify tells whoever has work to do because of this change.
func (c *change) notify() {
	g := c.gate
	learnt := c.Observation != c.before.Observation || c.Resolution != c.before.Resolution || c.before.Checking() && !c.Checking()
	if !c.Asked() {
		if learnt {
			c.batch.Announce(recordKey(c.id()))
		}
		// An action that waited has a card, even if someone has taken its signature off.
		if learnt && c.Effect() == record.Contradicted || c.before.State.Waiting() {
			c.queueCard()
		}
		if g.shared && c.Proposal.Writes && c.before.State == record.Running && c.State != record.Running {
			c.batch.Delete(flightKey(c.Proposal.Intent))
		}
		return
	}
	// So that no replica sees the action before it can see that its generation is alive.
	// It must not be the batch's first put, since the next beat rewrites it.
	if sealed := c.before.version == ledger.Absent || c.Proposal.Digest != c.before.Proposal.Digest; sealed && g.shared && c.State == record.Pending {
		g.addBeat(c.batch, g.generation())
	}
	c.batch.Announce(recordKey(c.id()))
	if learnt || c.State != c.before.State || c.Proposal != c.before.Proposal || c.Cause != c.before.Cause || len(c.Votes) != len(c.before.Votes) {
		c.queueCard()
	}
	if c.State == record.Approved && c.before.State == record.Pending && !c.ours {
		c.batch.Announce(dueIndex)
	}
}
