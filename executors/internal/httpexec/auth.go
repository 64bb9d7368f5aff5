package httpexec

import (
	"net/url"
	"strings"

	"github.com/countersign-dev/countersign/executors/internal/httpreq"
	"github.com/countersign-dev/countersign/executors/internal/protocol"
	"github.com/countersign-dev/countersign/executors/internal/secret"
	"github.com/countersign-dev/countersign/internal/secretref"
)

// newAuthenticator returns nil if no credential is configured.
func newAuthenticator(auth Auth, secrets *secret.Store) (*authenticator, error) {
	var a *authenticator
	var field string
	var ref secretref.Ref
	ways := 0
	if !auth.Bearer.IsZero() {
		a, field, ref = &authenticator{how: "bearer", header: "authorization", prefix: "Bearer "}, "auth.bearer", auth.Bearer
		ways++
	}
	if basic := auth.Basic; basic != nil {
		if strings.Contains(basic.User, ":") || hasControl(basic.User) {
			return nil, misconfigured("auth.basic.user", "the user holds a colon or a control character", "remove it; the password goes in password")
		}
		a, field, ref = &authenticator{how: "basic", user: basic.User, header: "authorization", prefix: "Basic "}, "auth.basic.password", basic.Password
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
		a, field, ref = &authenticator{how: "header " + name, header: name, prefix: h.Prefix}, "auth.header.value", h.Value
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
		a, field, ref = &authenticator{how: "query " + url.QueryEscape(q.Name), parameter: q.Name}, "auth.query.value", q.Value
		ways++
	}
	if c := auth.OAuth2; c != nil {
		o, err := newOAuth(*c)
		if err != nil {
			return nil, err
		}
		a, field, ref = &authenticator{oauth: o, how: "oauth2 " + o.identity, header: "authorization", prefix: "Bearer "}, "auth.oauth2.client_secret", c.ClientSecret
		ways++
	}
	switch {
	case ways == 0:
		return nil, nil
	case ways > 1:
		return nil, misconfigured("auth", "more than one credential is set", "keep one of bearer, basic, header, query and oauth2")
	case ref.IsZero():
		return nil, misconfigured(field, "no secret is named", `write "env:NAME", "file:PATH" or "vault:PATH#FIELD"`)
	}
	a.source, a.uses = secrets.Source(ref), []protocol.SecretUse{{Field: "http." + field, Ref: ref}}
	if basic := auth.Basic; basic != nil && !basic.UserRef.IsZero() {
		a.user, a.userSource = basic.UserRef.String(), secrets.Source(basic.UserRef)
		a.uses = append(a.uses, protocol.SecretUse{Field: "http.auth.basic.user", Ref: basic.UserRef})
	}
	return a, nil
}
