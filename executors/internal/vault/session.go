package vault

import (
	"context"
	"fmt"
	"sync"
	"time"
)

const (
	// shortestLife is the least that a token must have left to be worth presenting.
	shortestLife = 500 * time.Millisecond
	// doubtAfter is the age from which any 403 earns a new login. Older Vaults
	// do not say that a token is dead, and a role may have gained a policy.
	doubtAfter = time.Minute
)

// A session is the token that new calls use.
type session struct {
	// turn is held to log in or renew, so that callers share one login.
	turn    chan struct{}
	refused refusedLogin

	mu        sync.Mutex
	current   *token
	lastDoubt time.Time
}

// Start keeps a configured token alive from now on, and any that takes its place
// in the file, since it could not be replaced if it lapsed while no action came.
// A login can wait until it is needed.
func (c *Client) Start() {
	if c.method.path != "" {
		return
	}
	go retry(c.open, func(ctx context.Context) bool {
		// While the token is the same and lives, this asks Vault nothing.
		_ = c.withToken(ctx, 0, func(context.Context, *token) error { return nil })
		return false
	})
}

// withToken makes a call with a token that lasts for life, as far as Vault
// allows. Vault does nothing for a token that it refuses, so then it calls again.
func (c *Client) withToken(ctx context.Context, life time.Duration, call func(context.Context, *token) error) error {
	ctx, cancel := context.WithTimeout(ctx, longestCall)
	defer cancel()
	for again := false; ; again = true {
		t, err := c.acquire(ctx, life)
		if err != nil {
			return err
		}
		err = call(ctx, t)
		suspect := c.session.blame(t, refusalIn(err))
		c.release(t)
		if !suspect || again {
			return err
		}
	}
}

// blame reports whether a refusal may be the token's fault, and marks it so.
func (s *session) blame(t *token, r refusal) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case r.deadToken():
		t.dead.Store(true)
	case r.forbidden() && time.Since(t.born) > doubtAfter && time.Since(s.lastDoubt) > doubtAfter:
		s.lastDoubt = time.Now()
		t.doubted.Store(true)
	default:
		return false
	}
	return true
}

func (s *session) takeTurn(ctx context.Context) bool {
	select {
	case s.turn <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (s *session) endTurn() { <-s.turn }

// acquire returns a token for the caller to release.
func (c *Client) acquire(ctx context.Context, life time.Duration) (*token, error) {
	if !c.session.takeTurn(ctx) {
		return nil, fmt.Errorf("gave up waiting for a login to Vault at %s", c.address)
	}
	defer c.session.endTurn()
	old := c.session.hold()
	serves := old != nil && c.serves(ctx, old, life)
	if serves && !old.doubted.Swap(false) {
		return old, nil
	}
	t, err := c.login(ctx)
	// A secret id may be good for one login only. One forbidden path must not cost the rest their token.
	if err != nil && serves {
		return old, nil
	}
	if old != nil {
		c.release(old)
	}
	if err != nil {
		return nil, err
	}
	c.extend(ctx, t, life)
	c.adopt(t)
	return t, nil
}

func (c *Client) serves(ctx context.Context, t *token, life time.Duration) bool {
	if t.dead.Load() {
		return false
	}
	c.extend(ctx, t, life)
	if t.own {
		return t.lasts(max(life, shortestLife))
	}
	// The file may be missing for a moment while it is rewritten.
	given, err := c.method.proof.Read()
	return err != nil || given == t.value
}

func (s *session) hold() *token {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current != nil {
		s.current.users.Add(1)
	}
	return s.current
}

// replace makes t the current token. A closed client keeps none.
func (c *Client) replace(t *token) {
	s := &c.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current != nil {
		c.release(s.current)
	}
	if s.current = nil; t != nil && c.open.Err() == nil {
		t.users.Add(1)
		s.current = t
	}
}
