package vault

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
)

// refusalStands spares Vault a login for every action while the proof is wrong.
const refusalStands = 2 * time.Second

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
