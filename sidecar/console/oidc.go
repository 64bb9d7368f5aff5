package console

import (
	"context"
	"crypto/rand"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/countersign-dev/countersign/sidecar/config"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// A provider is discovered at the first sign-in, so that its outage stops nothing else.
type provider struct {
	settings   *config.OIDC
	callback   string
	client     *http.Client
	now        func() time.Time
	discovered atomic.Pointer[oidc.Provider]
}

func newProvider(settings *config.OIDC, callback string, now func() time.Time) *provider {
	// A redirect could carry the client's secret elsewhere.
	client := &http.Client{Timeout: 10 * time.Second, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	return &provider{settings: settings, callback: callback, client: client, now: now}
}

func (p *provider) discover(ctx context.Context) (*oauth2.Config, error) {
	if p.discovered.Load() == nil {
		found, err := oidc.NewProvider(oidc.ClientContext(ctx, p.client), p.settings.Issuer)
		if err != nil {
			return nil, err
		}
		p.discovered.Store(found)
	}
	return &oauth2.Config{
		ClientID: p.settings.ClientID, ClientSecret: p.settings.ClientSecret.Reveal(),
		Endpoint: p.discovered.Load().Endpoint(), RedirectURL: p.callback, Scopes: []string{oidc.ScopeOpenID, "email"},
	}, nil
}

// A flow is a sign-in that is with the provider.
type flow struct{ State, Nonce, Verifier, Next string }

const flowCookie cookie[flow] = "oidc"

// An account is whom the provider vouched for.
type account struct {
	Subject string `json:"sub"`
	Email   string `json:"email"`
	// Verified is a string at some providers.
	Verified jsontext.Value `json:"email_verified"`
}

func (a *account) verifiedEmail() string {
	if strings.Trim(string(a.Verified), `"`) != "true" {
		return ""
	}
	// Only ASCII is folded: the Kelvin sign must not become someone else's k.
	return strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII {
			return r
		}
		return unicode.ToLower(r)
	}, a.Email)
}

func (p *provider) redeem(ctx context.Context, f flow, code string) (*account, error) {
	client, err := p.discover(ctx)
	if err != nil {
		return nil, err
	}
	ctx = oidc.ClientContext(ctx, p.client)
	tokens, err := client.Exchange(ctx, code, oauth2.VerifierOption(f.Verifier))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		// The rest of the answer may echo the secret.
		return nil, fmt.Errorf("the token endpoint answered %d %.40q", refusal.Response.StatusCode, refusal.ErrorCode)
	} else if err != nil {
		return nil, err
	}
	raw, _ := tokens.Extra("id_token").(string)
	token, err := p.discovered.Load().Verifier(&oidc.Config{ClientID: p.settings.ClientID, Now: p.now}).Verify(ctx, raw)
	if err != nil {
		return nil, err
	}
	if !same(token.Nonce, f.Nonce) {
		return nil, errors.New("the ID token is for another sign-in")
	}
	who := new(account)
	return who, token.Claims(who)
}

func (c *Console) startOIDC(v *visit) error {
	f := flow{State: rand.Text(), Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier(), Next: localPage(v.query("next"))}
	client, err := c.provider.discover(v.r.Context())
	if err != nil {
		c.Log.Error("the OIDC provider cannot be discovered", "error", err)
		return c.askToSignIn(v, f.Next, wire.Refuse(wire.Unavailable, "Try again shortly; the sidecar's log says why.", "the sign-in provider cannot be reached"))
	}
	if err := flowCookie.set(c.jar, v.w, f, signInTime); err != nil {
		return err
	}
	return v.redirect(client.AuthCodeURL(f.State, oidc.Nonce(f.Nonce), oauth2.S256ChallengeOption(f.Verifier)))
}

func (c *Console) finishOIDC(v *visit) error {
	f, started := flowCookie.get(c.jar, v.r)
	refuse := func(next, why string) error {
		return c.askToSignIn(v, f.Next, wire.Refuse(wire.Forbidden, next, "%s", why))
	}
	if !started || !same(v.query("state"), f.State) {
		return refuse("Sign in again.", "this sign-in was not started in this browser, or took too long")
	}
	flowCookie.clear(c.jar, v.w)
	if refusal := v.query("error"); refusal != "" {
		return refuse("Ask whoever runs the provider.", fmt.Sprintf("the provider refused with %.40q", refusal))
	}
	who, err := c.provider.redeem(v.r.Context(), f, v.query("code"))
	if err != nil {
		c.Log.Warn("an OIDC sign-in failed", "error", err)
		return refuse("Sign in again; the sidecar's log says why.", "the provider's answer was not accepted")
	}
	person := c.personFor(who)
	if person == "" {
		c.Log.Warn("an OIDC account is nobody in the config", "subject", who.Subject, "email", who.Email, "verified", who.verifiedEmail() != "")
		return refuse("Ask the operator to list its verified email or its subject under people.", fmt.Sprintf("the account %s (subject %s) is not listed", who.Email, who.Subject))
	}
	return c.admit(v, person, "console:oidc", f.Next)
}

// personFor prefers the subject, so that one account is always one person.
func (c *Console) personFor(who *account) (byEmail string) {
	for name, person := range c.Config.People {
		if person.Subject != "" && person.Subject == who.Subject {
			return name
		}
		if person.Email != "" && person.Email == who.verifiedEmail() {
			byEmail = name
		}
	}
	return byEmail
}
