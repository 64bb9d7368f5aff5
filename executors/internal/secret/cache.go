package secret

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/countersign-dev/countersign/executors/internal/vault"
)

// Imminent covers the time from asking whether a credential is at hand to using it.
const Imminent = time.Second

// An entry is one path in Vault.
type entry struct {
	store  *Store
	path   string
	kept   atomic.Pointer[kept]
	flight Flight
	// unshared is set while the path gives each reader a secret of its own.
	unshared atomic.Bool
}

type kept struct {
	secret *vault.Secret
	until  time.Time
}

// cached returns nil unless there is a value that is good for longer than margin.
func (e *entry) cached(margin time.Duration) *vault.Secret {
	if k := e.kept.Load(); k != nil && time.Until(k.until) > margin {
		return k.secret
	}
	return nil
}

func (e *entry) read(ctx context.Context, life time.Duration) (secret *vault.Secret, err error) {
	if secret = e.cached(0); secret != nil {
		return secret, nil
	}
	if !e.unshared.Load() {
		err = e.flight.Share(ctx, func() (err error) {
			if secret = e.cached(0); secret == nil {
				secret, err = e.fetch(ctx, life)
			}
			return err
		})
		if secret != nil || err != nil {
			return secret, err
		}
		if secret = e.cached(0); secret != nil {
			return secret, nil
		}
	}
	return e.fetch(ctx, life)
}

func (e *entry) fetch(ctx context.Context, life time.Duration) (*vault.Secret, error) {
	until := time.Now().Add(e.store.cache)
	secret, err := e.store.vault.Read(ctx, e.path, life)
	if err != nil {
		return nil, err
	}
	e.unshared.Store(!secret.Stored)
	if secret.Stored {
		e.kept.Store(&kept{secret, until})
	}
	return secret, nil
}

// A Flight lets concurrent callers share the work of filling a cache. The zero Flight is ready.
type Flight struct{ current atomic.Pointer[attempt] }

type attempt struct {
	done chan struct{}
	err  error
	// abandoned means that err is only about the caller who did the work.
	abandoned bool
}

// Share calls fill, or else waits for the call in progress and returns its error.
func (f *Flight) Share(ctx context.Context, fill func() error) error {
	mine := &attempt{done: make(chan struct{})}
	for !f.current.CompareAndSwap(nil, mine) {
		other := f.current.Load()
		if other == nil {
			continue
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-other.done:
		}
		if !other.abandoned {
			return other.err
		}
	}
	defer close(mine.done)
	defer f.current.Store(nil)
	mine.err = fill()
	mine.abandoned = mine.err != nil && ctx.Err() != nil
	return mine.err
}
