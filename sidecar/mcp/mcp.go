// Package mcp is the door for MCP clients: every target as tools, over streamable HTTP.
//   - A tool call is a proposal and nothing else; a request id never makes it a repeat.
//   - Arguments, schemas and results pass as raw JSON, so no number is rounded.
//   - A target's tool answers without isError only when the target did.
//   - A call is answered before its client gives up, and the gate hears of an answer that was lost.
package mcp

import (
	"context"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/countersign-dev/countersign/executors"
	"github.com/countersign-dev/countersign/internal/suggest"
	"github.com/countersign-dev/countersign/sidecar/config"
	"github.com/countersign-dev/countersign/sidecar/door"
	"github.com/countersign-dev/countersign/sidecar/gate"
	"github.com/countersign-dev/countersign/sidecar/load"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// Clients give up on a request after 60 s.
const (
	// longestWait caps the wait for people, whatever times.wait says.
	longestWait = 40 * time.Second
	// shortestPatience is what a running action and the wait tool get where times.wait is less.
	shortestPatience = 5 * time.Second
	// startGrace is how long after the door opens a request waits for upstreams to list their tools.
	startGrace = 10 * time.Second
	// longestCall ends a call that could not even be started.
	longestCall = 50 * time.Second
)

// Targets says what there is to offer. An [executors.Boundary] is one.
type Targets interface {
	Offers() []executors.Offer
	Tools() []executors.Tool
	OnToolsChanged(func())
	AwaitTools(context.Context)
}

// Options are a door's parts.
type Options struct {
	Gate    *gate.Gate
	Targets Targets
	Agents  *door.Agents
	Load    *load.Limiter
	Limits  config.Limits
	Times   config.Times
	Log     *slog.Logger
	// InFlight is shared with the doors before and after this one.
	InFlight *Cancellations
}

// A Door serves /mcp, and /mcp/{target} for one target's tools under their own names.
type Door struct {
	Options
	wait, patience time.Duration
	startedBy      time.Time
	// endpoints has one for each target, and under "" the one for all.
	endpoints  map[string]*endpoint
	refreshing sync.Mutex
	// open ends when streams must.
	open       context.Context
	endStreams context.CancelFunc
}

// New returns a door that follows the targets' tools as they change.
func New(o Options) *Door {
	d := &Door{Options: o, wait: min(o.Times.Wait, longestWait), startedBy: time.Now().Add(startGrace)}
	d.patience = max(d.wait, shortestPatience)
	d.open, d.endStreams = context.WithCancel(context.Background())
	d.endpoints = map[string]*endpoint{"": d.newEndpoint()}
	for _, offer := range o.Targets.Offers() {
		d.endpoints[offer.Target.Name] = d.newEndpoint()
	}
	o.Targets.OnToolsChanged(d.refresh)
	d.refresh()
	return d
}

// Route adds the door to the agents' listener.
func (d *Door) Route(mux *http.ServeMux) {
	for _, pattern := range []string{"/mcp", "/mcp/{$}", "/mcp/{target}", "/mcp/{target}/{$}"} {
		mux.HandleFunc(pattern, d.serve)
	}
}

// EndStreams ends the streams of notifications, which would otherwise hold up a shutdown.
func (d *Door) EndStreams() { d.endStreams() }

func (d *Door) serve(w http.ResponseWriter, r *http.Request) {
	caller, problem := d.Agents.Identify(door.Bearer(r))
	ctx, stop := caller.While(r.Context())
	defer stop()
	e := d.endpoints[r.PathValue("target")]
	switch {
	case fromWebPage(r):
		door.WriteProblem(w, wire.Refuse(wire.Forbidden, "Call it as localhost or by its loopback address, and not from a web page.",
			"the Host or Origin header names another site"))
	case problem != nil:
		door.WriteProblem(w, problem)
	case !caller.Known() && door.Bearer(r) != "":
		door.WriteProblem(w, wire.Refuse(wire.Unauthenticated, "Use one of the tokens under agents in the sidecar's config.", "the token sent is not that of any agent"))
	case !caller.Known():
		door.WriteProblem(w, wire.Refuse(wire.Unauthenticated,
			`Send the header "Authorization: Bearer TOKEN" with a token from the sidecar's config.`, "this call needs an agent's token"))
	case e == nil:
		targets := slices.DeleteFunc(slices.Collect(maps.Keys(d.endpoints)), func(name string) bool { return name == "" })
		door.WriteProblem(w, wire.Refuse(wire.NotFound, "Name a configured target, or none for the tools of all.",
			"there is no target %.64q; %s", r.PathValue("target"), suggest.Hint(r.PathValue("target"), targets)))
	case r.Method == http.MethodPost:
		d.post(ctx, w, r, e, caller.Agent)
	// A client of the old SSE transport sends neither header, and would wait for ever for its endpoint.
	case r.Method == http.MethodGet && strings.Contains(r.Header.Get("Accept"), eventStream) && r.Header.Get(sessionHeader)+r.Header.Get(revisionHeader) != "":
		d.stream(w, caller.Agent, func() { d.announceChanges(ctx, w, e) })
	default:
		w.Header().Set("Allow", "GET, POST")
		door.WriteProblem(w, wire.Refuse(wire.MethodNotAllowed, "Connect with an MCP client for streamable HTTP, not SSE.",
			"this path takes POST, or after initialize GET for %s", eventStream))
	}
}

// stream serves one of the agent's streams of notifications, if it has room for another.
func (d *Door) stream(w http.ResponseWriter, agent string, serve func()) {
	done, err := d.Load.OpenStream(agent)
	if err != nil {
		door.WriteProblem(w, d.Gate.Problem(err))
		return
	}
	defer done()
	serve()
}

// fromWebPage reports whether a browser may have sent the request for another
// site, also one whose name was rebound to this machine.
func fromWebPage(r *http.Request) bool {
	if given := r.Header.Get("Origin"); given != "" {
		if origin, err := url.Parse(given); err != nil || !isLoopback(origin) {
			return true
		}
	}
	local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	// A rebound name would not match the certificate.
	return r.TLS == nil && local != nil && local.IP.IsLoopback() && !isLoopback(&url.URL{Host: r.Host})
}

func isLoopback(site *url.URL) bool {
	address, _ := netip.ParseAddr(site.Hostname()) // a name gives the zero address, which is not loopback
	return address.IsLoopback() || strings.EqualFold(site.Hostname(), "localhost")
}

// refresh brings every endpoint up to date with the targets.
func (d *Door) refresh() {
	d.refreshing.Lock()
	defer d.refreshing.Unlock()
	tools, offers := offered(d.Targets, d.Log), d.Targets.Offers()
	for target, e := range d.endpoints {
		e.offer(newCatalog(tools, target).noteDown(offers, target))
	}
}

// current returns an endpoint's catalog. Clients that list tools only once must
// not miss those of an upstream that is still starting.
func (d *Door) current(ctx context.Context, e *endpoint) *catalog {
	if time.Now().Before(d.startedBy) {
		ctx, cancel := context.WithDeadline(ctx, d.startedBy)
		defer cancel()
		d.Targets.AwaitTools(ctx)
		d.refresh()
	}
	return e.catalog.Load()
}
