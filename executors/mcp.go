package executors

import (
	"context"
	"encoding/json/jsontext"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors/internal/mcpexec"
	"github.com/countersign-dev/countersign/executors/internal/mcpreq"
)

// A Tool is one that an MCP target offers.
type Tool struct {
	Target, Name string
	// Definition is the server's own object, scrubbed.
	Definition jsontext.Value
}

// Start connects to the MCP targets in the background, and again whenever one
// goes down, until ctx ends. Connections last until [Boundary.Close].
func (b *Boundary) Start(ctx context.Context) {
	for name, server := range b.servers {
		server.Start(ctx, mcpexec.Watcher{Log: b.log.With("target", name), Now: b.now, Changed: b.toolWatchers.call})
	}
}

// AwaitTools returns once each MCP target has been tried once, or ctx has ended.
func (b *Boundary) AwaitTools(ctx context.Context) {
	for _, server := range b.servers {
		select {
		case <-server.Tried():
		case <-ctx.Done():
		}
	}
}

// AwaitTarget is [Boundary.AwaitTools] for one target of any protocol, for a
// few seconds at most. It spares an agent that starts with the sidecar a refusal.
func (b *Boundary) AwaitTarget(ctx context.Context, name string) {
	const longest = 5 * time.Second
	if server := b.servers[name]; server != nil {
		select {
		case <-server.Tried():
		case <-time.After(longest):
		case <-ctx.Done():
		}
	}
}

// Tools returns those of the servers that are up, by target and name. It uses no network.
func (b *Boundary) Tools() []Tool {
	var tools []Tool
	for _, name := range slices.Sorted(maps.Keys(b.servers)) {
		for _, tool := range b.servers[name].Tools() {
			tools = append(tools, Tool{name, tool.Name, tool.Definition.Clone()})
		}
	}
	return tools
}

// OnToolsChanged has f called after each change to [Boundary.Tools], also when
// a server comes or goes. Calls to f may overlap, and it must not block.
func (b *Boundary) OnToolsChanged(f func()) {
	b.toolWatchers.mu.Lock()
	defer b.toolWatchers.mu.Unlock()
	b.toolWatchers.all = append(b.toolWatchers.all, f)
}

type watchers struct {
	mu  sync.Mutex
	all []func()
}

func (w *watchers) call() {
	w.mu.Lock()
	all := w.all
	w.mu.Unlock()
	for _, f := range all {
		f()
	}
}

// ToolChanged says how an action's tool has been seen to change since it was
// proposed. It is nil for other protocols, and while the server is down.
func (b *Boundary) ToolChanged(a *envelope.Action, proposed time.Time) error {
	if server := b.servers[a.Target.Name]; server != nil && a.Operation == mcpreq.Operation {
		return server.Changed(mcpreq.ToolOf(a), a.Target.Tool, proposed)
	}
	return nil
}

// Down returns [ErrNotSent] if the request was prepared while its MCP server
// was down. It can then find an earlier action, but not become a new one.
func (r *Request) Down() error {
	if call, ok := r.prepared.(*mcpexec.Request); ok {
		return call.Down
	}
	return nil
}

// tool returns the hash of the tool's definition. A call that was prepared
// without a listing keeps the action's, to which connecting holds the server.
func (r *Request) tool(a *envelope.Action) string {
	switch call, ok := r.prepared.(*mcpexec.Request); {
	case !ok:
		return ""
	case call.Definition == "":
		return a.Target.Tool
	default:
		return call.Definition
	}
}

// An MCPReport is what one attempt to reach an MCP target found.
type MCPReport struct {
	Target, Revision string
	Tools            int
	Err              error
}

// ExamineMCP connects to each MCP target once, in place of [Boundary.Start],
// and lists its tools. It calls none.
func (b *Boundary) ExamineMCP(ctx context.Context) []MCPReport {
	reports := make([]MCPReport, len(b.servers))
	var examining sync.WaitGroup
	for i, name := range slices.Sorted(maps.Keys(b.servers)) {
		examining.Go(func() {
			r := &reports[i]
			r.Target = name
			r.Revision, r.Tools, r.Err = b.servers[name].Examine(ctx)
		})
	}
	examining.Wait()
	return reports
}
