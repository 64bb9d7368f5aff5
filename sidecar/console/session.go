package console

import (
	"crypto/rand"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/countersign-dev/countersign/sidecar/wire"
)

// A session is one sign-in.
type session struct {
	ID     string `json:"id"`
	Person string `json:"person"`
	// Via is how the person was authenticated. Their votes record it.
	Via string `json:"via"`
	// Identity stands for the person's entry in the config, and ends the session by changing.
	Identity string    `json:"identity"`
	Until    time.Time `json:"until"`
}

const (
	sessionCookie cookie[session] = "session"
	// visitorCookie binds the sign-in form to a browser that has no session yet.
	visitorCookie cookie[string] = "visitor"

	signInTime = time.Hour
)

// identity is "" for someone who cannot sign in.
func (c *Console) identity(name string) string {
	person := c.Config.People[name]
	if !c.Config.SignsIn(person) {
		return ""
	}
	parts := []string{"identity", name, person.Token.Reveal(), person.Email, person.Subject}
	if oidc := c.Config.Console.OIDC; oidc != nil {
		parts = append(parts, oidc.Issuer, oidc.ClientID)
	}
	return c.jar.mac(parts...)
}

func (s session) signedOutKey() string { return "signed-out/" + s.ID }

// sessionOf returns the zero session if nobody is signed in.
func (c *Console) sessionOf(r *http.Request) (session, error) {
	s, valid := sessionCookie.get(c.jar, r)
	if !valid || s.Identity == "" || s.Identity != c.identity(s.Person) {
		return session{}, nil
	}
	if ended, err := c.Desk.Taken(r.Context(), s.signedOutKey()); ended || err != nil {
		return session{}, err
	}
	return s, nil
}

func (c *Console) admit(v *visit, person, via, next string) error {
	life := c.Config.Console.Session
	s := session{ID: rand.Text(), Person: person, Via: via, Identity: c.identity(person), Until: c.Now().Add(life)}
	if err := sessionCookie.set(c.jar, v.w, s, life); err != nil {
		return err
	}
	c.Log.Info("signed in", "person", person, "via", via)
	return v.redirect(localPage(next))
}

// localPage returns next if that is a page of the console, and else the queue.
func localPage(next string) string {
	const longest = 1000
	u, err := url.ParseRequestURI(next)
	if err != nil || len(next) > longest || !strings.HasPrefix(next, root) || path.Clean(u.Path) != u.Path || strings.Contains(u.Path, `\`) {
		return root
	}
	return (&url.URL{Path: u.Path, RawQuery: u.Query().Encode()}).String()
}

// signOut is recorded in the ledger, so that a copy of the cookie ends too, on every replica.
func (c *Console) signOut(v *visit) error {
	const clockSkew = time.Hour
	sessionCookie.clear(c.jar, v.w)
	if _, err := c.Desk.Once(v.r.Context(), v.signedOutKey(), v.Until.Sub(c.Now())+clockSkew); err != nil {
		return err
	}
	return v.redirect(root + "sign-in")
}

type signInForm struct {
	Next, CSRF string
	OIDC       bool
}

func (c *Console) signInPage(v *visit) error { return c.askToSignIn(v, v.query("next"), nil) }

func (c *Console) askToSignIn(v *visit, next string, problem *wire.Problem) error {
	visitor, known := visitorCookie.get(c.jar, v.r)
	if !known {
		visitor = rand.Text()
	}
	if err := visitorCookie.set(c.jar, v.w, visitor, signInTime); err != nil {
		return err
	}
	c.render(v, page{Template: "sign-in", Title: "Sign in", Problem: problem}, signInForm{localPage(next), c.jar.formToken(visitor), c.provider != nil})
	return nil
}

func (c *Console) signInByToken(v *visit) error {
	next := v.posted("next")
	if visitor, known := visitorCookie.get(c.jar, v.r); !known || !c.jar.accepts(v.posted("csrf"), visitor) {
		return c.askToSignIn(v, next, errForged)
	}
	try := c.guesses.count(c.Now())
	if try == freeGuesses+1 {
		c.Log.Warn("many sign-ins have failed, so each is slowed and not logged for a minute", "from", v.r.RemoteAddr)
	}
	if try > freeGuesses {
		select {
		case <-time.After(guessPause):
		case <-v.r.Context().Done():
			return nil
		}
	}
	person, known := c.People.Holder(strings.TrimSpace(v.posted("token")))
	if known {
		c.guesses.forgive()
		return c.admit(v, person, "console:token", next)
	}
	if try <= freeGuesses {
		c.Log.Warn("a sign-in with an unknown token was refused", "from", v.r.RemoteAddr)
	}
	return c.askToSignIn(v, next, wire.Refuse(wire.Forbidden, "An agent's token never signs in.", "that is not a person's token"))
}

type invitation struct {
	person, next string
	until        time.Time
}

// Invite returns the path of a link that signs a person in once, on this
// process only, and opens an action.
func (c *Console) Invite(person, action string) string {
	code := rand.Text()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.invitations[code] = invitation{person, actionPath(action), c.Now().Add(signInTime)}
	return root + "enter?code=" + code
}

func (c *Console) signInByInvitation(v *visit) error {
	code := v.query("code")
	c.mu.Lock()
	invited := c.invitations[code]
	delete(c.invitations, code)
	c.mu.Unlock()
	if !c.Now().Before(invited.until) {
		return wire.Refuse(wire.Forbidden, "Go on in the window that first opened it, or sign in.", "this link has been used or has expired")
	}
	return c.admit(v, invited.person, "console:link", invited.next)
}
