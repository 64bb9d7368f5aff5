package mcp

import (
	"context"
	"encoding/json/jsontext"
	"io"
	"net/http"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-dev/countersign/sidecar/wire"
)

const instructions = "These tools act through Countersign, which may hold a call until a person approves it. " +
	"When an answer says NOT DONE YET, do not repeat the call or try another way: call " + wire.WaitTool + " with its id until you have the result."

// An endpoint is one MCP server. The SDK speaks the protocol for it, but lists
// and calls no tools: its types would round numbers and panic on some schemas.
type endpoint struct {
	server  *sdk.Server
	handler http.Handler
	catalog atomic.Pointer[catalog]
}

var self = sync.OnceValue(func() *sdk.Implementation {
	version := "(devel)"
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		version = info.Main.Version
	}
	return &sdk.Implementation{Name: "countersign", Version: version}
})

func (d *Door) newEndpoint() *endpoint {
	e := &endpoint{server: sdk.NewServer(self(), &sdk.ServerOptions{
		Instructions: instructions,
		Capabilities: &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{ListChanged: true}},
	})}
	e.server.AddReceivingMiddleware(func(next sdk.MethodHandler) sdk.MethodHandler {
		return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
			x := exchangeOf(ctx)
			switch request := request.(type) {
			case *sdk.ListToolsRequest:
				return &listing{Tools: d.current(x.ctx, e).definitions, revised: x.revised(), CacheScope: "private"}, nil
			case *sdk.CallToolRequest:
				answer, fault := d.call(x, e, request.Params.Name, request.Params.Arguments)
				if fault != nil {
					return nil, fault
				}
				return answer, nil
			case *sdk.SubscriptionsListenRequest:
				var cancel context.CancelFunc
				ctx, cancel = context.WithCancel(ctx)
				defer cancel()
				defer context.AfterFunc(d.open, cancel)()
				defer context.AfterFunc(x.ctx, cancel)()
			}
			return next(ctx, method, request)
		}
	})
	// The door has checked the host and bounded the body.
	e.handler = sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return e.server },
		&sdk.StreamableHTTPOptions{Stateless: true, JSONResponse: true, DisableLocalhostProtection: true, MaxRequestBodyBytes: -1})
	return e
}

// A listing is the result of tools/list.
type listing struct {
	sdk.ResultBase
	sdk.Cacheable
	revised
	Tools []jsontext.Value `json:"tools"`
}

// offer replaces the catalog if it differs, and tells the clients that listen.
func (e *endpoint) offer(next *catalog) {
	old := e.catalog.Load()
	if old != nil && old.equal(next) {
		return
	}
	e.catalog.Store(next)
	if old != nil {
		close(old.replaced)
		// Setting a tool is the SDK's only way to notify its subscribers.
		e.server.AddTool(&sdk.Tool{Name: wire.WaitTool, InputSchema: jsontext.Value(idSchema)}, nil)
	}
}

const (
	eventStream = "text/event-stream"
	// heartbeat keeps clients and proxies from taking a quiet stream for a dead one.
	heartbeat = 25 * time.Second
)

// announceChanges is the stream on which revisions before 2026-07-28 hear of
// changed tools. It opens with a change, since the client may have missed one.
func (d *Door) announceChanges(ctx context.Context, w http.ResponseWriter, e *endpoint) {
	w.Header().Set("Content-Type", eventStream)
	w.Header().Set("Cache-Control", "no-store")
	var announced *catalog
	for {
		event := ":\n\n"
		if current := e.catalog.Load(); current != announced {
			announced, event = current, `data: {"jsonrpc":"2.0","method":"notifications/tools/list_changed"}`+"\n\n"
		}
		if _, err := io.WriteString(w, event); err != nil || http.NewResponseController(w).Flush() != nil {
			return
		}
		select {
		case <-announced.replaced:
		case <-time.After(heartbeat):
		case <-ctx.Done():
			return
		case <-d.open.Done():
			return
		}
	}
}
