package sidecar

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/countersign-dev/countersign/sidecar/config"
)

// watchEvery is how often the config's files are read. They must be the same twice, so that no half-saved file is taken.
const watchEvery = 400 * time.Millisecond

// reloading is the state of a sidecar that follows its config file.
type reloading struct {
	asked <-chan os.Signal
	level *slog.LevelVar
	// files are as the last load found them, whether or not it succeeded.
	files config.Files

	good, failed atomic.Uint64
	fault        atomic.Pointer[error]
}

// Follow makes [Sidecar.Run] reload the config when its files change, and on
// each signal from asked. level is that of the sidecar's log.
func (s *Sidecar) Follow(asked <-chan os.Signal, level *slog.LevelVar) {
	s.reloading.asked, s.reloading.level, s.reloading.files = asked, level, s.config.Files()
}

// configError returns why the config on disk is not in force, or nil if it is.
func (s *Sidecar) configError() error {
	if err := s.reloading.fault.Load(); err != nil {
		return *err
	}
	return s.loginError()
}

// policyError returns why the policy on disk is not in force, or nil if it is.
func (s *Sidecar) policyError() error { return s.current.Load().policy.broken() }

// followConfig returns when ctx ends.
func (s *Sidecar) followConfig(ctx context.Context) {
	r := &s.reloading
	for seen := r.files; ; {
		select {
		case <-ctx.Done():
			return
		case <-r.asked:
			s.reload(ctx, true)
		case <-time.After(watchEvery):
			before := seen
			if seen = r.files.Now(); maps.Equal(seen, before) && !maps.Equal(seen, r.files) {
				s.reload(ctx, false)
			}
		}
	}
}

func (s *Sidecar) reload(ctx context.Context, asked bool) {
	r, current := &s.reloading, s.current.Load()
	c, files, err := current.config.Reload()
	r.files = files
	var changes config.Changes
	if err == nil {
		// Ahead of the rest, which cannot be recorded without it.
		s.renewLogin(c)
		if changes = current.config.ChangesTo(c); len(changes) > 0 {
			err = s.replace(ctx, current, c, changes)
		}
	}
	log := s.log.With("on", "change")
	if asked {
		log = s.log.With("on", "signal")
	}
	switch {
	case ctx.Err() != nil:
	case err != nil:
		s.audit.journal.ConfigError(ctx, err)
		r.fault.Store(&err)
		r.failed.Add(1)
		log.Error("the config on disk is not in force; the last good one stays, with all its tokens", "error", err)
	case len(changes) > 0:
		r.fault.Store(nil)
		r.good.Add(1)
		// At the more talkative of the two levels.
		r.level.Set(min(r.level.Level(), c.Log.Level))
		log.Info("config reloaded", "changed", strings.Join(changes, ", "))
		r.level.Set(c.Log.Level)
	// Otherwise a comment has changed, or a credential that is read for each use.
	case asked || r.fault.Load() != nil:
		if err := s.record(ctx, current); err != nil {
			s.log.Error("the config in force cannot be recorded", "error", err)
		}
		r.fault.Store(nil)
		r.good.Add(1)
		log.Info("config reloaded", "changed", "")
	}
}

// replace puts c wholly in force, or changes nothing.
func (s *Sidecar) replace(ctx context.Context, old *generation, c *config.Config, changes config.Changes) error {
	if fixed := changes.NeedRestart(); len(fixed) > 0 {
		return fmt.Errorf("a change to %s needs a restart; restart the sidecar, or undo that change so that the others can take effect", strings.Join(fixed, ", "))
	}
	if old.policy == nil && runsActions(c) {
		return errors.New("this instance started without agents, and so without a policy; restart it, or take the agents out again")
	}
	// The policy stands still meanwhile, so that it is vetted against one config.
	s.stopPolicy()
	defer s.followPolicy(ctx)
	dismiss := func() {}
	if old.boundary != nil {
		dismiss = old.boundary.Watchers()
	}
	next, err := s.build(c, old, changes, old.policy.under(c))
	if err != nil {
		return fmt.Errorf("%w; correct the config", err)
	}
	if err = s.recordReload(ctx, next, changes); err == nil {
		err = s.start(ctx, next, old)
	}
	if err != nil {
		next.close()
		return err
	}
	dismiss()
	s.retiring.Go(old.retire)
	return nil
}

// recordReload waits for a ledger that is away, since no action may rely on a config that is not on record.
func (s *Sidecar) recordReload(ctx context.Context, g *generation, changes config.Changes) error {
	if err := s.record(ctx, g); err != nil {
		return err
	}
	if g.policy != nil && g.policy.inForce.ID() != g.gate.PolicyID() {
		recordPolicy(ctx, s.audit.journal, g.policy.inForce)
	}
	reread := time.NewTicker(watchEvery)
	defer reread.Stop()
	for first := true; ; first = false {
		err := s.audit.journal.Reload(ctx, changes)
		if err == nil {
			return nil
		}
		if first {
			s.reloading.fault.Store(new(fmt.Errorf("it takes effect once the ledger can record it: %w", err)))
			s.log.Warn("the changed config takes effect once the ledger can record it", "error", err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(50 * time.Millisecond):
		case <-reread.C:
			// The ledger may be away only because its password has changed again.
			if c, _, err := g.config.Reload(); err == nil {
				s.renewLogin(c)
			}
		}
	}
}
