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

func (r *Redis) awaitAccepted(ctx context.Context, l *login) bool {
	for said := ""; ; {
		err := l.exchange(ctx, keyPrefix(Common), patience, func(ctx context.Context, server *redis.Client) error {
			return server.Ping(ctx).Err()
		})
		if err == nil || ctx.Err() != nil {
			return err == nil
		}
		if err.Error() != said {
			said = err.Error()
			r.log.Warn("Redis does not take the new login yet; the old one serves until it does", "error", err)
		}
		pause(ctx, patience)
	}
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
