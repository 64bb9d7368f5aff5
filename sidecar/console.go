package sidecar

import (
	"strings"

	"github.com/countersign-dev/countersign/sidecar/config"
)

func (s *Sidecar) consoleURL() string {
	return config.ConsoleURL(s.current.Load().config.PublicURL, s.admin.address())
}

// Invite returns a link that signs a person in to the console once, and opens an action.
func (s *Sidecar) Invite(person, action string) string {
	return strings.TrimSuffix(s.consoleURL(), config.ConsolePath) + s.current.Load().doors.console.Invite(person, action)
}
