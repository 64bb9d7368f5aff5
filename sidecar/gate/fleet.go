package gate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/countersign-dev/countersign/sidecar/config"
	"github.com/countersign-dev/countersign/sidecar/ledger"
)

const registerEvery = 2 * time.Second

// Register keeps the instance's deployment listed on a shared ledger until the
// drain, so that the instances which serve cards find it.
func (d *Desk) Register() {
	g := d.own
	g.background.keep(func(ctx context.Context) {
		for first := true; first || pause(ctx, registerEvery); first = false {
			batch := ledger.NewBatch()
			batch.Put(deploymentKey(g.deployment), []byte(g.instance), g.times.Keep+g.times.Decide)
			batch.Insert(deploymentsIndex, g.deployment)
			if first {
				batch.Announce(deploymentsIndex)
			}
			_ = d.common.Commit(ctx, batch) // the sweep reports a ledger that is away
		}
	})
}

// ServeAll takes on every deployment that is or becomes listed, until the drain,
// beginning with those of the desk that it replaces, if any. open returns a started
// gate, without a boundary, for one of them and its [Options.Previous]. Call it
// after the desk's own gate has started, and before the desk takes requests.
func (d *Desk) ServeAll(replaced *Desk, open func(deployment string, previous *Gate) *Gate) {
	d.open = open
	for _, g := range replaced.others() {
		d.gates[g.deployment] = open(g.deployment, g)
	}
	d.own.background.keep(func(ctx context.Context) {
		listed, stop := d.common.Watch(deploymentsIndex)
		defer stop()
		for first := true; first || pauseUnless(ctx, time.Second, listed); first = false {
			if d.discover(ctx) != nil {
				pause(ctx, time.Second)
			}
		}
	})
}

// StopServingOthers is for a desk whose successor serves only its own deployment.
func (d *Desk) StopServingOthers() {
	for _, g := range d.others() {
		g.Close()
	}
}

func (d *Desk) others() []*Gate {
	if d == nil {
		return nil
	}
	return slices.DeleteFunc(d.all(), func(g *Gate) bool { return g == d.own })
}

// discover takes on the deployments that are listed now, if the desk serves all.
func (d *Desk) discover(ctx context.Context) error {
	if d.open == nil {
		return nil
	}
	return walk(ctx, d.common, deploymentsIndex, "", d.own.log, func(name string) error { return d.adopt(ctx, name) })
}

func (d *Desk) adopt(ctx context.Context, name string) error {
	d.mu.RLock()
	_, served := d.gates[name]
	d.mu.RUnlock()
	if served || !config.ValidName(name) {
		return nil
	}
	entry, err := d.common.Get(ctx, deploymentKey(name))
	if err != nil {
		return err
	}
	if entry.Version == ledger.Absent {
		batch := ledger.NewBatch()
		batch.Require(deploymentKey(name), ledger.Absent)
		batch.Remove(deploymentsIndex, name)
		return d.common.Commit(ctx, batch)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.own.background.draining.Err() != nil {
		return fmt.Errorf("%w: %w", ledger.ErrUnavailable, errDraining)
	}
	if d.gates[name] != nil || d.own.background.term.Err() != nil {
		return nil
	}
	d.gates[name] = d.open(name, nil)
	d.own.log.Info("serving the approvals of another deployment", "deployment", name)
	return nil
}

// Drain is [Gate.Drain] for every gate.
func (d *Desk) Drain(ctx context.Context) error {
	// Its own first, after which no other is added.
	err := d.own.Drain(ctx)
	for _, g := range d.all() {
		err = errors.Join(err, g.Drain(ctx))
	}
	return err
}

// Close is [Gate.Close] for every gate.
func (d *Desk) Close() {
	for _, g := range d.all() {
		g.Close()
	}
}
