// Package sidecar assembles the parts that a config names, and runs them.
package sidecar

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/countersign-dev/countersign/sidecar/config"
	"github.com/countersign-dev/countersign/sidecar/ledger"
	"github.com/countersign-dev/countersign/sidecar/telemetry"
)

// A Sidecar is one running instance of a deployment.
type Sidecar struct {
	// config is the one that it started with, and holds for what needs a restart.
	config        *config.Config
	log           *slog.Logger
	version       string
	telemetry     *telemetry.Reporter
	key           ed25519.PrivateKey
	ledgerOf      func(namespace string) ledger.Ledger
	audit         *auditing
	agents, admin *listener
	closers       []func() error

	// redis is nil for the embedded ledger. loginFrom is the config whose credentials it was last given.
	redis     *ledger.Redis
	loginFrom *config.Config

	current   atomic.Pointer[generation]
	reloading reloading
	// stopPolicy ends the watch on the policy, and waits for that.
	stopPolicy func()
	// slacking has the Slack apps that run, and retiring the generations that still have calls.
	slacking, retiring sync.WaitGroup
}

// New loads the policy, opens the ledger and binds both listeners. The caller
// must then call [Sidecar.Run], which releases them.
func New(c *config.Config, version string, log *slog.Logger) (*Sidecar, error) {
	s := &Sidecar{config: c, version: version, log: log, telemetry: telemetry.New()}
	if err := s.assemble(); err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

// Addresses returns where the sidecar listens, with the ports that it was given.
func (s *Sidecar) Addresses() (agents, admin config.Address) {
	return s.agents.address(), s.admin.address()
}

// Run serves until ctx ends, then drains: waiting callers are answered at once,
// and actions that are running get the configured time to finish.
func (s *Sidecar) Run(ctx context.Context) (err error) {
	defer func() { err = errors.Join(err, s.close()) }()
	first := s.current.Load()
	if err := s.startAudit(ctx, first); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	if err := s.start(ctx, first, &generation{}); err != nil {
		return err
	}
	s.followPolicy(ctx)
	group.Go(s.agents.serve)
	group.Go(s.admin.serve)
	s.log.Info("ready", "name", s.config.Name, "agents", s.agents.address().String(), "admin", s.admin.address().String(), "console", s.consoleURL(), "policy", first.gate.PolicyID())
	group.Go(func() error {
		s.followConfig(ctx)
		defer s.slacking.Wait()
		defer s.stopPolicy()
		return s.drain()
	})
	return group.Wait()
}

func (s *Sidecar) drain() error {
	last := s.current.Load()
	limit := last.config.Times.Drain
	s.log.Info("draining", "limit", limit)
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	var group errgroup.Group
	group.Go(func() error { return last.desk.Drain(ctx) })
	group.Go(func() error { return s.agents.server.Shutdown(ctx) })
	group.Go(func() error { return s.admin.server.Shutdown(ctx) })
	if err := group.Wait(); err != nil {
		return fmt.Errorf("work was still under way after %s; any action that was running will be reported as unknown (times.drain gives longer): %w", limit, err)
	}
	s.log.Info("stopped")
	return nil
}

func (s *Sidecar) close() (err error) {
	for _, release := range slices.Backward(s.closers) {
		err = errors.Join(err, release())
	}
	return err
}
