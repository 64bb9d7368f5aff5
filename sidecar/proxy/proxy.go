// Package proxy is the door for HTTP clients that know nothing of Countersign.
//   - It only translates: the gate decides, runs and records.
//   - The agent's token goes no further than this door.
//   - An answer is the target's own, or says whether a retry is safe.
//   - A body that broke off never looks complete.
package proxy

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/countersign-dev/countersign/executors"
	"github.com/countersign-dev/countersign/sidecar/config"
	"github.com/countersign-dev/countersign/sidecar/door"
	"github.com/countersign-dev/countersign/sidecar/gate"
	"github.com/countersign-dev/countersign/sidecar/load"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// prefix is followed by a target's name.
const prefix = "/proxy/"

// Options are a door's parts.
type Options struct {
	Gate   *gate.Gate
	Agents *door.Agents
	Load   *load.Limiter
	Limits config.Limits
	Times  config.Times
	// Withhold names the environment variables that an agent's program is not to inherit.
	Withhold []string
}

// A Door is safe for concurrent use.
type Door struct {
	gate     *gate.Gate
	agents   *door.Agents
	load     *load.Limiter
	limits   config.Limits
	times    config.Times
	withhold []string
}

// New returns a door.
func New(o Options) *Door {
	return &Door{gate: o.Gate, agents: o.Agents, load: o.Load, limits: o.Limits, times: o.Times, withhold: o.Withhold}
}

// A Call says who sent a request, and where to. The request's own
// Countersign-Task and Countersign-Wait headers come before Task and Wait.
type Call struct {
	door.Identity
	// Task may be "".
	Target, Task string
	// Wait is the longest wait for people; 0 means the configured one.
	Wait time.Duration
	// Path is the path and query below the target's URL, as the client wrote them.
	Path string
	// Base is the URL prefix by which this client reaches the target; "" in a tunnel.
	Base string
}

// Wrap serves /proxy/{target}/... and leaves the rest to next. It goes around
// any ServeMux, which would redirect the paths that must be refused.
func (d *Door) Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		rest, ours := strings.CutPrefix(r.RequestURI, prefix)
		if !ours {
			next.ServeHTTP(w, r)
			return
		}
		name, path := rest, ""
		if end := strings.IndexAny(rest, "/?"); end >= 0 {
			name, path = rest[:end], rest[end:]
		}
		if !strings.HasPrefix(path, "/") {
			path = "/" + path
		}
		c := Call{Path: path, Base: schemeOf(r) + "://" + r.Host + prefix + name}
		c.Target, _ = url.PathUnescape(name) // the server has refused a malformed path
		// Only an agent learns whether the target exists.
		site, _ := d.gate.Site(c.Target)
		var problem *wire.Problem
		if c.Identity, problem = d.identify(r.Header, path, site); !c.Known() {
			Refuse(w, r, cmp.Or(problem, wire.Refuse(wire.Unauthenticated, "Give the client the agent's token in place of its API key or password.", "this request has no token, or one that is not an agent's")))
			return
		}
		d.Serve(w, r, c)
	})
}

// schemeOf also believes a load balancer that has ended TLS: a link to http:// would have the client send its token in the clear.
func schemeOf(r *http.Request) string {
	if first, _, _ := strings.Cut(r.Header.Get("X-Forwarded-Proto"), ","); r.TLS != nil || strings.EqualFold(first, "https") {
		return "https"
	}
	return "http"
}

// Serve takes one request through the gate, and answers it. If the answer
// breaks off, it panics with [http.ErrAbortHandler].
func (d *Door) Serve(w http.ResponseWriter, r *http.Request, c Call) {
	ctx, stop := c.While(r.Context())
	defer stop()
	x := &exchange{w: w, r: r, base: c.Base}
	defer x.visit.Leave()
	err := door.Why(ctx, d.relay(ctx, x, c))
	x.visit.DropBody()
	if err != nil {
		x.visit.StandAside()
		answer := func() { _ = x.refuse(refusal{*d.gate.Problem(err)}) } // nothing depends on its arrival
		if x.sent == unread {
			door.RefuseUnread(w, r, answer)
		} else {
			answer()
		}
		return
	}
	err = x.deliver()
	x.answer.Close(err == nil)
	if err != nil {
		x.abort()
	}
}

// An exchange is one request and its answer.
type exchange struct {
	w     http.ResponseWriter
	r     *http.Request
	visit load.Visit
	base  string
	site  executors.HTTPSite
	// sent is all that is kept of the request's body, which must not stay in memory while the action waits.
	sent bodyKind
	// answer is nil if the gate made no action of the request.
	answer *gate.Answer
}

// relay sets the exchange's answer, or fails. No byte of the body is read without room for it.
func (d *Door) relay(ctx context.Context, x *exchange, c Call) (err error) {
	if x.site, err = d.gate.Site(c.Target); err != nil {
		return err
	}
	if err := d.load.Enter(ctx, &x.visit, c.Agent, c.Target); err != nil {
		return err
	}
	if err := x.visit.Propose(); err != nil {
		return err
	}
	m, err := d.translate(x, c)
	if err != nil {
		return err
	}
	x.sent = kindOf(x.r, m.Body)
	a, err := d.gate.Relay(&x.visit, m)
	if err != nil {
		return err
	}
	// Any number of repeats can ask for one stored answer.
	if size := len(a.Body); a.Action.Repeat == "" {
		x.visit.Owe(size)
	} else if !x.visit.TryAnswer(size) {
		return wire.NoRoomForResult(wire.Overloaded, a.Action.ID)
	}
	x.answer = a
	return nil
}

func (d *Door) translate(x *exchange, c Call) (*gate.Message, error) {
	r, site := x.r, x.site
	if err := refuseUpgrade(r.Header); err != nil {
		return nil, err
	}
	wait, err := d.readWait(r.Header.Get(waitHeader), cmp.Or(c.Wait, d.times.Wait))
	if err != nil {
		return nil, err
	}
	token := c.Token
	m := &gate.Message{
		Agent: c.Agent, Target: c.Target, Task: door.Task(r, c.Task), Reason: r.Header.Get(reasonHeader), Wait: wait,
		Method: r.Method, Path: withoutCredential(c.Path, site, token), Header: endToEnd(r.Header, site, token),
	}
	if m.Body, err = door.ReadBytes(x.w, r, &x.visit, d.limits.Payload); err != nil {
		return nil, err
	}
	return m, refuseStrayToken(m, token)
}

func (d *Door) readWait(header string, usual time.Duration) (time.Duration, error) {
	if header == "" {
		return min(usual, d.times.MaxWait), nil
	}
	wait, err := time.ParseDuration(header)
	if err != nil || wait < 0 {
		return 0, wire.Invalid("%s must be a duration with its unit, such as 25s or 2m", waitHeader)
	}
	return min(wait, d.times.MaxWait), nil
}
