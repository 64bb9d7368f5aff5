package vault

import (
	"context"
	"sync/atomic"
	"time"
)

const (
	lookUpSelf = "auth/token/lookup-self"
	renewSelf  = "auth/token/renew-self"
	revokeSelf = "auth/token/revoke-self"
)

// A token takes its leases with it when it ends, so it is renewed while it has users.
type token struct {
	value string
	// own means that it came from our login, so nobody else relies on it.
	own  bool
	born time.Time
	// users counts calls, leases, and being the current token.
	users atomic.Int64
	// dead means that Vault said so, and doubted that a new login may do better.
	dead, doubted atomic.Bool
	// unused is closed when the last user has gone.
	unused chan struct{}

	// The rest belongs to whoever has the session's turn.
	expires   time.Time // zero for never
	renewable bool
	// increment never shrinks: a renewal for less would shorten the token's life.
	increment time.Duration
}

func seconds(n int64) time.Duration { return time.Duration(n) * time.Second }

func (t *token) grant(life int64, renewable bool) {
	if life > 0 {
		t.expires, t.increment, t.renewable = t.born.Add(seconds(life)), seconds(life), renewable
	}
}

func (t *token) lasts(life time.Duration) bool {
	return t.expires.IsZero() || time.Until(t.expires) >= life
}

// adopt makes a new token the current one, with the caller as a user.
func (c *Client) adopt(t *token) {
	t.unused = make(chan struct{})
	t.users.Add(1)
	c.replace(t)
	if t.renewable {
		go c.keepAlive(t, time.Until(t.expires))
	}
}

func (c *Client) release(t *token) {
	if t.users.Add(-1) > 0 {
		return
	}
	close(t.unused)
	if t.own {
		c.chores.start(func() {
			ctx, cancel := context.WithTimeout(context.Background(), longestCall)
			defer cancel()
			// If this fails, the token lapses by itself.
			_, _ = put[noData](ctx, c, t.value, revokeSelf, noData{})
		})
	}
}

// keepAlive renews when half of what is left has passed, so a failed renewal is tried again sooner.
func (c *Client) keepAlive(t *token, left time.Duration) {
	for left > shortestLife {
		select {
		case <-t.unused:
			return
		case <-time.After(left / 2):
		}
		ctx, cancel := context.WithTimeout(context.Background(), longestCall)
		if left /= 2; c.session.takeTurn(ctx) {
			c.renew(ctx, t)
			left = time.Until(t.expires)
			c.session.endTurn()
		}
		cancel()
	}
}

// extend renews a token that would not last for life.
func (c *Client) extend(ctx context.Context, t *token, life time.Duration) {
	if t.renewable && life > 0 && !t.lasts(life) {
		t.increment = max(t.increment, 2*life)
		c.renew(ctx, t)
	}
}

func (c *Client) renew(ctx context.Context, t *token) {
	asked := time.Now()
	a, err := put[noData](ctx, c, t.value, renewSelf, map[string]int64{"increment": int64(t.increment.Seconds())})
	switch {
	case err == nil:
		t.expires = asked.Add(seconds(a.Auth.Seconds))
	case refusalIn(err).deadToken():
		t.expires = asked
	default:
		c.log.Warn("cannot renew the Vault token", "expires", t.expires, "error", err)
	}
}
