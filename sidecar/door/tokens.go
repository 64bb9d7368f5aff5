// Package door holds what every way into the gate shares: knowing the caller,
// reading within limits, and answering.
package door

import (
	"crypto/sha256"
	"net/http"
	"strings"
)

// Tokens names the holder of each token. It keeps only hashes, so the time that
// a look-up takes says nothing about a token.
type Tokens map[[sha256.Size]byte]string

// Add gives name a token.
func (t Tokens) Add(name, token string) { t[sha256.Sum256([]byte(token))] = name }

// Holder returns whose token this is.
func (t Tokens) Holder(token string) (name string, known bool) {
	name, known = t[sha256.Sum256([]byte(token))]
	return name, known
}

// Bearer returns the request's bearer token, or "".
func Bearer(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}
