package client

import (
	"context"
	"net/http"
	"net/url"
	"strconv"

	"github.com/countersign-dev/countersign/sidecar/wire"
)

// Sealed returns a page of an export.
func (p *Person) Sealed(ctx context.Context, q wire.SealedQuery) (*wire.SealedPage, error) {
	query := url.Values{"deployment": {q.Deployment}, "from": {q.From}, "after": {q.After}, "payloads": {strconv.FormatBool(q.Payloads)}}
	return call[wire.SealedPage](ctx, p.conn, request{method: http.MethodGet, path: "/v1/audit", query: query})
}
