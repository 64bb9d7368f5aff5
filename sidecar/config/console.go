package config

import (
	"cmp"
	"net"
	"net/url"
	"strings"
	"time"
)

// ConsolePath is where the admin listener serves the console.
const ConsolePath = "/console/"

// Console says how people sign in to the console.
type Console struct {
	// OIDC is nil where people sign in only by token.
	OIDC *OIDC
	// Session is how long a sign-in lasts.
	Session time.Duration
}

// OIDC names an OpenID Connect provider and this sidecar's client there.
type OIDC struct {
	Issuer, ClientID string
	ClientSecret     Secret
}

// ConsoleURL returns where people open the console of a sidecar that listens
// on admin, or "" if a browser cannot be told.
func ConsoleURL(publicURL string, admin Address) string {
	if publicURL != "" {
		return publicURL + ConsolePath
	}
	host, port, err := net.SplitHostPort(admin.Addr)
	if admin.Network != "tcp" || err != nil || port == "0" {
		return ""
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "localhost"
	}
	scheme := "http://"
	if admin.Secure() {
		scheme = "https://"
	}
	return scheme + net.JoinHostPort(host, port) + ConsolePath
}

// SignsIn reports whether the person can prove who they are on the admin listener.
func (c *Config) SignsIn(p Person) bool {
	return p.Token.Reveal() != "" || c.Console.OIDC != nil && (p.Email != "" || p.Subject != "")
}

func readConsole(root *section, admin Address) (publicURL string, _ Console) {
	s := root.key("console").section()
	defer s.close()
	console := Console{OIDC: optional(s.key("oidc"), readOIDC), Session: cmp.Or(s.key("session").duration(), 12*time.Hour)}
	if console.OIDC != nil {
		root.need("public_url", "the provider sends people back there; write public_url: https://HOST")
	}
	public := root.key("public_url")
	if publicURL = public.origin(); admin.Secure() && strings.HasPrefix(publicURL, "http:") && !public.faulty() {
		public.fault("the admin listener speaks TLS; write https://")
	}
	return publicURL, console
}

func readOIDC(s *section) OIDC {
	issuer := s.need("issuer", "give the provider's issuer URL, such as https://accounts.google.com")
	text := issuer.text()
	if text != "" && !isSafeURL(text) {
		issuer.fault("must be an https:// URL, or an http:// one on loopback")
	}
	client := s.need("client_id", "give the id of the client that you registered with the provider").text()
	secret := s.need("client_secret", `add client_secret: "env:NAME" or client_secret: "file:PATH"`)
	ref := secret.ownReference()
	return OIDC{Issuer: text, ClientID: client, ClientSecret: Secret{ref, new(secret.read(ref))}}
}

// isSafeURL holds for a URL to which a secret may be sent.
func isSafeURL(text string) bool {
	u, err := url.Parse(text)
	return err == nil && u.Hostname() != "" && u.User == nil && !strings.ContainsAny(text, "?#") &&
		(u.Scheme == "https" || u.Scheme == "http" && isLoopback(u.Hostname()))
}

// origin returns a scheme and host as a browser writes them.
func (v value) origin() string {
	// A Slack card has this much room for the link.
	const longest = 150
	text := strings.ToLower(strings.TrimSuffix(v.text(), "/"))
	if text != "" && (!isSafeURL(text) || strings.Count(text, "/") != len("//") || len(text) > longest) {
		v.fault("must be https://HOST, or http://HOST on loopback, with no path and at most %d characters", longest)
	}
	return text
}

// readLogin returns what the provider knows a person by. holders has whose each such name is.
func readLogin(s *section, person string, holders map[string]string) (email, subject string) {
	byEmail, bySubject := s.key("email"), s.key("subject")
	email, subject = strings.ToLower(byEmail.text()), bySubject.text()
	login := "email " + email + " subject " + subject
	switch other, taken := holders[login]; {
	case email == "" && subject == "":
	case email != "" && subject != "":
		bySubject.fault("give email or subject, not both; a subject is never passed on to someone else")
	case email != "" && !strings.Contains(email, "@"):
		byEmail.fault("%q is not an email address; write NAME@DOMAIN", email)
	case taken:
		written(byEmail, bySubject).fault("%s has this too; list each person once, since nobody counts twice", other)
	}
	holders[login] = person
	return email, subject
}
