package executors_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/countersign-dev/countersign/executors"
)

// issuing numbers its tokens, and adds more to each answer.
func issuing(more string) http.HandlerFunc {
	var issued atomic.Int32
	return func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"access_token":"access-token-%d","token_type":"Bearer"%s}`, issued.Add(1), more)
	}
}

func oauthTarget(t *testing.T, target, issuer *server) executors.TargetConfig {
	c := bearerTarget(t, target.URL)
	c.HTTP.Auth = executors.HTTPAuth{OAuth2: &executors.OAuth2{
		TokenURL: issuer.URL + "/token/", ClientID: "my client", ClientSecret: c.HTTP.Auth.Bearer, Scopes: []string{"read", "write"}, Audience: "crm",
	}}
	if issuer.TLS != nil {
		c.HTTP.Auth.OAuth2.CA = writeFile(t, issuer.caPEM())
	}
	return c
}

func TestAnAccessTokenIsSharedScrubbedAndDroppedByA401(t *testing.T) {
	var refuse atomic.Bool
	issuer := serveTLS(t, issuing(`,"expires_in":"3600"`))
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if refuse.Swap(false) {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, r.Header.Get("Authorization"), " ", canary)
	})
	g := newGate(t, oauthTarget(t, s, issuer))
	equal(t, "asks while cold", g.prepare(get).AsksElsewhere(), true)
	g.runTogether(10)
	equal(t, "asks while warm", g.prepare(get).AsksElsewhere(), false)
	equal(t, "the echo", g.run(get).Body, "Bearer [redacted] [redacted]")
	issuer.want(t, 1, 1)
	asked := issuer.received()[0]
	equal(t, "the grant", asked.uri+" "+asked.body, "/token/ audience=crm&grant_type=client_credentials&scope=read+write")
	id, secret, _ := (&http.Request{Header: asked.header}).BasicAuth()
	equal(t, "the client", id+" "+secret, "my+client "+url.QueryEscape(canary))

	refuse.Store(true)
	equal(t, "the status", g.run(get).Status, http.StatusUnauthorized)
	equal(t, "calls", len(s.received()), 12)
	g.run(get)
	equal(t, "the next token", s.lastAuthorization(), "Bearer access-token-2")
}

func TestAnExpiredAccessTokenIsNotReused(t *testing.T) {
	s, issuer := serve(t, ok), serve(t, issuing(`,"expires_in":0`))
	c := oauthTarget(t, s, issuer)
	c.HTTP.Auth.OAuth2.SecretInBody = true
	g := newGate(t, c)
	g.run(get)
	g.run(get)
	equal(t, "the second token", s.lastAuthorization(), "Bearer access-token-2")
	equal(t, "the secret in the body", must(url.ParseQuery(issuer.received()[0].body)).Get("client_secret"), canary)
	equal(t, "the header", issuer.lastAuthorization(), "")
}

func TestATokenEndpointThatFailsSpendsNothing(t *testing.T) {
	s := serve(t, ok)
	for want, answer := range map[string]struct {
		status int
		body   string
	}{
		"401, invalid_client":    {401, `{"error":"invalid_client","error_description":"` + canary + `"}`},
		"answered 400":           {400, `{"error":"` + canary + `"}`},
		"redirects":              {307, ""},
		"no usable access_token": {200, `{"access_token":"a\r\nb: c"}`},
		"not a bearer":           {200, `{"access_token":"a","token_type":"DPoP"}`},
	} {
		issuer := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", s.URL)
			w.WriteHeader(answer.status)
			fmt.Fprint(w, answer.body)
		})
		newGate(t, oauthTarget(t, s, issuer)).notSent(issuer.URL, want)
		issuer.want(t, 1, 1)
	}
	s.want(t, 0, 0)
}

func TestTheGrantIsPartOfTheTargetsIdentity(t *testing.T) {
	s, issuer := serve(t, ok), serve(t, issuing(""))
	for name, change := range map[string]func(*executors.OAuth2){
		"token URL": func(o *executors.OAuth2) { o.TokenURL += "other" },
		"client":    func(o *executors.OAuth2) { o.ClientID = "other" },
		"scopes":    func(o *executors.OAuth2) { o.Scopes = []string{"admin"} },
		"audience":  func(o *executors.OAuth2) { o.Audience = "" },
	} {
		g := newGate(t, oauthTarget(t, s, issuer))
		approved := g.allow(get)
		change(g.options.Targets["api"].HTTP.Auth.OAuth2)
		g.reload()
		_, err := g.execute(approved)
		if refused, ok := errors.AsType[*executors.RefusedError](err); !ok || !strings.HasPrefix(refused.Fields[0], "target") {
			t.Errorf("%s: got %v", name, err)
		}
	}
	issuer.want(t, 0, 0)
}
