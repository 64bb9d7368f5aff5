// Package sidecar assembles the parts that a config names, and runs them.
package sidecar

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/executors"
	"github.com/countersign-dev/countersign/policy"
	"github.com/countersign-dev/countersign/sidecar/api"
	"github.com/countersign-dev/countersign/sidecar/config"
	"github.com/countersign-dev/countersign/sidecar/door"
	"github.com/countersign-dev/countersign/sidecar/gate"
	"github.com/countersign-dev/countersign/sidecar/ledger"
)

// A Sidecar is one running instance of a deployment.
type Sidecar struct {
	config        *config.Config
	log           *slog.Logger
	policy        *policy.Policy
	policyError   atomic.Pointer[error]
	gate          *gate.Gate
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

func (s *Sidecar) assemble() (err error) {
	c := s.config
	if s.policy, err = policy.Load(c.Policy); err != nil {
		return err
	}
	store, err := ledger.OpenEmbedded(filepath.Join(c.Data, "ledger"), time.Now, s.log)
	if err != nil {
		return err
	}
	s.closers = append(s.closers, store.Close)
	keys, err := keyring(c)
	if err != nil {
		return err
	}
	boundary, err := executors.New(executors.Options{
		Deployment: c.Name, Targets: c.Targets, Keys: keys, Now: time.Now,
		Limits: executors.Limits{Payload: c.Limits.Payload, JSONDepth: c.Limits.JSONDepth},
	})
	if err != nil {
		return err
	}
	s.closers = append(s.closers, func() error { boundary.Close(); return nil })

	doors := &api.API{Agents: door.Tokens{}, People: door.Tokens{}, JWKS: keys.JWKS(), Limits: c.Limits, Times: c.Times, PolicyError: s.brokenPolicy}
	owners, directory := make(map[string]string), make(approvers.Directory)
	for name, agent := range c.Agents {
		doors.Agents.Add(name, agent.Token.Reveal())
		owners[name] = agent.Owner
	}
	for name, person := range c.People {
		doors.People.Add(name, person.Token.Reveal())
	}
	for name, group := range c.Groups {
		directory[name] = approvers.Group{Members: group.Members}
	}
	s.gate = gate.New(gate.Options{
		Deployment: c.Name, Ledger: store, Boundary: boundary, Keys: keys, Policy: s.policy, Directory: directory,
		Owners: owners, Limits: c.Limits, Times: c.Times, Now: time.Now, Log: s.log,
	})
	doors.Gate = s.gate

	if s.agents, err = s.listen("listen", c.Listen, doors.AgentMux()); err != nil {
		return err
	}
	s.admin, err = s.listen("admin", c.Admin, doors.AdminMux())
	return err
}

// Addresses returns where the sidecar listens, with the ports that it was given.
func (s *Sidecar) Addresses() (agents, admin config.Address) {
	return s.agents.address(), s.admin.address()
}

// Run serves until ctx ends, then drains: waiting callers are answered at once,
// and actions that are running get the configured time to finish.
func (s *Sidecar) Run(ctx context.Context) (err error) {
	defer func() { err = errors.Join(err, s.close()) }()
	if err := s.gate.Start(ctx); err != nil {
		return fmt.Errorf("settling interrupted actions: %w", err)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(s.agents.serve)
	group.Go(s.admin.serve)
	group.Go(func() error {
		policy.Watch(ctx, s.config.Policy, s.policy, s.policyChanged)
		return nil
	})
	group.Go(func() error {
		<-ctx.Done()
		return s.drain()
	})
	s.log.Info("ready", "name", s.config.Name, "agents", s.agents.address().String(), "admin", s.admin.address().String(), "policy", s.policy.ID())
	return group.Wait()
}

func (s *Sidecar) drain() error {
	s.log.Info("draining", "limit", s.config.Times.Drain)
	ctx, cancel := context.WithTimeout(context.Background(), s.config.Times.Drain)
	defer cancel()
	var group errgroup.Group
	group.Go(func() error { return s.gate.Drain(ctx) })
	group.Go(func() error { return s.agents.server.Shutdown(ctx) })
	group.Go(func() error { return s.admin.server.Shutdown(ctx) })
	if err := group.Wait(); err != nil {
		return fmt.Errorf("work was still under way after %s; any action that was running will be reported as unknown (times.drain gives longer): %w", s.config.Times.Drain, err)
	}
	s.log.Info("stopped")
	return nil
}

func (s *Sidecar) close() (err error) {
	for i := len(s.closers) - 1; i >= 0; i-- {
		err = errors.Join(err, s.closers[i]())
	}
	return err
}

func (s *Sidecar) policyChanged(p *policy.Policy, err error) {
	if err != nil {
		s.policyError.Store(&err)
		s.log.Error("the edited policy does not load; the last good one stays in force", "policy", s.gate.PolicyID(), "error", err)
		return
	}
	s.gate.SetPolicy(p)
	s.policyError.Store(nil)
	s.log.Info("policy loaded", "policy", p.ID())
}

func (s *Sidecar) brokenPolicy() error {
	if err := s.policyError.Load(); err != nil {
		return *err
	}
	return nil
}
