package sidecar

import (
	"crypto/ed25519"
	"net/http"
	"strings"
	"time"

	"github.com/countersign-dev/countersign/sidecar/config"
	"github.com/countersign-dev/countersign/sidecar/console"
	"github.com/countersign-dev/countersign/sidecar/door"
)

func (s *Sidecar) routeConsole(admin *http.ServeMux, people door.Tokens, key ed25519.PrivateKey) (err error) {
	s.console, err = console.New(console.Options{
		Config: s.config, Desk: s.desk, Directory: s.options.Directory, People: people, Key: key,
		PolicyError: s.policy.broken, Now: time.Now, Log: s.log,
	})
	if err != nil {
		return err
	}
	admin.Handle(config.ConsolePath, s.console)
	admin.Handle("GET /{$}", http.RedirectHandler(config.ConsolePath, http.StatusSeeOther))
	return nil
}

func (s *Sidecar) consoleURL() string {
	return config.ConsoleURL(s.config.PublicURL, s.admin.address())
}

// Invite returns a link that signs a person in to the console once, and opens an action.
func (s *Sidecar) Invite(person, action string) string {
	return strings.TrimSuffix(s.consoleURL(), config.ConsolePath) + s.console.Invite(person, action)
}
