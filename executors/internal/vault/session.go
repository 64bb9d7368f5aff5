package vault

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"
	"unicode"
)

const (
	// shortestLife is the least that a token must have left to be worth presenting.
	shortestLife = 500 * time.Millisecond
	// refusalStands spares Vault a login for every action while the proof is wrong.
	refusalStands = 2 * time.Second
	// doubtAfter is the age from which any 403 earns a new login. Older Vaults
	// do not say that a token is dead, and a role may have gained a policy.
	doubtAfter = time.Minute
)

// A session is the token that new calls use.
type session struct {
	// turn is held to log in or renew, so that callers share one login.
	turn    chan struct{}
	refused refusedLogin

	mu      sync.Mutex
	current *token
}

type refusedLogin struct {
	proof string
	until time.Time
	err   error
}

// A loginError is kept apart from a refusal of the call that needed the login.
type loginError struct {
	text  string
	final bool
}

func (e *loginError) Error() string { return e.text }

// Start keeps a configured token alive from now on, since it could not be
// replaced if it lapsed while no action came. A login can wait until it is needed.
func (c *Client) Start() {
	if c.method.path != "" {
		return
	}
	go retry(c.open, func(ctx context.Context) bool {
		err := c.withToken(ctx, 0, func(context.Context, *token) error { return nil })
		failure, _ := errors.AsType[*loginError](err)
		return err == nil || failure != nil && failure.final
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
		r := refusalIn(err)
		suspect := r.deadToken() || r.forbidden() && time.Since(t.born) > doubtAfter
		if suspect {
			t.suspect.Store(true)
		}
		c.release(t)
		if !suspect || again {
			return err
		}
	}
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
	if t := c.session.hold(); t != nil {
		if c.serves(ctx, t, life) {
			return t, nil
		}
		c.release(t)
	}
	t, err := c.login(ctx)
	if err != nil {
		return nil, err
	}
	c.extend(ctx, t, life)
	c.adopt(t)
	return t, nil
}

func (c *Client) serves(ctx context.Context, t *token, life time.Duration) bool {
	if t.suspect.Load() {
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

func (c *Client) login(ctx context.Context) (*token, error) {
	proof, err := c.method.proof.Read()
	if err != nil {
		return nil, &loginError{text: "cannot log in to Vault: " + err.Error()}
	}
	if last := c.session.refused; last.proof == proof && time.Now().Before(last.until) {
		return nil, last.err
	}
	present, remedy := c.exchange, "check the role and "+c.method.proof.String()+" against "+c.method.path
	if c.method.path == "" {
		present, remedy = c.lookUp, "put a live token in "+c.method.proof.String()
	}
	t, err := present(ctx, proof)
	if err == nil {
		return t, nil
	}
	if r, ok := errors.AsType[*refusal](err); ok {
		r.hide(proof)
	}
	if !refusalIn(err).final() {
		return nil, &loginError{text: err.Error()}
	}
	err = &loginError{fmt.Sprintf("cannot log in: %v; %s", err, remedy), true}
	c.session.refused = refusedLogin{proof, time.Now().Add(refusalStands), err}
	return nil, err
}

// exchange logs in with AppRole or Kubernetes.
func (c *Client) exchange(ctx context.Context, proof string) (*token, error) {
	m := c.method
	t := &token{own: true, born: time.Now()}
	a, err := put[noData](ctx, c, "", m.path, map[string]string{m.roleKey: m.role, m.proofKey: proof})
	if err != nil {
		return nil, err
	}
	if t.value = a.Auth.Token; t.value == "" {
		return nil, fmt.Errorf("%s gave no token; a login that needs a second factor cannot be used", m.path)
	}
	t.grant(a.Auth.Seconds, a.Auth.Renewable)
	return t, nil
}

type tokenFacts struct {
	Seconds   int64 `json:"ttl"`
	Granted   int64 `json:"creation_ttl"`
	Renewable bool  `json:"renewable"`
}

// lookUp learns the life of a configured token.
func (c *Client) lookUp(ctx context.Context, given string) (*token, error) {
	if strings.ContainsFunc(given, func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII }) {
		return nil, fmt.Errorf("secret %s holds more than a token; keep only the token there", c.method.proof)
	}
	t := &token{value: given, born: time.Now()}
	a, err := get[tokenFacts](ctx, c, given, lookUpSelf)
	// A token that may not look itself up may still read secrets.
	if r := refusalIn(err); err != nil && (!r.forbidden() || r.deadToken()) {
		return nil, err
	}
	t.grant(a.Data.Seconds, a.Data.Renewable)
	t.increment = max(t.increment, seconds(a.Data.Granted))
	return t, nil
}
