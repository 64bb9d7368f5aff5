package mcpexec

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors/internal/httpexec"
	"github.com/countersign-dev/countersign/executors/internal/mcpconn"
	"github.com/countersign-dev/countersign/executors/internal/protocol"
	"github.com/countersign-dev/countersign/executors/internal/secret"
)

// A remote is a server at a URL. Its address, trust and credential are those of an HTTP target.
type remote struct {
	protocol.Target
	// slash is the URL's final one, which an HTTP target drops and a server may insist on.
	slash   string
	timeout time.Duration
}

func newRemote(c Config, timeout time.Duration, secrets *secret.Store) (server, error) {
	origin, err := httpexec.New(httpexec.Config{URL: c.URL, CA: c.CA, AllowPlaintext: c.AllowPlaintext, Auth: c.Auth}, protocol.Limits{}, timeout, secrets)
	if err != nil {
		return nil, underMCP(err)
	}
	r := &remote{Target: origin, timeout: timeout}
	if strings.HasSuffix(c.URL, "/") || strings.Count(c.URL, "/") == len("//") {
		r.slash = "/"
	}
	return r, nil
}

func mcpField(field string) string { return "mcp" + strings.TrimPrefix(field, "http") }

func underMCP(err error) error {
	if fault, ok := errors.AsType[*protocol.ConfigError](err); ok {
		fault.Field = mcpField(fault.Field)
	}
	return err
}

func (r *remote) Identity() envelope.Target {
	identity := r.Target.Identity()
	identity.Address += r.slash
	return identity
}

func (r *remote) CheckCredential() error { return underMCP(r.Target.CheckCredential()) }

func (r *remote) Secrets() []protocol.SecretUse {
	uses := slices.Clone(r.Target.Secrets())
	for i := range uses {
		uses[i].Field = mcpField(uses[i].Field)
	}
	return uses
}

func (r *remote) dial(_ context.Context, limit int, changed func(), _ *slog.Logger) (mcpconn.Transport, error) {
	return mcpconn.Reach(mcpconn.Endpoint{Origin: r.Target, Path: r.slash, Timeout: r.timeout}, limit, changed), nil
}
