package executors

import (
	"time"

	"github.com/countersign-dev/countersign/executors/internal/httpexec"
	"github.com/countersign-dev/countersign/executors/internal/mcpexec"
	"github.com/countersign-dev/countersign/executors/internal/protocol"
	"github.com/countersign-dev/countersign/executors/internal/sshexec"
)

// A TargetConfig says how to reach one target. Exactly one protocol is set.
type TargetConfig struct {
	Labels map[string]string
	// Timeout bounds the whole exchange. Zero means 30 seconds.
	Timeout time.Duration
	HTTP    *HTTPConfig
	SSH     *SSHConfig
	MCP     *MCPConfig
}

type (
	// An HTTPConfig describes an HTTP target: URL, ConnectTo, CA, AllowPlaintext, AcceptDoubts and Auth.
	HTTPConfig = httpexec.Config
	// An HTTPAuth sets at most one of Bearer, Basic, Header, Query and OAuth2.
	HTTPAuth = httpexec.Auth
	// A BasicAuth is a User or UserRef, and a Password.
	BasicAuth = httpexec.BasicAuth
	// An OAuth2 is a TokenURL, ClientID, ClientSecret, Scopes, Audience, CA and SecretInBody.
	OAuth2 = httpexec.OAuth2
	// A NamedSecret is a Name, a Value and, in a header, a Prefix.
	NamedSecret = httpexec.NamedSecret

	// An SSHConfig describes an SSH target: Address, User, HostKeys or HostCAs, and Auth.
	SSHConfig = sshexec.Config
	// An SSHAuth sets one of Sign and Key.
	SSHAuth = sshexec.Auth

	// An MCPConfig describes an MCP server: Command, Env and Dir, or URL, CA, AllowPlaintext and Auth.
	MCPConfig = mcpexec.Config
	// An MCPVariable is a Secret or a literal Value.
	MCPVariable = mcpexec.Variable

	// Limits bound what an agent may make us hold: Payload in bytes (10 MiB if
	// zero), JSONDepth (128 if zero) and Result in bytes (1 MiB if zero).
	Limits = protocol.Limits
	// A ConfigError gives the Field, the Problem and the Remedy of a fault in
	// one target's config. It never holds a secret.
	ConfigError = protocol.ConfigError
)
