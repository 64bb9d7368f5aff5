// Package console is the door for people with a browser.
//   - A person sees and does exactly what the API lets them, through the same desk.
//   - A vote names the digest of the page that it was cast on.
//   - Whatever an agent or a target wrote is text, with every character visible.
//   - Nothing changes without a POST from this origin that bears the session's token.
//   - Every page works without script.
package console

import (
	"crypto/ed25519"
	"embed"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/sidecar/config"
	"github.com/countersign-dev/countersign/sidecar/door"
	"github.com/countersign-dev/countersign/sidecar/gate"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

const root = config.ConsolePath

//go:embed templates static
var files embed.FS

// Options are what a console is made of.
type Options struct {
	Config    *config.Config
	Desk      *gate.Desk
	Directory approvers.Directory
	// People has no agent's token.
	People door.Tokens
	// Key is the signing key, from which that of the cookies is derived.
	Key ed25519.PrivateKey
	// PolicyError returns why the policy on disk is not in force, or nil.
	PolicyError func() error
	Now         func() time.Time
	Log         *slog.Logger
}

// A Console serves everything under [config.ConsolePath].
type Console struct {
	Options
	mux     *http.ServeMux
	origins *http.CrossOriginProtection
	jar     *jar
	// provider is nil without OIDC.
	provider *provider
	guesses  guesses

	mu          sync.Mutex
	invitations map[string]invitation
}

// New returns a console. It does not yet talk to the OIDC provider.
func New(o Options) (*Console, error) {
	c := &Console{Options: o, mux: http.NewServeMux(), origins: http.NewCrossOriginProtection(), invitations: map[string]invitation{}}
	var err error
	if c.jar, err = newJar(o.Key, o.Config, o.Now); err != nil {
		return nil, err
	}
	if public := o.Config.PublicURL; public != "" {
		// A proxy may rewrite Host, with which an older browser's Origin is compared.
		if err := c.origins.AddTrustedOrigin(public); err != nil {
			return nil, fmt.Errorf("public_url: %w", err)
		}
	}
	if settings := o.Config.Console.OIDC; settings != nil {
		c.provider = newProvider(settings, o.Config.PublicURL+root+"oidc/callback", o.Now)
		c.public("GET", "oidc/start", c.startOIDC)
		c.public("GET", "oidc/callback", c.finishOIDC)
	}
	c.public("GET", "sign-in", c.signInPage)
	c.public("POST", "sign-in", c.signInByToken)
	c.public("GET", "enter", c.signInByInvitation)
	c.private("POST", "sign-out", c.signOut)
	c.private("GET", "{$}", c.queue)
	c.private("GET", "unknown", c.unknown)
	c.private("GET", "search", c.search)
	c.private("GET", "actions/{id}", c.action)
	c.private("GET", "actions/{id}/payload", c.payload)
	c.private("POST", "actions/{id}/votes", c.vote)
	c.private("GET", "policy", c.policy)
	c.private("GET", "pauses", c.pauses)
	c.private("GET", "pauses/confirm", c.confirmPause)
	c.private("POST", "actions/{id}/resolution", c.resolve)
	c.private("POST", "pauses", c.pause)
	c.private("POST", "pauses/resume", c.resume)
	c.public("GET", "", func(*visit) error {
		return wire.Refuse(wire.NotFound, "Check the address.", "the console has no such page")
	})
	for _, name := range []string{"console.css", "live.js", "icon.svg"} {
		c.mux.HandleFunc("GET "+root+name, func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, files, "static/"+name) })
	}
	return c, nil
}

var guardHeaders = map[string]string{
	"Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
	"X-Frame-Options":              "DENY",
	"X-Content-Type-Options":       "nosniff",
	"Cache-Control":                "no-store",
	"Referrer-Policy":              "same-origin",
	"Cross-Origin-Resource-Policy": "same-origin",
}

func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	for name, value := range guardHeaders {
		w.Header().Set(name, value)
	}
	r.Body = http.MaxBytesReader(w, r.Body, door.SmallRequest)
	c.mux.ServeHTTP(w, r)
}

// A visit is one request. Its session is zero until the person is known.
type visit struct {
	w http.ResponseWriter
	r *http.Request
	session
}

func (v *visit) query(name string) string  { return v.r.URL.Query().Get(name) }
func (v *visit) posted(name string) string { return v.r.PostFormValue(name) }

func (v *visit) redirect(to string) error {
	http.Redirect(v.w, v.r, to, http.StatusSeeOther)
	return nil
}

var errForged = wire.Refuse(wire.Forbidden, "Open the page again, and repeat what you did.", "the form is out of date or came from another site, so nothing was done")

func (c *Console) public(method, path string, handle func(*visit) error) {
	c.mux.HandleFunc(method+" "+root+path, func(w http.ResponseWriter, r *http.Request) {
		v := &visit{w: w, r: r}
		var err error = errForged
		if c.origins.Check(r) == nil {
			err = handle(v)
		}
		if err != nil {
			problem := c.Desk.Problem(err)
			c.render(v, page{Template: "problem", Title: problem.Title, Problem: problem}, nil)
		}
	})
}

func (c *Console) private(method, path string, handle func(*visit) error) {
	c.public(method, path, func(v *visit) (err error) {
		v.session, err = c.sessionOf(v.r)
		switch {
		case err != nil:
			return err
		case v.Person == "" && method == http.MethodGet:
			return v.redirect(root + "sign-in?next=" + url.QueryEscape(v.r.URL.RequestURI()))
		case v.Person == "":
			return wire.Refuse(wire.Forbidden, "Sign in, and repeat what you did.", "you are not signed in, so nothing was done")
		case method == http.MethodPost && !c.jar.accepts(v.posted("csrf"), v.ID):
			return errForged
		}
		return handle(v)
	})
}
