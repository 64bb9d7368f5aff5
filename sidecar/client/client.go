// Package client calls a sidecar's API, as an agent or as a person.
//
// A refused request is returned as a [*wire.Problem]. An action that was denied
// or did not run is not an error: read its State.
package client

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/countersign-dev/countersign/sidecar/wire"
)

const connectTimeout = 10 * time.Second

// conn is one listener and one token.
type conn struct {
	base  string
	token func() string
	trust func() (*tls.Config, error)
	http  *http.Client
	// open makes a connection without TLS.
	open func(ctx context.Context, network, address string) (net.Conn, error)
}

// dial takes a URL, HOST:PORT or unix:PATH.
func dial(address, token string, options []Option) *conn {
	// No proxy from the environment and no redirect, so the token goes nowhere else.
	transport := &http.Transport{MaxIdleConnsPerHost: 128, IdleConnTimeout: time.Minute}
	dialer := &net.Dialer{Timeout: connectTimeout}
	c := &conn{base: strings.TrimSuffix(address, "/"), token: func() string { return token }, open: dialer.DialContext, http: &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	if path, unix := strings.CutPrefix(address, "unix:"); unix {
		c.base = "http://countersign"
		c.open = func(ctx context.Context, _, _ string) (net.Conn, error) { return dialer.DialContext(ctx, "unix", path) }
	} else if !strings.Contains(address, "://") {
		c.base = "http://" + c.base
	}
	c.trust = func() (*tls.Config, error) { return &tls.Config{MinVersion: tls.VersionTLS12}, nil }
	for _, option := range options {
		option(c)
	}
	transport.DialContext, transport.DialTLSContext = c.open, c.openTLS
	return c
}

func (c *conn) openTLS(ctx context.Context, network, address string) (net.Conn, error) {
	settings, err := c.trust()
	if err != nil {
		return nil, err
	}
	return (&tls.Dialer{NetDialer: &net.Dialer{Timeout: connectTimeout}, Config: settings}).DialContext(ctx, network, address)
}

// Close releases idle connections.
func (c *conn) Close() { c.http.CloseIdleConnections() }

// Ready reads /readyz. A sidecar that is not ready is an answer, not an error.
func (c *conn) Ready(ctx context.Context) (*wire.Readiness, error) {
	return call[wire.Readiness](ctx, c, request{method: http.MethodGet, path: "/readyz"})
}

type request struct {
	method, path string
	query        url.Values
	key          string
	// body is encoded as JSON unless it is nil.
	body any
}

func actionPath(id string) string { return "/v1/actions/" + url.PathEscape(id) }

func call[T any](ctx context.Context, c *conn, r request) (*T, error) {
	token := c.token()
	answer, err := send[T](ctx, c, r, token)
	// Only a read is repeated: a call can lose its token while it waits, after it was accepted.
	if problem, refused := errors.AsType[*wire.Problem](err); refused && problem.Code == wire.Unauthenticated && r.method == http.MethodGet {
		if next := c.token(); next != token {
			if r.query.Has("wait") {
				r.query.Set("wait", "0s") // part of it is spent
			}
			return send[T](ctx, c, r, next)
		}
	}
	return answer, err
}

func send[T any](ctx context.Context, c *conn, r request, token string) (*T, error) {
	var body io.Reader
	if r.body != nil {
		encoded, err := json.Marshal(r.body)
		if err != nil {
			return nil, err
		}
		body = bytes.NewReader(encoded)
	}
	req, err := http.NewRequestWithContext(ctx, r.method, c.base+r.path, body)
	if err != nil {
		return nil, err
	}
	req.URL.RawQuery = r.query.Encode()
	req.Header.Set("Authorization", "Bearer "+token)
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if r.key != "" {
		req.Header.Set("Idempotency-Key", r.key)
	}
	response, err := c.http.Do(req)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()

	switch response.Header.Get("Content-Type") {
	case "application/json":
		answer := new(T)
		return answer, json.UnmarshalRead(response.Body, answer)
	case "application/problem+json":
		problem := new(wire.Problem)
		if err := json.UnmarshalRead(response.Body, problem); err != nil {
			return nil, err
		}
		return nil, problem
	}
	return nil, fmt.Errorf("%s answered %s, and is not a Countersign listener", c.base, response.Status)
}
