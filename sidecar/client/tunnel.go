package client

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"net/url"

	"github.com/countersign-dev/countersign/sidecar/wire"
)

// ProxySetup returns what a program needs to use the sidecar as its HTTPS_PROXY.
func (a *Agent) ProxySetup(ctx context.Context) (*wire.ProxySetup, error) {
	return call[wire.ProxySetup](ctx, a.conn, request{method: http.MethodGet, path: "/v1/proxy"})
}

// Token returns the agent's token, which is also its password at the proxy.
func (a *Agent) Token() string { return a.token() }

// Dial returns a connection to the listener, on which to speak HTTP/1.1.
func (a *Agent) Dial(ctx context.Context) (net.Conn, error) {
	base, err := url.Parse(a.base)
	if err != nil {
		return nil, err
	}
	// A scheme also names its default port.
	address := net.JoinHostPort(base.Hostname(), cmp.Or(base.Port(), base.Scheme))
	if base.Scheme == "https" {
		return a.openTLS(ctx, "tcp", address)
	}
	return a.open(ctx, "tcp", address)
}
