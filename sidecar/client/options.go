package client

import (
	"crypto/tls"
	"time"
)

// An Option changes how a listener is reached.
type Option func(*conn)

// WithTLS verifies an https:// listener by the settings that trust returns, in
// place of the system's roots. It is called for each connection, so it can follow renewed files.
func WithTLS(trust func() (*tls.Config, error)) Option {
	return func(c *conn) { c.trust = trust }
}

// WithTokens asks current for the token of each request, for one that rotates, and for when it
// was written, if that is known. Requests wait briefly for the sidecar to learn of a new token.
func WithTokens(current func() (token string, written time.Time)) Option {
	return func(c *conn) { c.token = (&rotation{conn: c, current: current}).token }
}
