// Package gate is the lifecycle: it drives an action's record through policy,
// votes, the boundary and the ledger. Every door calls it; nothing else reaches a target.
//   - No record, no action: the attempt is durable before a byte is sent.
//   - An approval is consumed once, and consumed work is never taken over.
//   - An answer states only what a committed transition has made true.
package gate

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors"
	"github.com/countersign-dev/countersign/policy"
	"github.com/countersign-dev/countersign/sidecar/config"
	"github.com/countersign-dev/countersign/sidecar/ledger"
	"github.com/countersign-dev/countersign/sidecar/telemetry"
)

// Options are a gate's parts.
type Options struct {
	Deployment string
	Ledger     ledger.Ledger
	Keys       *envelope.Keyring
	// Issuer is the name in this instance's envelopes.
	Issuer string
	// Directory is empty on an instance that leaves approvals to others.
	Directory approvers.Directory
	// Messenger is nil on an instance that delivers no cards.
	Messenger approvers.Messenger
	Limits    config.Limits
	Times     config.Times
	Now       func() time.Time
	Log       *slog.Logger
	// Telemetry may be nil.
	Telemetry *telemetry.Reporter

	// Shared is set if other processes use the ledger too.
	Shared bool
	// Backlog, if not 0, is the length of the audit log at which no new action is taken.
	Backlog int64

	// Runner is nil for a gate that only takes votes and keeps deadlines.
	Runner *Runner

	// Previous, if not nil, is the gate that this one succeeds after a change of config.
	Previous *Gate
	// Credentials has a text for each agent and person that changes with their token.
	Credentials map[string]string
}

// A Runner is what a gate needs to decide and run actions.
type Runner struct {
	Boundary *executors.Boundary
	Policy   *policy.Policy
	// Owners has every agent, with its owner or "".
	Owners map[string]string
	// Config differs between replicas that would seal or judge an action differently.
	Config string
	// Replica names this machine across restarts. LocalTargets can be reached from it alone.
	Replica      string
	LocalTargets map[string]bool
}

// A Gate is safe for concurrent use.
type Gate struct {
	deployment, issuer string
	ledger             ledger.Ledger
	keys               *envelope.Keyring
	directory          approvers.Directory
	messenger          approvers.Messenger
	limits             config.Limits
	times              config.Times
	clock              func() time.Time
	log                *slog.Logger
	telemetry          *telemetry.Reporter
	shared             bool
	backlog            int64
	credentials        map[string]string

	// These are zero without a [Runner].
	boundary        *executors.Boundary
	owners          map[string]string
	config, replica string
	localTargets    map[string]bool

	// reviewDue asks for a pass over the waiting actions.
	reviewDue chan struct{}
	// firstPolicy comes into force at the start.
	firstPolicy *policy.Policy

	*lineage
	background background
}

// New returns a gate. Call [Gate.Start] before any other method.
func New(o Options) *Gate {
	g := &Gate{
		deployment: o.Deployment, issuer: o.Issuer, ledger: o.Ledger, keys: o.Keys, directory: o.Directory, messenger: o.Messenger,
		limits: o.Limits, times: o.Times, clock: o.Now, log: o.Log, shared: o.Shared, backlog: o.Backlog, credentials: o.Credentials,
		telemetry: o.Telemetry, reviewDue: make(chan struct{}, 1),
	}
	if r := o.Runner; r != nil {
		g.boundary, g.owners, g.config, g.replica, g.localTargets = r.Boundary, r.Owners, r.Config, r.Replica, r.LocalTargets
		g.firstPolicy = r.Policy
		g.boundary.OnToolsChanged(g.reviewWaiting)
	}
	if o.Previous != nil {
		g.lineage = o.Previous.lineage
	} else {
		g.lineage = newLineage(g, g.firstPolicy)
	}
	g.background.init(&g.work)
	return g
}

func (g *Gate) runs() bool { return g.boundary != nil }

// Start settles the attempts that an earlier process left open, or takes over
// from the previous gate. It then keeps deadlines, delivers cards and runs
// approved actions until [Gate.Drain], or until a successor starts. It succeeds
// while a shared ledger is away, and always for a successor.
func (g *Gate) Start(ctx context.Context) error {
	if previous := g.latest.Swap(g); previous != g {
		g.policy.Store(g.firstPolicy)
		previous.background.endTerm()
	} else if !g.shared {
		// Before any proposal, so that the twin of an interrupted write goes to a person.
		if err := g.settleRunning(ctx); err != nil {
			return err
		}
	}
	if g.shared && g.runs() {
		if g.beat(ctx) != nil {
			g.loseSight()
		}
		go g.heartbeat(g.background.term)
	}
	g.background.keep(g.sweep)
	g.background.keep(g.keepReviewing)
	g.background.keep(g.followPauses)
	if g.messenger != nil {
		g.background.keep(g.deliverCards)
	}
	return nil
}

// Drain answers every waiting caller at once and starts no more work of its
// own. It returns when that work has ended, or when ctx does.
func (g *Gate) Drain(ctx context.Context) error { return g.background.drain(ctx) }

// Close abandons what is left after the drain, and tells other replicas that this one has gone.
func (g *Gate) Close() {
	g.background.abandon()
	if g.shared && g.runs() {
		batch := ledger.NewBatch()
		batch.Delete(replicaKey(g.instance))
		_ = g.ledger.Commit(context.Background(), batch) // otherwise the heartbeat runs out
	}
}

// PolicyID names the policy in force, or is "" on a gate that runs nothing.
func (g *Gate) PolicyID() string {
	if p := g.policy.Load(); p != nil {
		return p.ID()
	}
	return ""
}

// SetPolicy puts a policy in force. Once no replica holds the old one, its
// pending actions are reissued and its approved ones become stale.
func (g *Gate) SetPolicy(p *policy.Policy) {
	if old := g.policy.Swap(p); old.ID() != p.ID() {
		g.reviewWaiting()
	}
}

// Ready returns why the gate cannot take actions now, or nil.
func (g *Gate) Ready(ctx context.Context) error {
	if g.background.draining.Err() != nil {
		return errDraining
	}
	probe := ledger.NewBatch()
	probe.RequireLogBelow(g.backlog)
	return g.ledger.Commit(ctx, probe)
}

// readIncarnation asks the ledger, and has every waiting action looked at if it was replaced.
func (g *Gate) readIncarnation(ctx context.Context) (string, error) {
	incarnation, err := g.ledger.Incarnation(ctx)
	if err != nil {
		return "", err
	}
	if old := g.incarnation.Swap(&incarnation); old != nil && *old != incarnation {
		g.log.Warn("the ledger was restarted, restored or replaced; waiting actions may have run, and are marked so")
		if g.shared {
			g.loseSight()
		}
		g.latest.Load().reviewWaiting()
	}
	return incarnation, nil
}

func (g *Gate) now() envelope.Timestamp { return envelope.At(g.clock()) }

// A hush keeps one fault from being logged for everything that it touches.
type hush struct{ last atomic.Int64 }

// level returns loud at most once in five seconds, and otherwise the debug level.
func (h *hush) level(now envelope.Timestamp, loud slog.Level) slog.Level {
	const quiet = 5 * time.Second
	if last := h.last.Load(); now >= envelope.Timestamp(last).Add(quiet) && h.last.CompareAndSwap(last, int64(now)) {
		return loud
	}
	return slog.LevelDebug
}

// busy is a set of names that something is being done for.
type busy struct{ done sync.Map }

// claim marks name as busy until release is called. If it is busy already,
// release is nil and done closes when it is free.
func (b *busy) claim(name string) (release func(), done <-chan struct{}) {
	ours := make(chan struct{})
	if theirs, taken := b.done.LoadOrStore(name, ours); taken {
		return nil, theirs.(chan struct{})
	}
	return func() { b.done.Delete(name); close(ours) }, ours
}

// wait returns when name is free.
func (b *busy) wait(name string) {
	if done, taken := b.done.Load(name); taken {
		<-done.(chan struct{})
	}
}
