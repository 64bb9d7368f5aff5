package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
)

// ErrNotSent marks the failure of a request that never left this process.
var ErrNotSent = errors.New("not sent")

// MCP sends one message to the MCP door, or with nil opens its stream of
// notifications. target is "" for the tools of all targets. A message that may
// have arrived is never sent again.
func (a *Agent) MCP(ctx context.Context, target string, header http.Header, message []byte) (*http.Response, error) {
	method, path := http.MethodPost, "/mcp"
	if message == nil {
		method = http.MethodGet
	}
	if target != "" {
		path += "/" + url.PathEscape(target)
	}
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		// The transport asks for a second connection only if it wrote nothing on the first.
		GetConn: func(string) { connected.Store(false) },
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	})
	request, err := http.NewRequestWithContext(ctx, method, a.root()+path, bytes.NewReader(message))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	maps.Copy(request.Header, header)
	request.Header.Set("Authorization", "Bearer "+a.token())
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json, text/event-stream")
	response, err := a.http.Do(request)
	if err != nil && !connected.Load() {
		err = fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	return response, err
}

// root allows for people who give the MCP door's address as the sidecar's. A host may be named mcp too.
func (c *conn) root() string {
	if strings.HasSuffix(c.base, "//mcp") {
		return c.base
	}
	return strings.TrimSuffix(c.base, "/mcp")
}
