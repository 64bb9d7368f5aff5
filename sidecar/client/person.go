package client

import (
	"context"
	"net/http"
	"net/url"
	"strconv"

	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// A Person calls the admin listener.
type Person struct{ *conn }

// NewPerson returns a client of the listener at a URL, HOST:PORT or unix:PATH.
func NewPerson(address, token string, options ...Option) *Person {
	return &Person{dial(address, token, options)}
}

// List returns at most limit actions in the given states, or in any, newest
// first. before is "" or the previous page's Before.
func (p *Person) List(ctx context.Context, before string, limit int, states ...record.State) (*wire.Listing, error) {
	query := url.Values{}
	for _, state := range states {
		query.Add("state", string(state))
	}
	return p.list(ctx, query, before, limit)
}

// Unresolved is [Person.List] for the actions that wait for a person's finding.
func (p *Person) Unresolved(ctx context.Context, before string, limit int) (*wire.Listing, error) {
	return p.list(ctx, url.Values{"unresolved": {"true"}}, before, limit)
}

// Resolve records an operator's finding on one of them.
func (p *Person) Resolve(ctx context.Context, id string, resolution wire.Resolution) (*wire.Review, error) {
	return call[wire.Review](ctx, p.conn, request{method: http.MethodPost, path: actionPath(id) + "/resolution", body: &resolution})
}

func (p *Person) list(ctx context.Context, query url.Values, before string, limit int) (*wire.Listing, error) {
	query.Set("limit", strconv.Itoa(limit))
	if before != "" {
		query.Set("before", before)
	}
	return call[wire.Listing](ctx, p.conn, request{method: http.MethodGet, path: "/v1/actions", query: query})
}

// Review returns an action with its card and claims.
func (p *Person) Review(ctx context.Context, id string) (*wire.Review, error) {
	return call[wire.Review](ctx, p.conn, request{method: http.MethodGet, path: actionPath(id)})
}

// Vote approves or denies one digest.
func (p *Person) Vote(ctx context.Context, id string, ballot wire.Ballot) (*wire.Review, error) {
	return call[wire.Review](ctx, p.conn, request{method: http.MethodPost, path: actionPath(id) + "/votes", body: &ballot})
}

// Claims returns the stretch of the audit log that follows after, which is "" at first.
func (p *Person) Claims(ctx context.Context, after string) (*wire.AuditPage, error) {
	return call[wire.AuditPage](ctx, p.conn, request{method: http.MethodGet, path: "/v1/claims", query: url.Values{"after": {after}}})
}
