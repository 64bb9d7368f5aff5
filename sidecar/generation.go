package sidecar

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors"
	"github.com/countersign-dev/countersign/sidecar/audit"
	"github.com/countersign-dev/countersign/sidecar/config"
	"github.com/countersign-dev/countersign/sidecar/gate"
	"github.com/countersign-dev/countersign/sidecar/ledger"
)

// A generation is all that one config makes. It takes over from the one before
// whatever has not changed, and does nothing until it is started.
type generation struct {
	config  *config.Config
	options gate.Options
	desk    *gate.Desk
	gate    *gate.Gate
	doors   *doors
	notary  *audit.Notary
	// policy and boundary are nil on an instance that runs nothing, and slack on one without Slack.
	policy   *livePolicy
	boundary *sharedBoundary
	slack    *slackApp
}

// A sharedBoundary is closed with the last generation that has it.
type sharedBoundary struct {
	*executors.Boundary
	generations atomic.Int32
}

// build makes the generation that follows previous, which is empty at start.
func (s *Sidecar) build(c *config.Config, previous *generation, changes config.Changes, policy *livePolicy) (_ *generation, err error) {
	g := &generation{config: c, policy: policy, notary: previous.notary}
	if g.notary == nil || changes.Touch("trusted_keys") {
		if g.notary, err = newNotary(c, s.key); err != nil {
			return nil, err
		}
	}
	keys := previous.options.Keys
	if keys == nil || changes.Touch("trusted_keys") || leavesApprovingToOthers(c) != leavesApprovingToOthers(previous.config) {
		keys = keyring(c, s.key)
	}
	g.options = gate.Options{
		Deployment: c.Name, Issuer: c.Name, Ledger: s.ledgerOf(c.Name), Keys: keys, Directory: directory(c),
		Limits: c.Limits, Times: c.Times, Now: time.Now, Log: s.log, Shared: c.Redis != nil, Backlog: int64(c.Audit.Backlog),
		Credentials: credentials(c), Previous: previous.gate, Telemetry: s.telemetry,
	}
	defer func() {
		if err != nil {
			g.close()
		}
	}()
	if policy != nil {
		if g.boundary, err = s.boundaryFor(c, keys, previous, changes); err != nil {
			return nil, err
		}
		g.boundary.generations.Add(1)
		if g.options.Runner, err = g.runner(); err != nil {
			return nil, err
		}
	}
	parts := doorParts{
		config: c, directory: g.options.Directory, keys: keys, key: s.key,
		notary: g.notary, policyError: s.policyError, configError: s.configError, log: s.log, previous: previous.doors,
	}
	if g.slack = s.slackFor(c, previous); g.slack != nil {
		g.options.Messenger, parts.slack = g.slack, g.slack.App
	}
	g.desk = gate.NewDesk(s.ledgerOf(ledger.Common))
	g.gate = g.desk.Open(g.options)
	if parts.gate, parts.desk = g.gate, g.desk; policy != nil {
		parts.boundary = g.boundary.Boundary
	}
	g.doors, err = parts.open()
	return g, err
}

// boundaryFor keeps connections, MCP servers and the Vault login if it can.
func (s *Sidecar) boundaryFor(c *config.Config, keys *envelope.Keyring, previous *generation, changes config.Changes) (*sharedBoundary, error) {
	limits := func(c *config.Config) executors.Limits {
		return executors.Limits{Payload: c.Limits.Payload, JSONDepth: c.Limits.JSONDepth, Result: c.Limits.Result}
	}
	if keys == previous.options.Keys && !changes.Touch("targets", "vault") && limits(c) == limits(previous.config) {
		return previous.boundary, nil
	}
	boundary, err := executors.New(executors.Options{
		Deployment: c.Name, Targets: c.Targets, Vault: c.Vault, Log: s.log, Keys: keys, Now: time.Now, Limits: limits(c),
	})
	if err != nil {
		return nil, err
	}
	return &sharedBoundary{Boundary: boundary}, nil
}

// start puts g in force, in place of previous.
func (s *Sidecar) start(ctx context.Context, g, previous *generation) error {
	s.sealWith(g.notary)
	if err := g.gate.Start(ctx); err != nil {
		return fmt.Errorf("settling interrupted actions: %w", err)
	}
	if g.boundary != nil {
		g.boundary.Start(ctx)
	}
	if g.config.Redis != nil {
		s.joinFleet(ctx, g, previous.desk)
	}
	g.doors.replace(previous.doors, g.config, s.log)
	s.current.Store(g)
	s.startSlack(ctx, g.slack, previous.slack)
	return nil
}

// retire returns when the calls that g took have ended.
func (g *generation) retire() {
	g.doors.endStreams()
	g.gate.Retire()
	g.close()
}

func (g *generation) close() {
	if g.boundary != nil && g.boundary.generations.Add(-1) == 0 {
		g.boundary.Close()
	}
}

// route gives each request to the generation in force, which then lasts until it is answered.
func (s *Sidecar) route(side func(*doors) http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for {
			if g := s.current.Load(); g.gate.Hold() {
				defer g.gate.Release()
				side(g.doors).ServeHTTP(w, r)
				return
			}
		}
	})
}
