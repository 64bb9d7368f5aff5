package gate

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/oklog/ulid/v2"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/sidecar/ledger"
	"github.com/countersign-dev/countersign/sidecar/record"
)

// held is a record as the ledger had it at one version.
type held struct {
	*record.Record
	version ledger.Version
	// incarnation is the ledger's, from before the record was read.
	incarnation string
	// action is the record's document. It is nil only if that is damaged.
	action *envelope.Action
	// result is set on the record that the run itself returns.
	result jsontext.Value
}

func (h *held) id() string { return h.Proposal.ID }

var errNoRecord = approvers.ErrNoRecord

// load reads a record as it is stored. Most callers want [Gate.current].
func (g *Gate) load(ctx context.Context, id string) (*held, error) {
	if _, err := ulid.ParseStrict(id); err != nil {
		return nil, errNoRecord
	}
	incarnation, err := g.ledger.Incarnation(ctx)
	if err != nil {
		return nil, err
	}
	entry, err := g.ledger.Get(ctx, recordKey(id))
	if err != nil {
		return nil, err
	}
	if entry.Version == ledger.Absent {
		return nil, errNoRecord
	}
	r, err := record.Decode(entry.Value)
	if err == nil && r.Proposal.ID != id {
		err = errors.New("damaged record: it has another id")
	}
	if err != nil {
		return nil, fmt.Errorf("action %s: %w", id, err)
	}
	h := &held{Record: r, version: entry.Version, incarnation: incarnation}
	if action, err := envelope.ParseAction(r.Action); err == nil {
		h.action = action
	}
	return h, nil
}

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
	life := c.gate.times.Keep
	if !c.State.Over() {
		life += max(0, c.Deadline.Time().Sub(c.now.Time())) + c.gate.times.Run
	}
	return life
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
		line, err := json.Marshal(&entry)
		if err != nil {
			return nil, err
		}
		c.batch.Append(line)
	}
	c.reindex()
	if err := c.updateIntent(ctx); err != nil {
		return nil, err
	}
	if err := c.gate.commit(ctx, c.batch); err != nil {
		return nil, err
	}
	c.version = c.batch.Version()
	c.report(ctx)
	return c.held, nil
}

func (c *change) reindex() {
	id, born := c.id(), c.before.version != ledger.Absent
	if c.State != c.before.State {
		if born {
			c.batch.Remove(stateIndex(c.before.Asked(), c.before.State), id)
		}
		c.batch.Insert(stateIndex(c.Asked(), c.State), id)
	}
	if old, next := dueMember(c.before.Due(), id), dueMember(c.Due(), id); old != next {
		if old != "" {
			c.batch.Remove(dueIndex, old)
		}
		if next != "" {
			c.batch.Insert(dueIndex, next)
		}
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

func (c *change) report(ctx context.Context) {
	level := slog.LevelInfo
	switch {
	case c.State == c.before.State && c.Proposal.Digest == c.before.Proposal.Digest:
		return
	case c.State == record.Unknown || c.State == record.Failed || c.State == record.Undeliverable:
		level = slog.LevelWarn
	case !c.Asked() && c.State != record.Denied:
		level = slog.LevelDebug
	}
	if !c.gate.log.Enabled(ctx, level) {
		return
	}
	attrs := []slog.Attr{slog.String("id", c.id()), slog.String("agent", c.Proposal.Actor), slog.String("digest", c.Proposal.Digest.Short())}
	if c.action != nil {
		attrs = append(attrs, slog.String("target", c.action.Target.Name))
	}
	if c.Cause.Reason != "" {
		attrs = append(attrs, slog.String("why", c.Cause.Reason))
	}
	if c.State == record.Pending && c.Proposal.Reissued != "" {
		attrs = append(attrs, slog.String("reissued", c.Proposal.Reissued))
	}
	c.gate.log.LogAttrs(ctx, level, "action "+string(c.State), attrs...)
}

// commitPauses are the waits before each repeat of a batch whose reply was lost.
var commitPauses = [...]time.Duration{0, 50 * time.Millisecond, 200 * time.Millisecond}

// commit outlives its caller: giving up halfway would leave the result unknown.
func (g *Gate) commit(ctx context.Context, b *ledger.Batch) error {
	ctx = context.WithoutCancel(ctx)
	err := g.ledger.Commit(ctx, b)
	for _, wait := range commitPauses {
		if !errors.Is(err, ledger.ErrUnavailable) || !pause(g.background.abandoned, wait) {
			break
		}
		err = g.ledger.Commit(ctx, b)
	}
	return err
}

// errOvertaken means that something which a step relied on has changed since.
var errOvertaken = errors.New("overtaken by another change")

func overtaken(err error) bool {
	return errors.Is(err, ledger.ErrConflict) || errors.Is(err, ledger.ErrIncarnation) || errors.Is(err, errOvertaken)
}

// persist repeats a read-then-commit step for as long as others get in first.
func persist[T any](ctx context.Context, step func() (T, error)) (T, error) {
	const mostTries = 1000
	for try := 1; ; try++ {
		result, err := step()
		if !overtaken(err) || try == mostTries || ctx.Err() != nil {
			return result, err
		}
	}
}
