package executors

import (
	"time"

	"github.com/countersign-dev/countersign/internal/secretref"
)

// A TargetConfig says how to reach one target. Exactly one protocol is set.
type TargetConfig struct {
	Labels map[string]string
	// Timeout bounds the whole exchange. Zero means 30 seconds.
	Timeout time.Duration
	HTTP    *HTTPConfig
}

// An HTTPConfig describes an HTTP target.
type HTTPConfig struct {
	// URL is the scheme, the host and an optional base path.
	URL string
	// CA is the absolute path of a PEM file that replaces the system's roots, or "".
	CA string
	// AllowPlaintext lets a credential travel over http:// beyond loopback.
	AllowPlaintext bool
	Auth           HTTPAuth
}

// An HTTPAuth says how the credential is sent. At most one field is set.
type HTTPAuth struct {
	Bearer secretref.Ref
	Basic  *BasicAuth
	Header *NamedSecret
	Query  *NamedSecret
}

// A BasicAuth is a user and a password for HTTP Basic authentication.
type BasicAuth struct {
	User     string
	Password secretref.Ref
}

// A NamedSecret is a credential in a header or a query parameter.
type NamedSecret struct {
	Name  string
	Value secretref.Ref
	// Prefix goes before the value in a header, such as "token ".
	Prefix string
}

// Limits bound what an agent may send. A zero field takes its default.
type Limits struct {
	// Payload is in bytes; the default is 10 MiB.
	Payload int
	// JSONDepth is the deepest nesting of a JSON payload; the default is 128.
	JSONDepth int
}

// A ConfigError is a fault in one target's config. It never holds a secret.
type ConfigError struct {
	// Field is dotted, below the target: "http.url", "http.auth.bearer".
	Field           string
	Problem, Remedy string
}

func (e *ConfigError) Error() string { return e.Field + ": " + e.Problem + "; " + e.Remedy }
