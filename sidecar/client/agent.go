package client

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/countersign-dev/countersign/sidecar/wire"
)

// An Agent calls the agents' listener.
type Agent struct{ *conn }

// NewAgent returns a client of the listener at a URL, HOST:PORT or unix:PATH.
func NewAgent(address, token string, options ...Option) *Agent {
	return &Agent{dial(address, token, options)}
}

func waiting(wait time.Duration) url.Values { return url.Values{"wait": {wait.String()}} }

// Propose proposes an action and waits for people at most wait. With an
// idempotency key, which may be "", a repeat returns the same action.
func (a *Agent) Propose(ctx context.Context, p *wire.Proposal, key string, wait time.Duration) (*wire.Action, error) {
	return call[wire.Action](ctx, a.conn, request{method: http.MethodPost, path: "/v1/actions", query: waiting(wait), key: key, body: p})
}

// Read returns an action, after waiting at most wait for its end.
func (a *Agent) Read(ctx context.Context, id string, wait time.Duration) (*wire.Action, error) {
	return call[wire.Action](ctx, a.conn, request{method: http.MethodGet, path: actionPath(id), query: waiting(wait)})
}

// Execute presents an action again, which runs it if it is the approved one.
func (a *Agent) Execute(ctx context.Context, id string, p wire.Presentation, wait time.Duration) (*wire.Action, error) {
	return call[wire.Action](ctx, a.conn, request{method: http.MethodPost, path: actionPath(id) + "/execute", query: waiting(wait), body: &p})
}

// Withdraw takes back an action that has not started.
func (a *Agent) Withdraw(ctx context.Context, id string) (*wire.Action, error) {
	return call[wire.Action](ctx, a.conn, request{method: http.MethodDelete, path: actionPath(id)})
}
