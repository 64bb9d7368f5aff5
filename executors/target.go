package executors

import (
	"cmp"
	"fmt"
	"maps"
	"time"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors/internal/httpexec"
	"github.com/countersign-dev/countersign/executors/internal/httpreq"
	"github.com/countersign-dev/countersign/executors/internal/mcpexec"
	"github.com/countersign-dev/countersign/executors/internal/mcpreq"
	"github.com/countersign-dev/countersign/executors/internal/protocol"
	"github.com/countersign-dev/countersign/executors/internal/secret"
	"github.com/countersign-dev/countersign/executors/internal/sshexec"
	"github.com/countersign-dev/countersign/executors/internal/sshreq"
)

// This file and mcp.go hold the only switches on protocol.

const (
	defaultTimeout   = 30 * time.Second
	defaultPayload   = 10 << 20
	defaultJSONDepth = 128
	defaultResult    = 1 << 20
)

func withDefaults(limits Limits) Limits {
	return Limits{Payload: cmp.Or(limits.Payload, defaultPayload), JSONDepth: cmp.Or(limits.JSONDepth, defaultJSONDepth), Result: cmp.Or(limits.Result, defaultResult)}
}

// A target is an executor and what an action says about it.
type target struct {
	executor  protocol.Target
	identity  envelope.Target
	surface   string
	operation string
	timeout   time.Duration
}

func newTarget(deployment, name string, c TargetConfig, limits Limits, secrets *secret.Store) (*target, error) {
	if c.Timeout < 0 {
		return nil, &ConfigError{Field: "timeout", Problem: "the time-out is negative", Remedy: `write a duration such as "30s"`}
	}
	limits = withDefaults(limits)
	t := &target{timeout: cmp.Or(c.Timeout, defaultTimeout)}
	var err error
	switch {
	case c.HTTP != nil && c.SSH != nil:
		err = &ConfigError{Field: "ssh", Problem: "the target has two protocols", Remedy: "make it two targets"}
	case c.MCP != nil && (c.HTTP != nil || c.SSH != nil):
		err = &ConfigError{Field: "mcp", Problem: "the target has two protocols", Remedy: "make it two targets"}
	case c.MCP != nil:
		t.surface, t.operation = deployment+"/mcp", mcpreq.Operation
		t.executor, err = mcpexec.New(*c.MCP, limits, t.timeout, secrets)
	case c.SSH != nil:
		t.surface, t.operation = deployment+"/ssh", sshreq.Operation
		t.executor, err = sshexec.New(*c.SSH, limits, t.timeout, secrets)
	case c.HTTP != nil:
		t.surface, t.operation = deployment+"/http", httpreq.Operation
		t.executor, err = httpexec.New(*c.HTTP, limits, t.timeout, secrets)
	default:
		err = &ConfigError{Field: "http", Problem: "the target has no protocol", Remedy: `add http: {url: "https://api.example.com"}, or an ssh or mcp section`}
	}
	if err != nil {
		return nil, err
	}
	t.identity = t.executor.Identity()
	t.identity.Name, t.identity.Labels = name, maps.Clone(c.Labels)
	return t, t.checkReferences()
}

// CheckTarget validates one target without network. It reads the CA and any
// credential outside Vault to see that they are usable. The error is a [*ConfigError].
func CheckTarget(c TargetConfig) error {
	t, err := newTarget("", "", c, Limits{}, new(secret.Store))
	if err != nil {
		return err
	}
	defer t.executor.Close()
	return t.executor.CheckCredential()
}

type (
	// A Description is the Headline and the Fields of a card.
	Description = protocol.Description
	// A Field is a Name and a literal, uncut Value, in which the caller makes
	// invisible characters visible. Derived marks a decoded reading of another field.
	Field = protocol.Field
)

// Describe draws all that an action will send from the digested bytes alone.
// It fails if payload does not have the length and hash that the action binds.
func Describe(a *envelope.Action, payload []byte) (Description, error) {
	switch a.Operation {
	case httpreq.Operation:
		return httpreq.Describe(a, payload)
	case sshreq.Operation:
		return sshreq.Describe(a, payload)
	case mcpreq.Operation:
		return mcpreq.Describe(a, payload)
	}
	return Description{}, fmt.Errorf("this version cannot show the operation %q", a.Operation)
}

// Headline is that of [Describe], for a list that has no payloads at hand.
func Headline(a *envelope.Action) string {
	switch a.Operation {
	case sshreq.Operation:
		return sshreq.Headline(a)
	case mcpreq.Operation:
		return cmp.Or(mcpreq.ToolOf(a), a.Operation)
	}
	return httpreq.Headline(a)
}

// An HTTPResponse is a scrubbed Status, Header and Body.
type HTTPResponse = httpexec.Response

// HTTP returns the result as a stream to relay, or nil if the target does not speak HTTP.
func (r *Result) HTTP() *HTTPResponse {
	response, _ := r.stream.(*HTTPResponse)
	return response
}
