package client

import (
	"context"
	"net/http"

	"github.com/countersign-dev/countersign/sidecar/wire"
)

// Pauses returns the pauses in force.
func (p *Person) Pauses(ctx context.Context) (*wire.Pauses, error) {
	return call[wire.Pauses](ctx, p.conn, request{method: http.MethodGet, path: "/v1/pauses"})
}

// Pause stops what pause covers, and returns the pauses in force.
func (p *Person) Pause(ctx context.Context, pause wire.Pause) (*wire.Pauses, error) {
	return call[wire.Pauses](ctx, p.conn, request{method: http.MethodPost, path: "/v1/pauses", body: &pause})
}

// Resume ends the pause with the same agent and target, and returns those still in force.
func (p *Person) Resume(ctx context.Context, pause wire.Pause) (*wire.Pauses, error) {
	return call[wire.Pauses](ctx, p.conn, request{method: http.MethodPost, path: "/v1/pauses/resume", body: &pause})
}
