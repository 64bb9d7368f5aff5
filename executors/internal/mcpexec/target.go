// Package mcpexec calls the tools of an MCP server.
//   - A call goes only to the tool that was digested. For one that people
//     approved, the server is asked again just before.
//   - A call is written once. After that, anything but an answer is unknown.
//   - A server that is down loses its tools until it is back, and changes nothing else.
//   - All that comes back is scrubbed, bounded and valid JSON.
package mcpexec

import (
	"context"
	"encoding/json/jsontext"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/countersign-dev/countersign/executors/internal/mcpconn"
	"github.com/countersign-dev/countersign/executors/internal/mcpreq"
	"github.com/countersign-dev/countersign/executors/internal/protocol"
	"github.com/countersign-dev/countersign/executors/internal/secret"
	"github.com/countersign-dev/countersign/internal/suggest"
)

// ErrChanged means that a tool is no longer the one that was digested.
var ErrChanged = errors.New("the tool changed")

// A Target is one server, which is down until [Target.Start].
type Target struct {
	server
	upstream
	rules   mcpreq.Rules
	timeout time.Duration
}

// New checks c and reads its CA. The error is a [*protocol.ConfigError].
func New(c Config, limits protocol.Limits, timeout time.Duration, secrets *secret.Store) (*Target, error) {
	err := c.checkKind()
	if err != nil {
		return nil, err
	}
	t := &Target{upstream: newUpstream(), rules: mcpreq.Rules{Limits: limits, OneLine: c.URL == ""}, timeout: timeout}
	if c.URL == "" {
		t.server, err = newCommand(c, secrets)
	} else {
		t.server, err = newRemote(c, timeout, secrets)
	}
	if err != nil {
		return nil, err
	}
	return t, nil
}

// A Request is a call, and what was known of its tool when it was prepared.
type Request struct {
	*mcpreq.Request
	target *Target
	// Definition is the hash of the tool's definition. It is "" in a restored
	// request, and if Down says why the server could not be asked.
	Definition string
	Down       error
}

// Prepare implements [protocol.Target], from the last listing.
func (t *Target) Prepare(arguments jsontext.Value) (protocol.Request, error) {
	call, err := mcpreq.Prepare(arguments, t.rules)
	if err != nil {
		return nil, err
	}
	listed := t.listed.Load()
	if listed == nil {
		return &Request{Request: call, target: t, Down: errDown}, nil
	}
	tool, known := listed.tools[call.Tool()]
	if !known {
		return nil, protocol.Invalid("tool", "the server has no tool %.100q; %.2000s", call.Tool(), suggest.Hint(call.Tool(), slices.Collect(maps.Keys(listed.tools))))
	}
	return &Request{Request: call, target: t, Definition: tool.hash}, nil
}

// Restore implements [protocol.Target]. It leaves the tool to Connect, since
// the last listing may be older than the action.
func (t *Target) Restore(arguments jsontext.Value, payload []byte) (protocol.Request, error) {
	call, err := mcpreq.Restore(arguments, payload, t.rules)
	if err != nil {
		return nil, err
	}
	return &Request{Request: call, target: t}, nil
}

// Connect implements [protocol.Request]. It also fails with [ErrChanged].
func (r *Request) Connect(ctx context.Context, approved protocol.Approved) (protocol.Link, error) {
	t := r.target
	c := t.borrow()
	if c == nil {
		return nil, errDown
	}
	call, err := r.open(ctx, c, approved)
	if err != nil {
		c.giveBack()
		if !errors.Is(err, ErrChanged) {
			t.poke()
		}
		return nil, err
	}
	return &link{call, c, t}, nil
}

func (r *Request) open(ctx context.Context, c *connection, approved protocol.Approved) (*mcpconn.Call, error) {
	if approved.Fresh {
		if err := r.target.list(ctx, c); err != nil {
			// The listing's own family must not pass for that of the call.
			return nil, protocol.Errorf(protocol.ErrNotSent, "the server's tools cannot be checked: %s", err.Error())
		}
	}
	listed := c.listed.Load()
	if err := listed.check(r.Tool(), approved.Tool); err != nil {
		return nil, err
	}
	return c.Open(ctx, r.Tool(), listed.tools[r.Tool()].mirrors, r.Payload(), approved.Fresh)
}

type link struct {
	call       *mcpconn.Call
	connection *connection
	target     *Target
}

func (l *link) Release() {
	l.call.Release()
	l.connection.giveBack()
}

func (l *link) Send(permit protocol.Permit) (protocol.Result, error) {
	defer l.connection.giveBack()
	answer, err := l.call.Send(permit)
	if err != nil || answer.Result == nil {
		// The server may be gone, or the tool.
		l.target.poke()
	}
	if err != nil {
		return nil, err
	}
	return result{answer}, nil
}
