package ledger

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"
)

// A login is a client and the credentials that it presents.
type login struct {
	config RedisConfig
	client redis.UniversalClient
}

func (l *login) close() error {
	if err := l.client.Close(); !errors.Is(err, redis.ErrClosed) {
		return err
	}
	return nil
}

// Renew moves to the users, passwords and certificates in c, which must name the
// same Redis, as soon as Redis takes them. Until then the present ones serve,
// so it does not matter which side learns of a new password first.
func (r *Redis) Renew(c RedisConfig) {
	r.clientLog.hide(c)
	ctx, abandon := context.WithCancel(r.ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.abandonRenewal()
	r.abandonRenewal = abandon
	r.background.Go(func() {
		unused := &login{c, c.newClient()}
		if r.awaitAccepted(ctx, unused) {
			unused = r.adopt(ctx, unused)
		}
		// Calls that began on it end first.
		pause(r.ctx, 5*patience)
		_ = unused.close() // nothing depends on it
	})
}

// RenewalError returns why the latest login given to [Redis.Renew] is not in use, or nil.
func (r *Redis) RenewalError() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.renewalError
}

func (r *Redis) awaitAccepted(ctx context.Context, l *login) bool {
	for said := ""; ; {
		err := r.try(ctx, l)
		r.mu.Lock()
		overtaken := ctx.Err() != nil
		if !overtaken {
			r.renewalError = err
		}
		r.mu.Unlock()
		if err == nil || overtaken {
			return !overtaken
		}
		if err.Error() != said {
			said = err.Error()
			r.log.Warn("Redis does not take the new login yet; the old one serves until it does", "error", err)
		}
		pause(ctx, patience)
	}
}

// try checks l on [Common], and on each open namespace that the present login can use.
// Permissions go by key, and each server of a Cluster has its own users.
func (r *Redis) try(ctx context.Context, l *login) error {
	trial := &Redis{config: r.config, log: r.log, ctx: ctx}
	trial.login.Store(l)
	check := func(name string) error {
		n := trial.open(name)
		defer n.Close()
		return n.check(ctx)
	}
	if err := check(Common); err != nil {
		return err
	}
	for _, n := range r.openNamespaces() {
		if err := check(n.name); err != nil && n.check(ctx) == nil {
			return err
		}
	}
	return nil
}

// adopt returns the login that is left over: next itself, if a later one has overtaken it.
func (r *Redis) adopt(ctx context.Context, next *login) *login {
	r.mu.Lock()
	defer r.mu.Unlock()
	if ctx.Err() != nil {
		return next
	}
	r.log.Info("the new login to Redis is in use")
	return r.login.Swap(next)
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
