// Package executors is the only way to a target or to its credential.
//   - What is sent is what was digested: the action is rebuilt from the values
//     that will go out, and must match an authentic envelope.
//   - No credential is read and no connection made before it matches.
//   - A failure before consumption spends nothing. After it, the request is
//     sent at most once: no retry, no redirect.
//   - No credential leaves, in a result or in an error.
package executors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors/internal/mcpexec"
	"github.com/countersign-dev/countersign/executors/internal/protocol"
	"github.com/countersign-dev/countersign/executors/internal/secret"
)

// Options are one snapshot of config.
type Options struct {
	// Deployment is the first part of the acting surface.
	Deployment string
	Targets    map[string]TargetConfig
	Limits     Limits
	// Vault is nil if no target refers to it.
	Vault *VaultConfig
	// Log gets what fails in the background; nil means nowhere.
	Log *slog.Logger
	// Keys authenticates envelopes.
	Keys *envelope.Keyring
	// Now is the clock for expiry and send deadlines; nil means [time.Now].
	Now func() time.Time
}

// A Boundary stands before every executor. It is safe for concurrent use.
type Boundary struct {
	targets map[string]*target
	secrets *secret.Store
	keys    *envelope.Keyring
	now     func() time.Time
	log     *slog.Logger

	// servers are the targets that speak MCP.
	servers      map[string]*mcpexec.Target
	toolWatchers watchers
}

// New reads each target's CA, but no target's credential, and waits for no network.
func New(o Options) (*Boundary, error) {
	if o.Deployment == "" || o.Keys == nil {
		return nil, errors.New("a boundary needs a deployment name and a keyring")
	}
	secrets, err := secret.NewStore(o.Vault, cmp.Or(o.Log, silent))
	if err != nil {
		return nil, fmt.Errorf("vault: %w", err)
	}
	b := &Boundary{targets: make(map[string]*target, len(o.Targets)), secrets: secrets, keys: o.Keys, now: o.Now}
	b.log, b.servers = cmp.Or(o.Log, silent), map[string]*mcpexec.Target{}
	if b.now == nil {
		b.now = time.Now
	}
	for _, name := range slices.Sorted(maps.Keys(o.Targets)) {
		t, err := newTarget(o.Deployment, name, o.Targets[name], o.Limits, secrets)
		if err == nil {
			err = t.bindVault(secrets.Vault())
		}
		if err != nil {
			b.Close()
			return nil, fmt.Errorf("target %q: %w", name, err)
		}
		b.targets[name] = t
		if server, ok := t.executor.(*mcpexec.Target); ok {
			b.servers[name] = server
		}
	}
	return b, nil
}

// Close drops idle connections and keeps no more, and waits briefly for leases
// that are being revoked. Actions in progress finish, except in an MCP server,
// whose session ends.
func (b *Boundary) Close() {
	var closing sync.WaitGroup
	for _, t := range b.targets {
		closing.Go(t.executor.Close)
	}
	closing.Wait()
	b.secrets.Close()
}

// Local reports whether only this machine can reach a target.
func (b *Boundary) Local(target string) bool {
	t, known := b.targets[target]
	return known && t.executor.Local()
}

// Resolve sets the action's surface, operation and target to what its target's
// name means today, and leaves its tool to [Boundary.ToolChanged]. It
// reports whether the name means anything.
func (b *Boundary) Resolve(a *envelope.Action) bool {
	t, known := b.targets[a.Target.Name]
	if known {
		tool := a.Target.Tool
		a.ActingSurface, a.Operation, a.Target = t.surface, t.operation, t.identity
		a.Target.Tool = tool
	}
	return known
}

// A Presentation asks for one request to be sent under one envelope.
type Presentation struct {
	Envelope envelope.Permit
	// Action gives task, actor, approval, pinned state, expiry and nonce. Its
	// other fields serve only to name what changed.
	Action *envelope.Action
	// PolicyID is today's.
	PolicyID string
	Request  *Request
}

// Consume spends the envelope, durably and for at most one caller. It is called
// at most once, after the digest matched and the connection is up, and returns
// the last moment at which sending may start.
type Consume func(ctx context.Context, c *envelope.Claims) (sendBy time.Time, err error)

// Execute verifies, connects, consumes and sends once. Its error is a
// [*RefusedError], [ErrNotSent], [ErrUnknown], or that of consume as it is.
//
// ctx bounds only what comes before consumption, so that a caller who leaves
// cannot turn a result into an unknown outcome.
func (b *Boundary) Execute(ctx context.Context, p Presentation, consume Consume) (*Result, error) {
	request, claims, err := b.verify(p)
	if err != nil {
		return nil, err
	}
	lastGood := claims.ExpiresAt().Add(-time.Nanosecond)
	// A target may close an idle connection just as we write, which would cost
	// people their approval.
	link, err := request.prepared.Connect(ctx, protocol.Approved{Fresh: p.Action.Approval != nil, Digest: claims.Digest, Tool: p.Action.Target.Tool})
	if errors.Is(err, mcpexec.ErrChanged) {
		return nil, &RefusedError{Fields: []string{"target"}, Err: fmt.Errorf("%w: %w", envelope.Mismatch, err)}
	}
	if err != nil {
		return nil, err
	}
	sendBy, err := consume(ctx, claims)
	if err != nil {
		link.Release()
		return nil, err
	}
	if lastGood.Before(sendBy) {
		sendBy = lastGood
	}
	stream, err := link.Send(protocol.Permit{SendBy: sendBy, Now: b.now, Timeout: min(request.Timeout(), p.Request.Timeout())})
	if err != nil {
		return nil, err
	}
	return &Result{stream}, nil
}

// verify returns the request under today's config, if the envelope covers it.
func (b *Boundary) verify(p Presentation) (*Request, *envelope.Claims, error) {
	request := p.Request
	if name := request.target.identity.Name; b.targets[name] != request.target {
		var err error
		if request, err = b.Restore(name, request.prepared.Arguments(), request.prepared.Payload()); err != nil {
			return nil, nil, &RefusedError{Fields: []string{"target"}, Err: fmt.Errorf("%w: %w", envelope.Mismatch, err)}
		}
	}
	rebuilt := *p.Action
	rebuilt.PolicyID = p.PolicyID
	request.lend(&rebuilt)
	claims, err := b.keys.Open(p.Envelope, &rebuilt, b.now())
	if err != nil {
		return nil, nil, &RefusedError{Fields: p.Action.Differences(&rebuilt), Err: err}
	}
	return request, claims, nil
}

// A Result is a target's answer, scrubbed as it is read. It holds a connection
// until it is captured or closed.
type Result struct{ stream protocol.Result }

// Captured is the stored copy of a result: a Summary such as "HTTP 200", the
// JSON that the agent gets, and in Body the length and hash of the bytes kept.
type Captured = protocol.Captured

// Capture reads at most limit bytes of scrubbed body and closes the result.
func (r *Result) Capture(limit int) Captured { return r.stream.Capture(limit) }

// Close abandons what is unread. It may be called during a read, to end it.
func (r *Result) Close() error { return r.stream.Close() }
