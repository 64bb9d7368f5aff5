package gate

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/sidecar/ledger"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// A Desk is where people meet the gates of one or more deployments. It
// implements [approvers.Desk].
type Desk struct {
	own *Gate
	// common is the part of the ledger that belongs to no deployment.
	common ledger.Ledger
	// open is nil on a desk that serves only its own deployment.
	open func(deployment string, previous *Gate) *Gate

	mu    sync.RWMutex
	gates map[string]*Gate
}

// NewDesk returns a desk that is ready once [Desk.Open] has been called. The
// two steps let a messenger be given the desk, and the gate that messenger.
func NewDesk(common ledger.Ledger) *Desk { return &Desk{common: common} }

// Open makes the instance's own gate.
func (d *Desk) Open(o Options) *Gate {
	d.own = New(o)
	d.gates = map[string]*Gate{o.Deployment: d.own}
	return d.own
}

func (d *Desk) all() []*Gate {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return slices.Collect(maps.Values(d.gates))
}

// gateOf finds the deployment that holds an action.
func (d *Desk) gateOf(ctx context.Context, id string) (*Gate, error) {
	gates := d.all()
	if len(gates) == 1 && d.open == nil {
		return d.own, nil
	}
	g, err := holderOf(ctx, gates, id)
	if !errors.Is(err, errNoRecord) {
		return g, err
	}
	// Another instance may have posted the card of a deployment that this one is yet to hear of.
	if err := d.discover(ctx); err != nil {
		return nil, err
	}
	return holderOf(ctx, d.all(), id)
}

func holderOf(ctx context.Context, gates []*Gate, id string) (*Gate, error) {
	entries, errs := make([]ledger.Entry, len(gates)), make([]error, len(gates))
	var all sync.WaitGroup
	for i, g := range gates {
		all.Go(func() { entries[i], errs[i] = g.ledger.Get(ctx, recordKey(id)) })
	}
	all.Wait()
	if i := slices.IndexFunc(entries, func(e ledger.Entry) bool { return e.Version != ledger.Absent }); i >= 0 {
		return gates[i], nil
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return nil, errNoRecord
}

// Review is [Gate.Review] in whichever deployment holds the action.
func (d *Desk) Review(ctx context.Context, person, id string) (*wire.Review, error) {
	g, err := d.gateOf(ctx, id)
	if err != nil {
		return nil, err
	}
	return g.Review(ctx, person, id)
}

// Cast is [Gate.Vote] in whichever deployment holds the action.
func (d *Desk) Cast(ctx context.Context, voter approvers.Voter, id string, ballot *wire.Ballot) (*wire.Review, error) {
	g, err := d.gateOf(ctx, id)
	if err != nil {
		return nil, err
	}
	// A ballot can be slow to arrive.
	if err := d.own.recognises(voter.Person); err != nil {
		return nil, err
	}
	return g.latest.Load().Vote(ctx, voter, id, ballot)
}

// List merges [Gate.List] over the deployments.
func (d *Desk) List(ctx context.Context, person string, q Query) (*wire.Listing, error) {
	if err := d.discover(ctx); err != nil {
		return nil, err
	}
	merged := &wire.Listing{Person: person}
	for _, g := range d.all() {
		listing, err := g.List(ctx, person, q)
		if err != nil {
			return nil, err
		}
		merged.Actions, merged.Before = append(merged.Actions, listing.Actions...), max(merged.Before, listing.Before)
	}
	// A deployment with more to give may have some that sort above another's oldest.
	merged.Actions = slices.DeleteFunc(merged.Actions, func(a wire.Listed) bool { return a.ID < merged.Before })
	slices.SortFunc(merged.Actions, func(a, b wire.Listed) int { return strings.Compare(b.ID, a.ID) })
	if len(merged.Actions) > q.Limit {
		merged.Actions, merged.Before = merged.Actions[:q.Limit], merged.Actions[q.Limit-1].ID
	}
	return merged, nil
}

// Card implements [approvers.Desk].
func (d *Desk) Card(ctx context.Context, id string) (*approvers.Card, error) {
	g, err := d.gateOf(ctx, id)
	if err != nil {
		return nil, err
	}
	h, err := g.current(ctx, id)
	if err != nil {
		return nil, err
	}
	// Nothing signs an automatic action, and no card was ever posted for one.
	if !h.Asked() {
		return nil, errNoRecord
	}
	return g.card(ctx, h)
}

// Vote implements [approvers.Desk].
func (d *Desk) Vote(ctx context.Context, voter approvers.Voter, id string, ballot approvers.Ballot) (*approvers.Card, error) {
	review, err := d.Cast(ctx, voter, id, &ballot)
	if problem, refused := errors.AsType[*wire.Problem](err); refused {
		return nil, &approvers.Refusal{Why: problem.Detail, Next: problem.Next}
	}
	if err != nil {
		return nil, err
	}
	return review.Card, nil
}

// Once implements [approvers.Desk].
func (d *Desk) Once(ctx context.Context, key string, life time.Duration) (bool, error) {
	batch := ledger.NewBatch()
	batch.Require(onceKey(key), ledger.Absent)
	batch.Put(onceKey(key), []byte(d.own.instance), life)
	err := d.own.commitTo(ctx, d.common, batch)
	if errors.Is(err, ledger.ErrConflict) {
		return false, nil
	}
	return err == nil, err
}
