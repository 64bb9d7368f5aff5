package vault

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
)

const (
	// refusalStands spares Vault a login for every action while the proof is wrong.
	refusalStands = 2 * time.Second
	// By default, five wrong secret ids in a row lock an AppRole for lockout, for
	// every replica and for the right secret id too. Vault forgets them after as long.
	lockout = 15 * time.Minute
	// secretIDTries is more than one, since a standby may not have a new secret id yet.
	secretIDTries = 2
)

// A refusedLogin is the last proof that Vault turned down.
type refusedLogin struct {
	proof string
	until time.Time
	err   error
	// strikes counts the refusals of this proof that lead toward a lockout.
	strikes int
}

// login's error holds no refusal, which would pass for that of the call that needed the login.
func (c *Client) login(ctx context.Context) (*token, error) {
	proof, err := c.method.proof.Read()
	if err != nil {
		return nil, fmt.Errorf("cannot log in to Vault: %w", err)
	}
	last := &c.session.refused
	if last.proof != proof {
		*last = refusedLogin{proof: proof}
	}
	if time.Now().Before(last.until) {
		return nil, last.err
	}
	present := c.exchange
	if c.method.path == "" {
		present = c.lookUp
	}
	t, err := present(ctx, proof)
	if err == nil {
		*last = refusedLogin{}
		return t, nil
	}
	if r, ok := errors.AsType[*refusal](err); ok {
		if r.hide(proof); r.final() {
			last.note(c.method, r)
			return nil, last.err
		}
	}
	return nil, errors.New(err.Error())
}

func (l *refusedLogin) note(m method, r *refusal) {
	stands, remedy := refusalStands, fmt.Sprintf("check the role and %s against %s", m.proof, m.path)
	switch {
	case m.path == "" && m.proof.Path() == "":
		remedy = "restart with a live token in " + m.proof.String() + ", or keep it in a file, which is read again"
	case m.path == "":
		remedy = "put a live token in " + m.proof.String()
	case m.proofKey != secretIDKey:
	case r.forbidden():
		remedy += `, and "vault read sys/locked-users" for a lockout after failed logins`
	case strings.Contains(strings.ToLower(r.said), "secret id"):
		if l.strikes++; l.strikes >= secretIDTries {
			stands = lockout + time.Minute
			remedy += "; so that Vault does not lock the role, only another secret id is tried for now"
		}
	}
	l.until, l.err = time.Now().Add(stands), fmt.Errorf("cannot log in: %s; %s", r.Error(), remedy)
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
