package gate

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors"
	"github.com/countersign-dev/countersign/internal/suggest"
	"github.com/countersign-dev/countersign/sidecar/config"
	"github.com/countersign-dev/countersign/sidecar/ledger"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// Every consumption is guarded by the version of the pauses that its replica
// last read. So once a pause is committed nothing that it covers starts, on any
// replica, and the usual case needs no read.
const (
	pausesKey  = "pauses"
	pausesLife = 365 * 24 * time.Hour
	mostPauses = 1000
)

type pauses struct {
	Format int `json:"v"`
	// Changed only grows, so that a replica can tell that the ledger has lost a pause.
	Changed envelope.Timestamp `json:"changed"`
	List    []wire.Pause       `json:"pauses"`

	version ledger.Version
}

// stopping returns why an agent may not act on a target, or nil.
func (p *pauses) stopping(agent, target string) error {
	for _, pause := range p.List {
		if pause.Covers(agent, target) {
			why := fmt.Sprintf("%s has paused %s", pause.By, pause.Scope())
			if pause.Reason != "" {
				why += ": " + pause.Reason
			}
			return stopped{why}
		}
	}
	return nil
}

// stopped is a failure before consumption, which spends nothing.
type stopped struct{ why string }

func (s stopped) Error() string      { return s.why }
func (stopped) Is(target error) bool { return target == executors.ErrNotSent }

func refusePaused(why error) error {
	return wire.Refuse(wire.Paused, "Stop, tell your user, and do not try another way.", "%v, so no action was created", why)
}

func (p *pauses) write(b *ledger.Batch, over ledger.Version) error {
	stored, err := json.Marshal(p)
	b.Require(pausesKey, over)
	b.Put(pausesKey, stored, pausesLife)
	p.version = b.Version()
	return err
}

// readPauses asks the ledger. If that has gone back in time, it puts back what this replica knows.
func (g *Gate) readPauses(ctx context.Context) (*pauses, error) {
	return persist(ctx, func() (*pauses, error) {
		known := g.pauses.Load()
		entry, err := g.ledger.Get(ctx, pausesKey)
		if err != nil || entry.Version == known.version {
			return known, err
		}
		read := &pauses{Format: record.Format, version: entry.Version}
		if entry.Value != nil && (json.Unmarshal(entry.Value, read) != nil || read.Format != record.Format) {
			read = &pauses{record.Format, known.Changed, []wire.Pause{{By: "the sidecar", Reason: "the stored pauses cannot be read"}}, entry.Version}
		}
		if read.Changed < known.Changed {
			batch := ledger.NewBatch()
			read = new(*known)
			if err := errors.Join(read.write(batch, entry.Version), g.commit(ctx, batch)); err != nil {
				return nil, err
			}
		}
		if !g.pauses.CompareAndSwap(known, read) {
			return nil, errOvertaken
		}
		return read, nil
	})
}

// followPauses lets every replica remember a pause that the ledger may lose.
func (g *Gate) followPauses(ctx context.Context) {
	changed, stop := g.ledger.Watch(pausesKey)
	defer stop()
	for first := true; first || pauseUnless(ctx, time.Minute, changed); first = false {
		_, _ = g.readPauses(ctx) // the sweep reports a ledger that is away
	}
}

// setPause starts or ends a pause, and reports whether that changed anything.
func (g *Gate) setPause(ctx context.Context, p wire.Pause, on bool) (bool, error) {
	p.Deployment = g.deployment
	return persist(ctx, func() (bool, error) {
		before, err := g.readPauses(ctx)
		if err != nil {
			return false, err
		}
		p.At = g.now()
		after := &pauses{Format: record.Format, Changed: max(p.At, before.Changed+1)}
		after.List = slices.DeleteFunc(slices.Clone(before.List), func(other wire.Pause) bool { return other.Agent == p.Agent && other.Target == p.Target })
		event := record.Event{Kind: "resume", At: p.At, By: p.By, Detail: p.Scope()}
		switch was := len(after.List) < len(before.List); {
		case was == on:
			return false, nil
		case on && len(after.List) >= mostPauses && p.Scope() != (wire.Pause{}).Scope():
			return false, wire.Invalid("there are %d pauses already; pause everything instead", mostPauses)
		case on:
			after.List, event.Kind = append(after.List, p), "pause"
		}
		batch := ledger.NewBatch()
		batch.Announce(pausesKey)
		if event.Data, err = json.Marshal(&p); err != nil {
			return false, err
		}
		if err := errors.Join(after.write(batch, before.version), event.AppendTo(batch)); err != nil {
			return false, err
		}
		if err := g.commit(ctx, batch); err != nil {
			return false, err
		}
		g.pauses.CompareAndSwap(before, after)
		g.log.Warn(event.Kind, "scope", p.Scope(), "by", p.By, "reason", p.Reason)
		return true, nil
	})
}

// Pauses returns the pauses of every deployment that the desk serves.
func (d *Desk) Pauses(ctx context.Context, _ string) ([]wire.Pause, error) {
	var all []wire.Pause
	for _, g := range d.all() {
		read, err := g.readPauses(ctx)
		if err != nil {
			return nil, err
		}
		all = append(all, read.List...)
	}
	slices.SortStableFunc(all, func(a, b wire.Pause) int { return strings.Compare(a.Deployment, b.Deployment) })
	return all, nil
}

// Pause is the emergency stop. When it returns, nothing that p covers can start, approved or not.
func (d *Desk) Pause(ctx context.Context, person string, p wire.Pause) error {
	_, err := d.setPause(ctx, person, p, true)
	return err
}

// Resume ends the pause that has exactly p's agent and target.
func (d *Desk) Resume(ctx context.Context, person string, p wire.Pause) error {
	changed, err := d.setPause(ctx, person, p, false)
	if err == nil && !changed {
		return wire.Refuse(wire.NotFound, "List the pauses, and resume one exactly as it was paused.", "there is no pause of %s", p.Scope())
	}
	return err
}

func (d *Desk) setPause(ctx context.Context, person string, p wire.Pause, on bool) (changed bool, err error) {
	if err := d.own.mayOperate(person, "pause or resume"); err != nil {
		return false, err
	}
	if err := checkText("reason", p.Reason, longestNote); err != nil {
		return false, err
	}
	if err := d.discover(ctx); err != nil {
		return false, err
	}
	gates := slices.DeleteFunc(d.all(), func(g *Gate) bool { return p.Deployment != "" && g.deployment != p.Deployment })
	if len(gates) == 0 {
		return false, wire.Invalid("this instance serves no deployment %.64q", p.Deployment)
	}
	if on {
		if err := checkScope(gates, p); err != nil {
			return false, err
		}
	}
	p.By = person
	for _, g := range gates {
		// One deployment that cannot be reached must not leave the others running.
		did, failure := g.setPause(ctx, p, on)
		changed, err = changed || did, errors.Join(err, failure)
	}
	return changed, err
}

// checkScope refuses a misspelt name, which would look like a stop and stop nothing.
// Only a deployment's own replicas know its names.
func checkScope(gates []*Gate, p wire.Pause) error {
	var agents, targets []string
	known := len(gates) == 1 && gates[0].runs()
	if known {
		agents = slices.Collect(maps.Keys(gates[0].owners))
		for _, offer := range gates[0].boundary.Offers() {
			targets = append(targets, offer.Target.Name)
		}
	}
	check := func(kind, name string, names []string) error {
		switch {
		case name == "":
		case len(name) > longestName || !config.ValidName(name):
			return wire.Invalid("%.64q cannot be the name of any %s", name, kind)
		case known && !slices.Contains(names, name):
			return wire.Invalid("there is no %s %q, so nothing was paused; %s", kind, name, suggest.Hint(name, names))
		}
		return nil
	}
	return errors.Join(check("agent", p.Agent, agents), check("target", p.Target, targets))
}
