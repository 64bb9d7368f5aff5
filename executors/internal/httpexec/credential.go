package httpexec

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"unicode"

	"github.com/countersign-dev/countersign/executors/internal/protocol"
	"github.com/countersign-dev/countersign/executors/internal/scrub"
	"github.com/countersign-dev/countersign/executors/internal/secret"
)

// shortestSecretUser tells a key that serves as the user from a name such as
// "admin", whose removal would mangle results.
const shortestSecretUser = 12

// An authenticator turns a secret into its place in a request.
type authenticator struct {
	source *secret.Source
	// userSource is nil unless the user is given by reference.
	userSource *secret.Source
	// oauth is nil unless the secret is exchanged for a token.
	oauth *oauth
	// uses lists the references, the one of source first.
	uses []protocol.SecretUse
	// how and user go into the target's identity.
	how, user string
	// The secret goes after prefix in header, or else in parameter.
	header, prefix, parameter string

	current atomic.Pointer[credential]
}

// A credential is one value of the secret, ready for the wire.
type credential struct {
	user, value string
	// secrets are the value, how it travels, and what it was obtained with.
	secrets []string
	// One of these is set: a whole header line, or name=value.
	line, parameter string
	scrubber        *scrub.Scrubber
}

var noCredential credential

func hasControl(s string) bool { return strings.ContainsFunc(s, unicode.IsControl) }

func readLine(ctx context.Context, source *secret.Source, leases *secret.Leases) (string, error) {
	value, err := source.Read(ctx, leases)
	if err == nil && hasControl(value) {
		source.Forget()
		return "", fmt.Errorf("secret %s holds a line break or another control character", source)
	}
	return value, err
}

// check reads the secrets that are on this machine.
func (a *authenticator) check() error {
	for i, source := range []*secret.Source{a.source, a.userSource} {
		if source == nil || source.InVault() {
			continue
		}
		if _, err := readLine(context.Background(), source, nil); err != nil {
			return &protocol.ConfigError{Field: a.uses[i].Field, Problem: err.Error(), Remedy: "put the secret there, as one line of text"}
		}
	}
	return nil
}

// obtain returns today's credential.
func (a *authenticator) obtain(ctx context.Context, leases *secret.Leases) (*credential, error) {
	if a == nil {
		return &noCredential, nil
	}
	if a.oauth != nil {
		token, err := a.oauth.token(ctx, a.source, leases)
		if err != nil {
			return nil, err
		}
		return a.credentialFor("", token.value, token.obtainedWith), nil
	}
	value, err := readLine(ctx, a.source, leases)
	if err != nil {
		return nil, err
	}
	user := a.user
	if a.userSource != nil {
		if user, err = readLine(ctx, a.userSource, leases); err != nil {
			return nil, err
		}
		if strings.Contains(user, ":") {
			return nil, fmt.Errorf("secret %s holds a colon, which a user cannot", a.userSource)
		}
	}
	return a.credentialFor(user, value, nil), nil
}

func (a *authenticator) credentialFor(user, value string, obtainedWith []string) *credential {
	previous := a.current.Load()
	if previous == nil {
		previous = &noCredential
	}
	if previous.value == value && previous.user == user {
		return previous
	}
	sent := value
	if a.how == "basic" {
		sent = basic(user, value)
	}
	c := &credential{user: user, value: value, secrets: append([]string{value, sent}, obtainedWith...)}
	if a.userSource != nil && len(user) >= shortestSecretUser {
		c.secrets = append(c.secrets, user)
	}
	if a.header != "" {
		c.line = a.header + ": " + a.prefix + sent + "\r\n"
	} else {
		c.parameter = url.QueryEscape(a.parameter) + "=" + url.QueryEscape(value)
	}
	// A secret often outlives its rotation, and the target's logs may still show it.
	c.scrubber = scrub.New(slices.Concat(c.secrets, previous.secrets)...)
	a.current.Store(c)
	return c
}

func basic(user, password string) string {
	return base64.StdEncoding.EncodeToString([]byte(user + ":" + password))
}

func (a *authenticator) asksElsewhere() bool {
	switch {
	case a == nil:
		return false
	case a.oauth != nil:
		return a.oauth.cached(secret.Imminent) == nil
	}
	return a.source.AsksElsewhere() || a.userSource != nil && a.userSource.AsksElsewhere()
}

// forget makes the next action obtain anew what the target has refused.
func (a *authenticator) forget(refused *credential) {
	switch {
	case a == nil:
	case a.oauth != nil:
		a.oauth.forget(refused.value)
	case a.userSource != nil:
		a.userSource.Forget()
		fallthrough
	default:
		a.source.Forget()
	}
}
