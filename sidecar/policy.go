package sidecar

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/countersign-dev/countersign/policy"
	"github.com/countersign-dev/countersign/policy/bundle"
	"github.com/countersign-dev/countersign/sidecar/audit"
	"github.com/countersign-dev/countersign/sidecar/config"
	"github.com/countersign-dev/countersign/sidecar/gate"
)

// A livePolicy follows the policy folder or bundle, and keeps the last good policy in force.
type livePolicy struct {
	config  *config.Config
	log     *slog.Logger
	inForce *policy.Policy
	fault   atomic.Pointer[error]
	// bundles is nil for a folder.
	bundles *bundle.Follower
}

func loadPolicy(c *config.Config, log *slog.Logger) (*livePolicy, error) {
	l := &livePolicy{config: c, log: log}
	if err := l.load(context.Background(), true); err != nil {
		return nil, err
	}
	l.warnOfUnknownGroups()
	return l, nil
}

func (l *livePolicy) warnOfUnknownGroups() {
	for _, group := range unknownGroups(l.config, l.inForce) {
		l.log.Warn("actions that this rule asks about will be denied", "error", group.Err)
	}
}

// under returns the policy for a changed config, under which a refused edit gets another try.
func (l *livePolicy) under(c *config.Config) *livePolicy {
	if l == nil {
		return nil
	}
	next := &livePolicy{config: c, log: l.log, inForce: l.inForce}
	next.fault.Store(l.fault.Load())
	if c.Bundle != nil {
		if next.openBundles(); next.bundles.Policy() == nil {
			next.bundles = l.bundles
		}
	} else if len(unknownGroups(c, l.inForce)) > 0 {
		// A group may have been renamed in both at once.
		if edited, err := policy.Load(c.Policy); err == nil && len(unknownGroups(c, edited)) == 0 {
			next.inForce = edited
		}
	}
	next.warnOfUnknownGroups()
	return next
}

// followPolicy watches the policy of the generation in force, until ctx ends or s.stopPolicy is called.
func (s *Sidecar) followPolicy(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	var following sync.WaitGroup
	if g := s.current.Load(); g.policy != nil {
		following.Go(func() { g.policy.follow(ctx, g.gate, s.audit.journal) })
	}
	s.stopPolicy = func() { cancel(); following.Wait() }
}

// unknownGroups finds none on an instance that leaves approvals to others.
func unknownGroups(c *config.Config, p *policy.Policy) []policy.UnknownGroup {
	if len(c.Groups) == 0 {
		return nil
	}
	return p.UnknownGroups(slices.Collect(maps.Keys(c.Groups)))
}

func (l *livePolicy) follow(ctx context.Context, g *gate.Gate, journal *audit.Journal) {
	l.watch(ctx, func(p *policy.Policy, err error) {
		ctx := context.WithoutCancel(ctx)
		if err == nil {
			err = l.newUnknownGroups(p)
		}
		if err != nil {
			l.fault.Store(&err)
			journal.PolicyError(ctx, err)
			l.log.Error("the edited policy does not load; the last good one stays in force", "policy", g.PolicyID(), "error", err)
			return
		}
		l.inForce = p
		recordPolicy(ctx, journal, p)
		g.SetPolicy(p)
		l.fault.Store(nil)
		l.log.Info("policy loaded", "policy", p.ID())
	})
}

// newUnknownGroups keeps a typing error from denying everything that is pending under its rule.
func (l *livePolicy) newUnknownGroups(p *policy.Policy) (err error) {
	before := unknownGroups(l.config, l.inForce)
	for _, group := range unknownGroups(l.config, p) {
		if !slices.ContainsFunc(before, func(old policy.UnknownGroup) bool { return old.Name == group.Name }) {
			err = errors.Join(err, group.Err)
		}
	}
	return err
}

// broken returns why the policy on disk is not in force, or nil.
func (l *livePolicy) broken() error {
	if l == nil {
		return nil
	}
	if err := l.fault.Load(); err != nil {
		return *err
	}
	return nil
}
