// Package mcpreq understands a tool call once, for digest, policy, card and wire.
//   - It uses no network and no credential, and nothing that a server claims.
//   - The tool's arguments are sent as written; every view derives from those bytes.
//   - Restoring a request from its digested arguments gives the same request.
package mcpreq

import (
	"bytes"
	"crypto/sha256"
	"encoding/json/jsontext"
	"encoding/json/v2"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors/internal/httpreq"
	"github.com/countersign-dev/countersign/executors/internal/protocol"
)

// Operation is the operation of an MCP action.
const Operation = "mcp.call"

// LongestName bounds a tool's name, in bytes.
const LongestName = 256

const example = `{"tool":"read_file","json":{"path":"/srv/notes.txt"}}`

// Rules are what a target's config adds to the checks.
type Rules struct {
	Limits protocol.Limits
	// OneLine is for a transport that ends a message at a line break.
	OneLine bool
}

// A Request has passed every check. It never changes.
type Request struct {
	tool          string
	payload       []byte
	arguments     jsontext.Value
	doubts, kinds []string
}

// given is what an agent sends.
type given struct {
	Tool string         `json:"tool"`
	JSON jsontext.Value `json:"json"`
}

// digested is what an action holds, in canonical order.
type digested struct {
	JSON envelope.Payload `json:"json"`
	Tool string           `json:"tool"`
}

// Prepare checks the arguments that an agent sent.
func Prepare(arguments jsontext.Value, rules Rules) (*Request, error) {
	var g given
	if err := protocol.Decode(arguments, &g, example); err != nil {
		return nil, err
	}
	if len(g.JSON) == 0 || g.JSON.Kind() == 'n' {
		g.JSON = jsontext.Value("{}")
	}
	if rules.OneLine && hasLineBreak(g.JSON) {
		_ = g.JSON.Compact() // it has been decoded, so it is valid; strings and numbers keep their spelling
	}
	return build(g.Tool, g.JSON, rules)
}

// Restore checks digested arguments and binds them to payload, which it keeps.
func Restore(arguments jsontext.Value, payload []byte, rules Rules) (*Request, error) {
	var d digested
	if err := protocol.Decode(arguments, &d, example); err != nil {
		return nil, err
	}
	if !jsontext.Value(payload).IsValid() || rules.OneLine && hasLineBreak(payload) {
		return nil, protocol.Invalid("json", "not JSON that this target can be sent")
	}
	return build(d.Tool, payload, rules)
}

func hasLineBreak(data []byte) bool {
	return bytes.IndexByte(data, '\n') >= 0 || bytes.IndexByte(data, '\r') >= 0
}

func build(tool string, payload jsontext.Value, rules Rules) (*Request, error) {
	switch {
	case tool == "":
		return nil, protocol.Invalid("tool", "missing; name the tool, as in %s", example)
	case len(tool) > LongestName:
		return nil, protocol.Invalid("tool", "no tool has a name of more than %d bytes", LongestName)
	case len(payload) > rules.Limits.Payload:
		return nil, protocol.TooLarge("json", len(payload), rules.Limits.Payload)
	case payload.Kind() != '{':
		return nil, protocol.Invalid("json", "must be an object that holds the tool's arguments, as in %s", example)
	}
	r := &Request{tool: tool, payload: payload}
	var err error
	if r.doubts, r.kinds, err = httpreq.CheckJSON(payload, rules.Limits.JSONDepth); err != nil {
		return nil, protocol.Invalid("json", "%v", err)
	}
	r.arguments, err = json.Marshal(digested{protocol.Bind(payload), tool})
	return r, err
}

// Tool returns the tool's name.
func (r *Request) Tool() string { return r.tool }

// Arguments returns the digested arguments in canonical form.
func (r *Request) Arguments() jsontext.Value { return r.arguments }

// Payload returns the tool's arguments.
func (r *Request) Payload() []byte { return r.payload }

// View returns input.arguments for policy.
func (r *Request) View() jsontext.Value {
	view := r.bareView()
	return bytes.Join([][]byte{view[:len(view)-1], []byte(`,"json":`), r.payload, []byte("}")}, nil)
}

// Unread returns the view without json, or nil if there is no doubt.
func (r *Request) Unread() jsontext.Value {
	if len(r.doubts) == 0 {
		return nil
	}
	return r.bareView()
}

func (r *Request) bareView() jsontext.Value {
	view, _ := json.Marshal(struct { // it fails only on invalid UTF-8, which decoding has refused
		Tool   string   `json:"tool"`
		Doubts []string `json:"doubts"`
	}{r.tool, r.kinds})
	return view
}

// Doubts says why a server could read the arguments differently from policy.
func (r *Request) Doubts() []string { return append([]string(nil), r.doubts...) }

// Intent returns the SHA-256 of the arguments, none of which is volatile.
func (r *Request) Intent() []byte {
	sum := sha256.Sum256(r.arguments)
	return sum[:]
}

// Key returns "": MCP has no idempotency key to forward.
func (*Request) Key() string { return "" }

// Writes is always true: a server's hint that a tool only reads proves nothing.
func (*Request) Writes() bool { return true }
