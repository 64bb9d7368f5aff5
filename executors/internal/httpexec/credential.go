package httpexec

import (
	"encoding/base64"
	"fmt"
	"net/url"
	"strings"
	"sync/atomic"
	"unicode"

	"github.com/countersign-dev/countersign/executors/internal/httpreq"
	"github.com/countersign-dev/countersign/executors/internal/scrub"
	"github.com/countersign-dev/countersign/executors/internal/secret"
	"github.com/countersign-dev/countersign/internal/secretref"
)

// An authenticator turns a secret into its place in a request.
type authenticator struct {
	source *secret.Source
	// field is the config key of the reference, below "http.".
	field string
	// how and user go into the target's identity.
	how, user string
	// The secret goes after prefix in header, or else in parameter.
	header, prefix, parameter string

	current atomic.Pointer[credential]
}

// A credential is one value of the secret, ready for the wire.
type credential struct {
	// value is the secret, and sent is how it travels.
	value, sent string
	// One of these is set: a whole header line, or name=value.
	line, parameter string
	scrubber        *scrub.Scrubber
}

var noCredential credential

// newAuthenticator returns nil if no credential is configured.
func newAuthenticator(auth Auth) (*authenticator, error) {
	var a *authenticator
	var ref secretref.Ref
	ways := 0
	if !auth.Bearer.IsZero() {
		a, ref = &authenticator{field: "auth.bearer", how: "bearer", header: "authorization", prefix: "Bearer "}, auth.Bearer
		ways++
	}
	if basic := auth.Basic; basic != nil {
		if strings.Contains(basic.User, ":") || hasControl(basic.User) {
			return nil, misconfigured("auth.basic.user", "the user holds a colon or a control character", "remove it; the password goes in password")
		}
		a, ref = &authenticator{field: "auth.basic.password", how: "basic", user: basic.User, header: "authorization", prefix: "Basic "}, basic.Password
		ways++
	}
	if h := auth.Header; h != nil {
		if !httpreq.CanCarryCredential(h.Name) {
			return nil, misconfigured("auth.header.name", "not a header that can carry a credential", `give a name such as "X-Api-Key"`)
		}
		if hasControl(h.Prefix) {
			return nil, misconfigured("auth.header.prefix", "the prefix holds a control character", `give plain text such as "token "`)
		}
		name := strings.ToLower(h.Name)
		a, ref = &authenticator{field: "auth.header.value", how: "header " + name, header: name, prefix: h.Prefix}, h.Value
		if h.Prefix != "" {
			a.how += " prefix=" + url.QueryEscape(h.Prefix)
		}
		ways++
	}
	if q := auth.Query; q != nil {
		if q.Name == "" {
			return nil, misconfigured("auth.query.name", "the parameter has no name", `give one such as "api_key"`)
		}
		if q.Prefix != "" {
			return nil, misconfigured("auth.query.prefix", "only a header has a prefix", "remove it")
		}
		a, ref = &authenticator{field: "auth.query.value", how: "query " + url.QueryEscape(q.Name), parameter: q.Name}, q.Value
		ways++
	}
	switch {
	case ways == 0:
		return nil, nil
	case ways > 1:
		return nil, misconfigured("auth", "more than one credential is set", "keep one of bearer, basic, header and query")
	case ref.IsZero():
		return nil, misconfigured(a.field, "no secret is named", `write "env:NAME" or "file:PATH"`)
	}
	a.source = secret.NewSource(ref)
	return a, nil
}

func hasControl(s string) bool { return strings.ContainsFunc(s, unicode.IsControl) }

// obtain returns today's credential.
func (a *authenticator) obtain() (*credential, error) {
	if a == nil {
		return &noCredential, nil
	}
	value, err := a.source.Read()
	if err != nil {
		return nil, err
	}
	previous := a.current.Load()
	if previous == nil {
		previous = &noCredential
	}
	if previous.value == value {
		return previous, nil
	}
	if hasControl(value) {
		return nil, fmt.Errorf("secret %s holds a line break or another control character", a.source)
	}
	c := &credential{value: value, sent: value}
	if a.how == "basic" {
		c.sent = base64.StdEncoding.EncodeToString([]byte(a.user + ":" + value))
	}
	if a.header != "" {
		c.line = a.header + ": " + a.prefix + c.sent + "\r\n"
	} else {
		c.parameter = url.QueryEscape(a.parameter) + "=" + url.QueryEscape(value)
	}
	// A secret often outlives its rotation, and the target's logs may still show it.
	c.scrubber = scrub.New(c.value, c.sent, previous.value, previous.sent)
	a.current.Store(c)
	return c, nil
}
