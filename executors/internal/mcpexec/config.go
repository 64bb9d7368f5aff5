package mcpexec

import (
	"context"
	"log/slog"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors/internal/httpexec"
	"github.com/countersign-dev/countersign/executors/internal/mcpconn"
	"github.com/countersign-dev/countersign/executors/internal/protocol"
	"github.com/countersign-dev/countersign/internal/secretref"
)

// A Config describes an MCP server: a Command to start, or a URL to reach.
type Config struct {
	Command []string
	Env     map[string]Variable
	// Dir is the command's working directory, or "" for the sidecar's.
	Dir string

	// These are as in [httpexec.Config].
	URL, CA        string
	AllowPlaintext bool
	Auth           httpexec.Auth
}

// A Variable is a Secret, or else a literal Value that is none.
type Variable struct {
	Secret secretref.Ref
	Value  string
}

// A server is a way to get a transport. Its exported methods are those of [protocol.Target].
type server interface {
	Identity() envelope.Target
	Local() bool
	Secrets() []protocol.SecretUse
	CheckCredential() error
	AsksElsewhere() bool
	Close()
	dial(ctx context.Context, limit int, changed func(), log *slog.Logger) (mcpconn.Transport, error)
}

func misconfigured(field, problem, remedy string) error {
	return &protocol.ConfigError{Field: "mcp." + field, Problem: problem, Remedy: remedy}
}

// checkKind refuses settings that belong to the other kind of server.
func (c *Config) checkKind() error {
	const forURL, forCommand = "this is only for a server with a url", "this is only for a server with a command"
	switch local := len(c.Command) > 0; {
	case local && c.URL != "":
		return misconfigured("url", "the server has both a command and a url", "keep one")
	case !local && c.URL == "":
		return misconfigured("command", "the server has neither a command nor a url", `write command: [PROGRAM, ARGUMENT], or url: "https://example.com/mcp"`)
	case local && c.Auth != httpexec.Auth{}:
		return misconfigured("auth", forURL, "give a command its secrets under env")
	case local && c.CA != "":
		return misconfigured("ca", forURL, "remove it")
	case local && c.AllowPlaintext:
		return misconfigured("allow_plaintext", forURL, "remove it")
	case !local && len(c.Env) > 0:
		return misconfigured("env", forCommand, "give a url its credential under auth")
	case !local && c.Dir != "":
		return misconfigured("dir", forCommand, "remove it")
	}
	return nil
}
