package gate

import (
	"context"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"time"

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
	// incarnation is the ledger's, from just after the record was read. It is "" if the action is over.
	incarnation string
	// ours is set on a waiting action that this replica could run.
	ours bool
	// action is the record's document. It is nil only if that is damaged.
	action *envelope.Action
	// result is set on the record that the run itself returns.
	result jsontext.Value
	// ownPlan is the read-back that this process signed for the attempt, which needs no proof.
	ownPlan record.Planned
}

func (h *held) id() string { return h.Proposal.ID }

var errNoRecord = approvers.ErrNoRecord

// load reads a record as it is stored. Most callers want [Gate.current].
func (g *Gate) load(ctx context.Context, id string) (*held, error) {
	if _, err := ulid.ParseStrict(id); err != nil {
		return nil, errNoRecord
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
	h := &held{Record: r, version: entry.Version}
	if !r.State.Over() {
		if h.incarnation, err = g.readIncarnation(ctx); err != nil {
			return nil, err
		}
	}
	if action, err := envelope.ParseAction(r.Action); err == nil {
		h.action = action
	}
	return h, nil
}

// commitPatience is the time after which a batch is not repeated, so that callers hear of an outage soon.
const commitPatience = 2500 * time.Millisecond

// commitPauses are the waits before each repeat of a batch whose reply was lost.
var commitPauses = [...]time.Duration{0, 50 * time.Millisecond, 200 * time.Millisecond}

// commit outlives its caller: giving up halfway would leave the result unknown.
func (g *Gate) commit(ctx context.Context, b *ledger.Batch) error {
	return g.commitTo(ctx, g.ledger, b)
}

func (g *Gate) commitTo(ctx context.Context, l ledger.Ledger, b *ledger.Batch) error {
	ctx, started := context.WithoutCancel(ctx), time.Now()
	err := l.Commit(ctx, b)
	for _, wait := range commitPauses {
		if !errors.Is(err, ledger.ErrUnavailable) || time.Since(started) > commitPatience || !pause(g.background.abandoned, wait) {
			break
		}
		err = l.Commit(ctx, b)
	}
	g.telemetry.Committed(ctx, started, !errors.Is(err, ledger.ErrUnavailable))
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
