package gate

import (
	"context"
	"sync"

	"github.com/countersign-dev/countersign/sidecar/ledger"
	"github.com/countersign-dev/countersign/sidecar/record"
)

// Some SDKs make up a new idempotency key for each call, so an agent that calls
// again would raise a second card. Its new key takes the waiting action over
// instead, if the old key's caller has gone. The holder is in the record, whose
// version guards every run, so a wrong guess about a caller never makes two
// keys share a result.

// callers counts the proposals that this process is serving, by holder.
type callers struct {
	mu    sync.Mutex
	count map[string]int
}

// add returns the new count.
func (c *callers) add(holder string, delta int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.count == nil {
		c.count = make(map[string]int)
	}
	count := c.count[holder] + delta
	if c.count[holder] = count; count == 0 {
		delete(c.count, holder)
	}
	return count
}

// displaced reports whether another key has taken the action from this proposal's.
func (p *proposal) displaced(h *held) bool {
	return p != nil && p.holder != "" && h.Holder != "" && h.Holder != p.holder
}

// holdFor makes a relayed proposal's key the action's holder.
func (c *change) holdFor(p *proposal) {
	if p.relay != nil && p.holder != "" {
		c.Holder = p.holder
		c.gate.markCaller(c.batch, p)
	}
}

// markCaller tells other replicas that the proposal's caller is here.
func (g *Gate) markCaller(b *ledger.Batch, p *proposal) {
	if p.marked = g.shared; p.marked {
		b.Put(callerKey(p.holder), []byte(g.instance), g.times.MaxWait+reportGrace)
	}
}

// rejoin marks the caller of a key that has come back to its action. Like
// leave, it can only fail towards one card more or less, so it reports nothing.
func (g *Gate) rejoin(ctx context.Context, p *proposal, h *held) {
	if g.shared && !p.marked && h.Holder != "" && h.Holder == p.holder && h.State.Waiting() {
		batch := ledger.NewBatch()
		g.markCaller(batch, p)
		_ = g.ledger.Commit(ctx, batch)
	}
}

func (g *Gate) leave(p *proposal) {
	if g.callers.add(p.holder, -1) == 0 && p.marked {
		batch := ledger.NewBatch()
		batch.Delete(callerKey(p.holder))
		_ = g.ledger.Commit(g.background.abandoned, batch)
	}
}

func (g *Gate) callerPresent(ctx context.Context, holder string) (bool, error) {
	if here := g.callers.add(holder, 0) > 0; here || !g.shared {
		return here, nil
	}
	mark, err := g.ledger.Get(ctx, callerKey(holder))
	if err != nil || mark.Version == ledger.Absent || string(mark.Value) == g.instance {
		return false, err
	}
	return g.alive(ctx, string(mark.Value))
}

// takeOver gives a relayed proposal an action of its task that another key has
// left waiting, or nil. What is sent stays what was approved, the old key included.
func (g *Gate) takeOver(ctx context.Context, p *proposal, past *history) (*held, error) {
	if p.relay == nil || p.holder == "" {
		return nil, nil
	}
	var best *held
	var place *record.OpenAction
	for i, open := range past.intent.Open {
		if open.Task != p.TaskID {
			continue
		}
		h, err := g.forerunner(ctx, p, open.ID)
		if err != nil {
			return nil, err
		}
		if h == nil || h.Holder == "" || !h.State.Waiting() || h.Proposal.MayHaveRun {
			continue
		}
		present, err := g.callerPresent(ctx, h.Holder)
		if err != nil {
			return nil, err
		}
		if !present && (best == nil || best.State == record.Pending && h.State == record.Approved) {
			best, place = h, &past.intent.Open[i]
		}
	}
	if best == nil {
		return nil, nil
	}
	c := g.begin(best)
	place.Key, c.intent = p.keys, past.intent
	c.batch.Delete(heldKey(best.Holder))
	g.bindKey(c.batch, p, past, c.id(), g.times.Keep)
	c.holdFor(p)
	return c.commit(ctx)
}
