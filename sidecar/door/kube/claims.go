package kube

import (
	"context"
	"encoding/base64"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

const largestToken = 8 << 10

// algorithms are those with which an API server signs.
var algorithms = []jose.SignatureAlgorithm{jose.RS256, jose.ES256, jose.ES384, jose.ES512}

// claims are what a token says of itself. They can get it refused, and never accepted.
type claims struct {
	jwt.Claims
	token   *jwt.JSONWebToken
	account string
}

// readClaims returns nil unless the token has the form of a service account's.
func readClaims(token string) *claims {
	if len(token) > largestToken || !canonical(token) {
		return nil
	}
	parsed, err := jwt.ParseSigned(token, algorithms)
	c := &claims{token: parsed}
	if err != nil || parsed.UnsafeClaimsWithoutVerification(&c.Claims) != nil {
		return nil
	}
	if c.account = accountOf(c.Subject); c.account == "" {
		return nil
	}
	return c
}

// canonical reports whether a token is spelt as its issuer spelt it. Decoders skip line
// breaks and spare bits, so one signed token could pass for endless new ones, each worth a review.
// An ECDSA signature still has one twin, which costs one more review and cannot be told from it.
func canonical(token string) bool {
	for part := range strings.SplitSeq(token, ".") {
		if raw, err := base64.RawURLEncoding.DecodeString(part); err != nil || base64.RawURLEncoding.EncodeToString(raw) != part {
			return false
		}
	}
	return true
}

// keysLife is how soon the keys may be read again, for a token that none of them signed.
const keysLife = 10 * time.Second

// issuer has the cluster's public keys. They only tell junk from tokens that are worth a review.
type issuer struct {
	server *server
	now    func() time.Time

	mu   sync.Mutex
	keys []jose.JSONWebKey
	read time.Time
	// reading closes when the last read has ended.
	reading chan struct{}
}

func (i *issuer) signed(c *claims) bool {
	i.mu.Lock()
	keys := i.keys
	i.mu.Unlock()
	return slices.ContainsFunc(keys, func(key jose.JSONWebKey) bool {
		return key.KeyID == c.token.Headers[0].KeyID && c.token.Claims(key) == nil
	})
}

// refresh reads the keys unless that was done lately. If it fails, the old ones stay.
func (i *issuer) refresh() {
	i.mu.Lock()
	if reading := i.reading; reading != nil && i.now().Sub(i.read) < keysLife {
		i.mu.Unlock()
		<-reading
		return
	}
	reading := make(chan struct{})
	defer close(reading)
	i.reading, i.read = reading, i.now()
	i.mu.Unlock()
	if set, err := i.server.keys(context.Background()); err == nil {
		i.mu.Lock()
		defer i.mu.Unlock()
		i.keys = set.Keys
	}
}
