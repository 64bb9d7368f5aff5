package httpreq

import (
	"crypto/sha256"
	"encoding/json/jsontext"
	"fmt"
	"slices"
	"strings"

	"github.com/countersign-dev/countersign/executors/internal/protocol"
)

// The sidecar can add headers that depend on the action, and not only on the
// request. The arguments name them under "added", so that a repeat or a
// presentation, which cannot know them, is still recognised.

// With returns the request with a header added, or r if it has that header already.
func (r *Request) With(name, value string) *Request {
	if r.headers.get(name) != nil {
		return r
	}
	with := *r
	with.headers, with.added = slices.Clone(r.headers), append(slices.Clone(r.added), name)
	with.headers.addDefault(name, value)
	slices.Sort(with.added)
	with.arguments = with.digestedArguments()
	return &with
}

// AsProposed returns the request without its added headers.
func (r *Request) AsProposed() *Request {
	if len(r.added) == 0 {
		return r
	}
	plain := *r
	plain.headers, plain.added = slices.DeleteFunc(slices.Clone(r.headers), func(h entry) bool { return slices.Contains(r.added, h.name) }), nil
	plain.arguments = plain.digestedArguments()
	return &plain
}

// Keyed gives a write that has no idempotency key one under this name, derived from nonce.
func (r *Request) Keyed(name, nonce string) *Request {
	if name == "" || !r.Writes() || r.Key() != "" {
		return r
	}
	// Some APIs take only a UUID. Version 8 is for those that are made otherwise.
	sum := sha256.Sum256([]byte("countersign.idempotency/v1\x00" + nonce))
	sum[6], sum[8] = sum[6]&0x0F|0x80, sum[8]&0x3F|0x80
	return r.With(name, fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16]))
}

// Like returns the request with the headers that were added to digested arguments.
func (r *Request) Like(arguments jsontext.Value) *Request {
	var d digested
	if protocol.Decode(arguments, &d, example) != nil {
		return r
	}
	for _, name := range d.Added {
		if values := d.Headers[name]; len(values) == 1 {
			r = r.With(name, values[0])
		}
	}
	return r
}

// IfMatch returns the request on the condition that its resource still has this
// entity tag, or nil if it cannot be. Unless forced, read must be of that same resource.
func (r *Request) IfMatch(read *Request, tag string, forced bool) *Request {
	// A weak tag never matches.
	strong := len(tag) >= 2 && tag[0] == '"' && !strings.ContainsFunc(tag, func(c rune) bool { return c <= ' ' || c > '~' })
	if !strong || !r.Writes() || r.headers.get("if-match") != nil || !forced && (read.target != r.target || read.Writes()) {
		return nil
	}
	return r.With("if-match", tag)
}

func (r *Request) digestedArguments() jsontext.Value {
	arguments := r.appendArguments(make([]byte, 0, r.sizeHint()), r.headers)
	if len(r.added) == 0 {
		return arguments
	}
	// "added" sorts before every other member.
	return append(append(appendStrings([]byte(`{"added":`), r.added), ','), arguments[1:]...)
}

// CanCarryKey reports whether a header is one that repeats are known to keep their idempotency key in.
func CanCarryKey(name string) bool { return slices.Contains(keyHeaders, name) }

// KeyHeaders returns the names for which [CanCarryKey] holds.
func KeyHeaders() []string { return slices.Clone(keyHeaders) }
