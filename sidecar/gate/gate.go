// Package gate is the lifecycle: it drives an action's record through policy,
// votes, the boundary and the ledger. Every door calls it; nothing else reaches a target.
//   - No record, no action: the attempt is durable before a byte is sent.
//   - An approval is consumed once, and consumed work is never taken over.
//   - An answer states only what a committed transition has made true.
package gate

import (
	"context"
	"crypto/rand"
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
)

// Options are a gate's parts. All are required.
type Options struct {
	Deployment string
	Ledger     ledger.Ledger
	Boundary   *executors.Boundary
	Keys       *envelope.Keyring
	Policy     *policy.Policy
	Directory  approvers.Directory
	// Owners has every agent, with its owner or "".
	Owners map[string]string
	Limits config.Limits
	Times  config.Times
	Now    func() time.Time
	Log    *slog.Logger
}

// A Gate is safe for concurrent use.
type Gate struct {
	deployment string
	ledger     ledger.Ledger
	boundary   *executors.Boundary
	keys       *envelope.Keyring
	directory  approvers.Directory
	owners     map[string]string
	limits     config.Limits
	times      config.Times
	clock      func() time.Time
	log        *slog.Logger

	policy        atomic.Pointer[policy.Policy]
	policyChanged chan struct{}

	// instance names this process in the attempts that it makes.
	instance string
	attempts atomic.Uint64

	// tries has the approved actions that this process is trying to run. It
	// saves connections; the ledger alone makes a run happen at most once.
	tries busy
	// doubting has the intents whose doubt is being written, so that a quick
	// retry cannot overtake it.
	doubting busy

	background background
}

// New returns a gate. Call [Gate.Start] before any other method.
func New(o Options) *Gate {
	g := &Gate{
		deployment: o.Deployment, ledger: o.Ledger, boundary: o.Boundary, keys: o.Keys, directory: o.Directory,
		owners: o.Owners, limits: o.Limits, times: o.Times, clock: o.Now, log: o.Log,
		policyChanged: make(chan struct{}, 1), instance: rand.Text()[:10],
	}
	g.policy.Store(o.Policy)
	g.background.init()
	return g
}

// Start settles the attempts that an earlier process left open, then keeps
// deadlines and runs approved actions until [Gate.Drain].
func (g *Gate) Start(ctx context.Context) error {
	// Before any proposal, so that the twin of an interrupted write goes to a person.
	if err := g.settleInterrupted(ctx); err != nil {
		return err
	}
	g.background.spawn(g.sweep)
	g.background.spawn(g.followPolicy)
	return nil
}

// Drain answers every waiting caller at once and starts no more work of its
// own. It returns when that work has ended, or when ctx does.
func (g *Gate) Drain(ctx context.Context) error { return g.background.drain(ctx) }

// PolicyID names the policy in force.
func (g *Gate) PolicyID() string { return g.policy.Load().ID() }

// SetPolicy puts a policy in force. Pending actions are reissued under it, and
// approved ones become stale.
func (g *Gate) SetPolicy(p *policy.Policy) {
	if old := g.policy.Swap(p); old.ID() != p.ID() {
		select {
		case g.policyChanged <- struct{}{}:
		default:
		}
	}
}

// Ready returns why the gate cannot take actions now, or nil.
func (g *Gate) Ready(ctx context.Context) error {
	if g.background.draining.Err() != nil {
		return errDraining
	}
	_, err := g.ledger.Get(ctx, recordKey(""))
	return err
}

func (g *Gate) now() envelope.Timestamp { return envelope.At(g.clock()) }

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
