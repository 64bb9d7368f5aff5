// Package sidecar assembles the parts that a config names, and runs them.
package sidecar

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/countersign-dev/countersign/approvers/slack"
	"github.com/countersign-dev/countersign/sidecar/config"
	"github.com/countersign-dev/countersign/sidecar/gate"
	"github.com/countersign-dev/countersign/sidecar/ledger"
)

// A Sidecar is one running instance of a deployment.
type Sidecar struct {
	config        *config.Config
	log           *slog.Logger
	policy        *livePolicy
	slack         *slack.App
	ledgerOf      func(namespace string) ledger.Ledger
	options       gate.Options
	desk          *gate.Desk
	gate          *gate.Gate
	doors         *doors
	audit         *auditing
	agents, admin *listener
	closers       []func() error
}

// New loads the policy, opens the ledger and binds both listeners. The caller
// must then call [Sidecar.Run], which releases them.
func New(c *config.Config, log *slog.Logger) (*Sidecar, error) {
	s := &Sidecar{config: c, log: log}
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
	if err := s.startAudit(ctx); err != nil {
		return err
	}
	if err := s.gate.Start(ctx); err != nil {
		return fmt.Errorf("settling interrupted actions: %w", err)
	}
	group, ctx := errgroup.WithContext(ctx)
	alongside := func(work func(context.Context)) { group.Go(func() error { work(ctx); return nil }) }
	if runner := s.options.Runner; runner != nil {
		runner.Boundary.Start(ctx)
	}
	if s.policy != nil {
		alongside(func(ctx context.Context) { s.policy.follow(ctx, s.gate, s.audit.journal) })
	}
	if s.config.Redis != nil {
		s.joinFleet(ctx)
	}
	group.Go(s.agents.serve)
	group.Go(s.admin.serve)
	if s.slack != nil {
		alongside(s.slack.Run)
	}
	group.Go(func() error {
		<-ctx.Done()
		return s.drain()
	})
	s.log.Info("ready", "name", s.config.Name, "agents", s.agents.address().String(), "admin", s.admin.address().String(), "console", s.consoleURL(), "policy", s.gate.PolicyID())
	return group.Wait()
}

func (s *Sidecar) drain() error {
	s.log.Info("draining", "limit", s.config.Times.Drain)
	ctx, cancel := context.WithTimeout(context.Background(), s.config.Times.Drain)
	defer cancel()
	var group errgroup.Group
	group.Go(func() error { return s.desk.Drain(ctx) })
	group.Go(func() error { return s.agents.server.Shutdown(ctx) })
	group.Go(func() error { return s.admin.server.Shutdown(ctx) })
	if err := group.Wait(); err != nil {
		return fmt.Errorf("work was still under way after %s; any action that was running will be reported as unknown (times.drain gives longer): %w", s.config.Times.Drain, err)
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
