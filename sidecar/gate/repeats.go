package gate

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/oklog/ulid/v2"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/sidecar/ledger"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// heldIntent is an intent as the ledger had it at one version.
type heldIntent struct {
	*record.Intent
	name    string
	version ledger.Version
}

func (g *Gate) loadIntent(ctx context.Context, name string) (*heldIntent, error) {
	entry, err := g.ledger.Get(ctx, intentKey(name))
	if err != nil {
		return nil, err
	}
	intent, err := record.DecodeIntent(entry.Value, g.now())
	return &heldIntent{intent, name, entry.Version}, err
}

func (in *heldIntent) write(b *ledger.Batch, now envelope.Timestamp) error {
	b.Require(intentKey(in.name), in.version)
	if in.Until() <= now {
		b.Delete(intentKey(in.name))
		return nil
	}
	stored, err := in.Encode()
	b.Put(intentKey(in.name), stored, in.Until().Time().Sub(now.Time()))
	return err
}

// editIntent changes an intent apart from any transition. edit reports whether it did.
func (g *Gate) editIntent(ctx context.Context, name string, edit func(*record.Intent) bool) error {
	_, err := persist(ctx, func() (struct{}, error) {
		intent, err := g.loadIntent(ctx, name)
		if err != nil || !edit(intent.Intent) {
			return struct{}{}, err
		}
		batch := ledger.NewBatch()
		if err := intent.write(batch, g.now()); err != nil {
			return struct{}{}, err
		}
		return struct{}{}, g.commit(ctx, batch)
	})
	return err
}

// joinableUntil is how long repeats may join an action that is pending now.
func (c *change) joinableUntil() envelope.Timestamp {
	return c.Deadline.Add(c.times().Run + c.gate.times.Idempotency)
}

// updateIntent tells the action's repeats what this transition means for them.
func (c *change) updateIntent(ctx context.Context) error {
	ended := c.State != c.before.State && c.State.Over()
	reissued := c.State == record.Pending && c.Proposal.Digest != c.before.Proposal.Digest
	closed := ended && c.Asked() && !c.State.Consumed()
	doubtful := ended && c.Proposal.Writes && c.State != record.Executed && !c.NotRun()
	if c.intent == nil {
		if !reissued && !closed && !doubtful {
			return nil
		}
		var err error
		if c.intent, err = c.gate.loadIntent(ctx, c.Proposal.Intent); err != nil {
			return err
		}
	}
	if reissued {
		c.intent.Extend(c.id(), c.joinableUntil())
	}
	if closed {
		c.intent.Close(c.id())
	}
	if closed && c.Cause.By == record.ByPerson {
		c.intent.Denial = record.Mark{ID: c.id(), Until: c.now.Add(c.times().Denial)}
	}
	if doubtful {
		c.intent.RaiseDoubt(c.id(), c.now.Add(c.times().Doubt), true)
	}
	return c.intent.write(c.batch, c.now)
}

// doubtAbandoned notes that a write's caller left before the answer, so that
// its retry goes to a person.
func (g *Gate) doubtAbandoned(h *held) {
	if release, _ := g.doubting.claim(h.Proposal.Intent); release != nil {
		defer release()
	}
	err := g.editIntent(g.background.abandoned, h.Proposal.Intent, func(intent *record.Intent) bool {
		intent.RaiseDoubt(h.id(), g.now().Add(g.times.Doubt), false)
		return true
	})
	if err != nil {
		g.log.Error("noting that a caller left before its answer", "id", h.id(), "error", err)
		return
	}
	g.log.Info("a caller left before its answer, so a repeat goes to a person", "id", h.id())
}

// Missed tells the gate that an answer did not reach the agent.
func (g *Gate) Missed(answer *wire.Action) {
	if !answer.State.Consumed() {
		return
	}
	if h, err := g.load(g.background.abandoned, answer.ID); err == nil {
		g.missed(h)
	}
}

func (g *Gate) missed(h *held) {
	if h.State.Consumed() && h.Proposal.Writes {
		g.doubtAbandoned(h)
	}
}

// handOver notes that the agent is being given an action's final answer.
func (g *Gate) handOver(ctx context.Context, h *held) {
	err := g.editIntent(ctx, h.Proposal.Intent, func(intent *record.Intent) bool {
		open, doubt := len(intent.Open), intent.Doubt
		intent.HandOver(h.id())
		return len(intent.Open) != open || intent.Doubt != doubt
	})
	// The answer is still true, and a repeat will be told that it joined.
	if err != nil && ctx.Err() == nil {
		g.log.Warn("noting that a result was handed over", "id", h.id(), "error", err)
	}
}

// history is what the ledger knows of a proposal's forerunners. The batch that
// creates the action is guarded by it, so a proposal may assume that there is
// none and let the ledger object.
type history struct {
	// read is false for a history that is only assumed.
	read       bool
	intent     *heldIntent
	keyVersion ledger.Version
	// flight is another replica's marker on the intent, which may be replaced.
	flight ledger.Version
	// earlier answers the proposal in place of a new action.
	earlier *held
	repeat  wire.Repeat
}

func noHistory(intent string) *history {
	return &history{intent: &heldIntent{Intent: &record.Intent{}, name: intent}}
}

func (g *Gate) readHistory(ctx context.Context, p *proposal) (*history, error) {
	past := &history{read: true}
	if err := g.findByKey(ctx, p, past); err != nil || past.earlier != nil {
		return past, err
	}
	var err error
	if g.shared && p.request.Writes() && !p.looks {
		if past.flight, err = g.awaitTwin(ctx, p.intent); err != nil {
			return nil, err
		}
	}
	if past.intent, err = g.loadIntent(ctx, p.intent); err != nil {
		return nil, err
	}
	if open := past.intent.Joinable(p.TaskID, p.keys); open != nil {
		if past.earlier, err = g.forerunner(ctx, p, open.ID); err != nil {
			return nil, err
		}
		if past.earlier != nil && (!past.earlier.State.Over() || past.earlier.State.Consumed()) {
			past.repeat = wire.Joined
			return past, g.adoptKey(ctx, p, past, open)
		}
		past.earlier = nil
		past.intent.Close(open.ID)
	}
	if past.earlier, err = g.takeOver(ctx, p, past); err != nil || past.earlier != nil {
		past.repeat = wire.Joined
		return past, err
	}
	if denial := past.intent.Denial.ID; denial != "" {
		past.repeat = wire.SameDenial
		past.earlier, err = g.forerunner(ctx, p, denial)
	}
	return past, err
}

// forerunner returns the agent's action with this id, or nil if there is no record of one.
func (g *Gate) forerunner(ctx context.Context, p *proposal, id string) (*held, error) {
	h, err := g.currentOf(ctx, p.actor, id)
	if errors.Is(err, errNoRecord) {
		return nil, nil
	}
	return h, err
}

func (g *Gate) findByKey(ctx context.Context, p *proposal, past *history) error {
	if p.key == "" {
		return nil
	}
	entry, err := g.ledger.Get(ctx, heldKey(p.holder))
	if err != nil || entry.Version == ledger.Absent {
		return err
	}
	past.keyVersion = entry.Version
	h, err := g.forerunner(ctx, p, string(entry.Value))
	switch {
	case err != nil:
		return err
	case h == nil:
		return wire.Refuse(wire.IdempotencyConflict, "Check the target, then use a new Idempotency-Key if the action is still wanted.",
			"this Idempotency-Key was used for action %s, of which there is no record; it may have run", entry.Value)
	case h.NotRun() && h.State != record.Denied, g.keyHasLapsed(h):
		return nil
	case h.Proposal.Intent != p.intent:
		return wire.Refuse(wire.IdempotencyConflict, "Use a new Idempotency-Key for a different action.",
			"this Idempotency-Key belongs to action %s, which has another target or other arguments", h.id()).About(h.Record)
	}
	past.earlier, past.repeat = h, wire.SameKey
	return nil
}

func (g *Gate) keyHasLapsed(h *held) bool {
	ended, _ := h.EndedAt()
	return h.State.Over() && g.now() >= ended.Add(g.times.Idempotency)
}

// adoptKey gives a joined action the key of the first keyed proposal to join it.
func (g *Gate) adoptKey(ctx context.Context, p *proposal, past *history, open *record.OpenAction) error {
	if p.keys == "" || p.keys == open.Key {
		return nil
	}
	open.Key = p.keys
	batch := ledger.NewBatch()
	g.bindKey(batch, p, past, open.ID, g.times.Keep)
	if err := past.intent.write(batch, g.now()); err != nil {
		return err
	}
	return g.commit(ctx, batch)
}

func (g *Gate) bindKey(b *ledger.Batch, p *proposal, past *history, id string, life time.Duration) {
	if p.key != "" {
		b.Require(heldKey(p.holder), past.keyVersion)
		b.Put(heldKey(p.holder), []byte(id), life)
	}
}

const twinOpening = "The same action, proposed at "

func isTwinWarning(warning string) bool { return strings.HasPrefix(warning, twinOpening) }

func twinWarning(doubt record.Mark) string {
	id, _ := ulid.Parse(doubt.ID) // the time is only a help to the reader
	return fmt.Sprintf(twinOpening+"%s as %s, may already have run, and the agent did not get its answer. Check the target first: approving may do it twice.",
		id.Timestamp().UTC().Format(time.DateTime+" MST"), id)
}
