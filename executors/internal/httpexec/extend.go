package httpexec

import (
	"strings"

	"github.com/countersign-dev/countersign/executors/internal/httpreq"
	"github.com/countersign-dev/countersign/executors/internal/protocol"
	"github.com/countersign-dev/countersign/internal/suggest"
)

// RequestOf returns the HTTP request that prepared is, or nil.
func RequestOf(prepared protocol.Request) *httpreq.Request {
	if r, ok := prepared.(*request); ok {
		return r.Request
	}
	return nil
}

// Extend returns what with makes of an HTTP request and its target's
// idempotency header. It returns nil if that is nil, or the same request.
func Extend(prepared protocol.Request, with func(r *httpreq.Request, keyHeader string) *httpreq.Request) protocol.Request {
	r, ok := prepared.(*request)
	if !ok {
		return nil
	}
	extended := with(r.Request, r.target.keyHeader)
	if extended == nil || extended == r.Request {
		return nil
	}
	return &request{extended, r.target}
}

func keyHeaderOf(c Config) (string, error) {
	name := strings.ToLower(c.IdempotencyHeader)
	if name != "" && !httpreq.CanCarryKey(name) {
		return "", misconfigured("idempotency_header", "not a header that is known to carry an idempotency key", suggest.Hint(name, httpreq.KeyHeaders()))
	}
	return name, nil
}
