package sidecar

import (
	"context"
	"path/filepath"

	"github.com/countersign-dev/countersign/policy"
	"github.com/countersign-dev/countersign/policy/bundle"
	"github.com/countersign-dev/countersign/sidecar/config"
	"github.com/countersign-dev/countersign/sidecar/gate"
)

const keptBundle = "policy-bundle.tar.gz"

// load finds the policy to start with. With a good bundle kept, a bad source is only a fault.
func (l *livePolicy) load(ctx context.Context, keep bool) (err error) {
	c := l.config
	if c.Bundle == nil {
		l.inForce, err = policy.Load(c.Policy)
		return err
	}
	l.openBundles()
	l.bundles.ReadOnly = !keep
	var vet func(*policy.Policy) error
	if l.inForce = l.bundles.Policy(); l.inForce != nil {
		vet = l.newUnknownGroups
	}
	fault := l.bundles.Poll(ctx, vet)
	if l.inForce = l.bundles.Policy(); l.inForce == nil {
		return fault
	}
	if fault != nil {
		l.fault.Store(&fault)
		l.log.Error("the bundle does not load; the last good one stays in force", "policy", l.inForce.ID(), "error", fault)
	}
	return nil
}

func (l *livePolicy) openBundles() {
	var err error
	if l.bundles, err = bundle.NewFollower(l.config.Bundle.Source(), filepath.Join(l.config.Data, keptBundle)); err != nil {
		l.log.Warn("the kept bundle is not used", "error", err)
	}
}

func (l *livePolicy) watch(ctx context.Context, changed func(*policy.Policy, error)) {
	if l.bundles == nil {
		// With a fault standing, even the policy in force is news.
		known := l.inForce
		if l.broken() != nil {
			known = nil
		}
		policy.Watch(ctx, l.config.Policy, known, changed)
		return
	}
	// An earlier watch may have ended between taking a bundle and reporting it.
	if taken := l.bundles.Policy(); taken.ID() != l.inForce.ID() {
		changed(taken, nil)
	}
	l.bundles.Watch(ctx, l.config.Bundle.Every, l.broken(), l.newUnknownGroups, changed)
}

// UnknownGroups returns an error for each group that the policy names and the config lacks.
func UnknownGroups(c *config.Config, p *policy.Policy) []error {
	var faults []error
	for _, group := range unknownGroups(c, p) {
		faults = append(faults, group.Err)
	}
	return faults
}

// Rehearsal decides as a sidecar with this config would. Without a config, every group can be reached.
func Rehearsal(c *config.Config) gate.Rehearsal {
	if c == nil {
		return gate.Rehearsal{}
	}
	r := gate.Rehearsal{Directory: directory(c), Owners: map[string]string{}}
	for name, agent := range c.Agents {
		r.Owners[name] = agent.Owner
	}
	return r
}
