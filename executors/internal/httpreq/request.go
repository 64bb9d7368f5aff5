// Package httpreq understands an HTTP request once, for digest, policy, card and wire.
//   - It uses no network and no credential.
//   - The path and the payload are sent as written; every view derives from those bytes.
//   - What is ambiguous is refused, or else recorded as a doubt.
//   - Restoring a request from its digested arguments gives the same request.
package httpreq

import (
	"crypto/sha256"
	"encoding/json/jsontext"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors/internal/protocol"
)

// Operation is the operation of an HTTP action.
const Operation = "http.request"

const (
	longestMethod = 32
	example       = `{"method":"GET","path":"/"}`
)

// Rules are what a target's config adds to the checks.
type Rules struct {
	Limits protocol.Limits
	// CredentialHeader and CredentialParameter name the place of the target's
	// own credential, if it has such a place.
	CredentialHeader, CredentialParameter string
	// Accepted are the kinds of doubt that this target is known not to have.
	Accepted []Kind
}

// A Request has passed every check. It never changes.
type Request struct {
	method    string
	target    string // path and query, as sent
	headers   headers
	body      []byte
	bound     envelope.Payload
	arguments jsontext.Value
	// added names the headers that depend on the action.
	added []string

	path        string // normalised, without the query
	segments    []string
	query       params
	content     []byte // the body, decoded if inflated is set
	inflated    bool
	form        params // nil unless the body is a form
	parts       []part
	boundary    string // "" unless parts are the whole of a multipart body
	git         *gitCall
	isJSON      bool
	isJSONLines bool
	graphql     *operation
	doubts      []doubt
	accepted    []Kind
}

// given is what an agent sends.
type given struct {
	Method     string            `json:"method"`
	Path       string            `json:"path"`
	Headers    map[string]values `json:"headers"`
	Body       protocol.Text     `json:"body"`
	BodyBase64 []byte            `json:"body_base64"`
}

// digested is what an action holds.
type digested struct {
	Added   []string          `json:"added"`
	Body    envelope.Payload  `json:"body"`
	Headers map[string]values `json:"headers"`
	Method  string            `json:"method"`
	Path    string            `json:"path"`
}

// Prepare checks the arguments that an agent sent.
func Prepare(arguments jsontext.Value, rules *Rules) (*Request, error) {
	var g given
	if err := protocol.Decode(arguments, &g, example); err != nil {
		return nil, err
	}
	body, err := protocol.OnePayload("body", g.Body, g.BodyBase64)
	if err != nil {
		return nil, err
	}
	return build(g.Method, g.Path, g.Headers, body, rules)
}

// Restore checks digested arguments and binds them to payload, which it keeps.
func Restore(arguments jsontext.Value, payload []byte, rules *Rules) (*Request, error) {
	var d digested
	if err := protocol.Decode(arguments, &d, example); err != nil {
		return nil, err
	}
	r, err := build(d.Method, d.Path, d.Headers, payload, rules)
	if err == nil && len(d.Added) > 0 {
		r.added = d.Added
		r.arguments = r.digestedArguments()
	}
	return r, err
}

func build(method, target string, headers map[string]values, body []byte, rules *Rules) (*Request, error) {
	if len(body) > rules.Limits.Payload {
		return nil, protocol.TooLarge("body", len(body), rules.Limits.Payload)
	}
	if err := checkMethod(method); err != nil {
		return nil, err
	}
	r := &Request{method: method, target: target, body: body, accepted: rules.Accepted}
	if err := r.readTarget(rules); err != nil {
		return nil, err
	}
	if err := r.readHeaders(headers, rules); err != nil {
		return nil, err
	}
	if err := r.readBody(rules); err != nil {
		return nil, err
	}
	r.bound = protocol.Bind(body)
	r.arguments = r.digestedArguments()
	return r, nil
}

func checkMethod(method string) error {
	upper := strings.ToUpper(method)
	switch {
	case method == "":
		return protocol.Invalid("method", `missing; give one such as "GET"`)
	case len(method) > longestMethod || strings.Trim(upper, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_") != "":
		return protocol.Invalid("method", `%.40q is not an HTTP method; give one such as "GET"`, method)
	case upper == http.MethodConnect:
		return protocol.Invalid("method", "CONNECT opens a tunnel that policy cannot see into; send the request itself")
	case upper == http.MethodTrace || upper == "TRACK":
		return protocol.Invalid("method", "%s asks the target to echo the credential; use another method", upper)
	case method != upper:
		return protocol.Invalid("method", "methods are upper case; write %q", upper)
	}
	return nil
}

// Method returns the HTTP method.
func (r *Request) Method() string { return r.method }

// Target returns the path and query, exactly as they follow the base path.
func (r *Request) Target() string { return r.target }

// AppendHeaders appends the header lines, and the body's length where one is due.
func (r *Request) AppendHeaders(wire []byte) []byte {
	wire = r.headers.appendLines(wire, "\r\n")
	if len(r.body) > 0 || r.method == http.MethodPost || r.method == http.MethodPut || r.method == http.MethodPatch {
		wire = append(strconv.AppendInt(append(wire, "content-length: "...), int64(len(r.body)), 10), "\r\n"...)
	}
	return wire
}

// Arguments returns the digested arguments in canonical form.
func (r *Request) Arguments() jsontext.Value { return r.arguments }

// Payload returns the body.
func (r *Request) Payload() []byte { return r.body }

// Intent returns the SHA-256 of the arguments less their volatile headers.
func (r *Request) Intent() []byte {
	stable := make(headers, 0, 16)
	for _, h := range r.headers {
		if !volatile(h.name) && !slices.Contains(r.added, h.name) {
			stable = append(stable, h)
		}
	}
	if r.boundary != "" && !r.inflated && len(r.doubts) == 0 {
		return r.multipartIntent(stable)
	}
	sum := sha256.Sum256(r.appendArguments(make([]byte, 0, 512), stable))
	return sum[:]
}

// Key returns the idempotency key, or "".
func (r *Request) Key() string {
	for _, name := range keyHeaders {
		if values := r.headers.get(name); values != nil && !slices.Contains(r.added, name) {
			return values[0]
		}
	}
	return ""
}

// Writes reports whether the request may change something. A GraphQL query by
// POST may: nothing proves that the endpoint speaks GraphQL.
func (r *Request) Writes() bool {
	reads := r.method == http.MethodGet || r.method == http.MethodHead || r.method == http.MethodOptions || r.git != nil && r.git.reads
	return !reads || len(r.doubts) > 0 || r.graphql != nil && r.graphql.kind == "mutation"
}
