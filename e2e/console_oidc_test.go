package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"encoding/json/v2"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/oauth2"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/sidecar/record"
)

const clientID, clientSecret = "countersign", "the-secret-of-the-client"

var base64URL = base64.RawURLEncoding.EncodeToString

type idToken struct {
	Issuer   string `json:"iss"`
	Audience string `json:"aud"`
	Subject  string `json:"sub"`
	Nonce    string `json:"nonce"`
	Expires  int64  `json:"exp"`
	Email    string `json:"email"`
	Verified bool   `json:"email_verified"`

	key       ed25519.PrivateKey
	challenge string
}

// An identityProvider redeems each code once, for its client and with its PKCE verifier.
type identityProvider struct {
	*httptest.Server
	key   ed25519.PrivateKey
	down  atomic.Bool
	codes sync.Map
}

func newIdentityProvider(t *testing.T) *identityProvider {
	public, key, err := ed25519.GenerateKey(nil)
	check(t, err)
	p := &identityProvider{key: key}
	p.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case p.down.Load():
			w.WriteHeader(http.StatusServiceUnavailable)
		case r.URL.Path == "/keys":
			fmt.Fprintf(w, `{"keys":[{"kty":"OKP","crv":"Ed25519","x":%q}]}`, base64URL(public))
		case r.URL.Path == "/token":
			p.redeem(w, r)
		default:
			fmt.Fprintf(w, `{"issuer":"%[1]s","authorization_endpoint":"%[1]s/authorize","token_endpoint":"%[1]s/token","jwks_uri":"%[1]s/keys",
				"id_token_signing_alg_values_supported":["EdDSA"]}`, "http://"+r.Host)
		}
	}))
	t.Cleanup(p.Close)
	return p
}

func (p *identityProvider) redeem(w http.ResponseWriter, r *http.Request) {
	granted, _ := p.codes.LoadAndDelete(r.FormValue("code"))
	token, known := granted.(*idToken)
	if _, secret, _ := r.BasicAuth(); !known || secret != clientSecret || oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) != token.challenge {
		http.Error(w, "refused, with "+secret, http.StatusBadRequest)
		return
	}
	claims, _ := json.Marshal(token)
	signed := base64URL([]byte(`{"alg":"EdDSA"}`)) + "." + base64URL(claims)
	fmt.Fprintf(w, `{"access_token":"unused","token_type":"Bearer","id_token":"%s.%s"}`, signed, base64URL(ed25519.Sign(token.key, []byte(signed))))
}

// authorize signs erin in, and returns where the provider sends the browser back to.
func (p *identityProvider) authorize(v *visitor, edit func(*idToken)) string {
	to, err := url.Parse(v.get("oidc/start?next=/console/search").is(http.StatusSeeOther).header.Get("Location"))
	check(v.t, err)
	query, code := to.Query(), rand.Text()
	equal(v.t, "the callback", query.Get("redirect_uri"), "https://console.example/console/oidc/callback")
	token := &idToken{p.URL, clientID, "1001", query.Get("nonce"), time.Now().Add(time.Hour).Unix(), "Erin.K@example.com", true, p.key, query.Get("code_challenge")}
	if edit != nil {
		edit(token)
	}
	p.codes.Store(code, token)
	return "oidc/callback?code=" + code + "&state=" + query.Get("state")
}

func TestConsoleSignsInByOIDC(t *testing.T) {
	t.Parallel()
	provider, s := newIdentityProvider(t), harness.New(t)
	s.Write("oidc.secret", clientSecret)
	s.Secrets = append(s.Secrets, clientSecret)
	s.Config.PublicURL = "https://console.example"
	s.Config.Console = &rig.Console{OIDC: map[string]string{"issuer": provider.URL, "client_id": clientID, "client_secret": "file:./oidc.secret"}}
	s.Config.SetGroup("default", "erin", "finn")
	s.Config.People["erin"], s.Config.People["finn"] = rig.Identity{Email: "erin.k@Example.com"}, rig.Identity{Subject: "2002"}
	provider.down.Store(true)
	s.Start()
	erin := newVisitor(t, s)
	erin.get("oidc/start").is(http.StatusServiceUnavailable, "cannot be reached")
	provider.down.Store(false)

	for name, edit := range map[string]func(*idToken){
		"unverified email": func(id *idToken) { id.Verified = false },
		"unlisted email":   func(id *idToken) { id.Email = "mallory@example.com" },
		"Kelvin sign":      func(id *idToken) { id.Email = "erin.\u212A@example.com" },
		"no identity":      func(id *idToken) { id.Email, id.Subject = "", "" },
		"other nonce":      func(id *idToken) { id.Nonce = "other" },
		"other audience":   func(id *idToken) { id.Audience = "other" },
		"other issuer":     func(id *idToken) { id.Issuer += "/other" },
		"other verifier":   func(id *idToken) { id.challenge = "other" },
		"other key":        func(id *idToken) { id.key = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)) },
		"expired":          func(id *idToken) { id.Expires = 1 },
	} {
		v := newVisitor(t, s)
		v.get(provider.authorize(v, edit)).is(http.StatusForbidden)
		equal(t, "signed in with "+name, v.isSignedIn(), false)
	}

	callback := provider.authorize(erin, nil)
	newVisitor(t, s).get(callback).is(http.StatusForbidden, "not started in this browser")
	erin.get(callback+"x").is(http.StatusForbidden, "not started in this browser")
	equal(t, "where erin lands", erin.get(callback).is(http.StatusSeeOther).header.Get("Location"), "/console/search")
	finn := newVisitor(t, s)
	finn.get(provider.authorize(finn, func(id *idToken) { id.Subject = "2002" })).is(http.StatusSeeOther)
	finn.get("").is(http.StatusOK, "<span>finn</span>")

	action := pending(t, s, refund(large))
	erin.vote(action, ballot(action, "approve")).is(http.StatusSeeOther)
	vote := watch(t, s, action).Is(record.Executed).Card.Votes[0]
	equal(t, "the vote", vote.Person+" "+vote.Via, "erin console:oidc")
	s.Target.ReceivedExactly(refund(large))
}
