package envelope

import (
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Trust is the set of things that a key may sign.
type Trust uint8

const (
	// Propose covers waiting proposals.
	Propose Trust = 1 << iota
	// Approve covers votes and envelopes.
	Approve
)

func (t Trust) covers(needs Trust) bool { return needs != 0 && t&needs == needs }

// A TrustedKey is a public key and what its signature is good for.
type TrustedKey struct {
	Key   ed25519.PublicKey
	Trust Trust
}

// A Keyring signs with one key and verifies with several, so keys can rotate
// with overlap. It is safe for concurrent use.
type Keyring struct {
	// The private key lives in a closure, where printing the ring cannot reach it.
	sign     func(input []byte) []byte
	signerID string
	trusted  map[string]TrustedKey
}

// NewKeyring signs with signer, which may be nil for a ring that only
// verifies. Only the trusted keys verify: list the signer's own among them.
func NewKeyring(signer ed25519.PrivateKey, trusted ...TrustedKey) *Keyring {
	k := &Keyring{trusted: make(map[string]TrustedKey)}
	if signer != nil {
		k.signerID = KeyID(PublicKey(signer))
		k.sign = func(input []byte) []byte { return ed25519.Sign(signer, input) }
	}
	for _, key := range trusted {
		id := KeyID(key.Key)
		key.Trust |= k.trusted[id].Trust
		k.trusted[id] = key
	}
	return k
}

// SignerID returns the key id of the ring's own key, or "" if it has none.
func (k *Keyring) SignerID() string { return k.signerID }

// PublicKey returns the public half of key.
func PublicKey(key ed25519.PrivateKey) ed25519.PublicKey {
	return ed25519.PublicKey(key[ed25519.SeedSize:])
}

// KeyID returns the key's RFC 7638 thumbprint.
func KeyID(key ed25519.PublicKey) string {
	sum := sha256.Sum256([]byte(`{"crv":"Ed25519","kty":"OKP","x":"` + base64url.EncodeToString(key) + `"}`))
	return base64url.EncodeToString(sum[:])
}

// A JWKS is an RFC 7517 key set.
type JWKS struct {
	Keys []JWK `json:"keys"`
}

// A JWK is an RFC 8037 Ed25519 public key.
type JWK struct {
	KeyType   string `json:"kty"`
	Curve     string `json:"crv"`
	X         string `json:"x"`
	KeyID     string `json:"kid"`
	Algorithm string `json:"alg"`
	Use       string `json:"use"`
}

// JWKS returns the keys that may sign envelopes. A key that may only propose
// is left out, since a JOSE library would accept its envelopes.
func (k *Keyring) JWKS() JWKS {
	set := JWKS{Keys: []JWK{}}
	for _, id := range slices.Sorted(maps.Keys(k.trusted)) {
		if key := k.trusted[id]; key.Trust.covers(Approve) {
			set.Keys = append(set.Keys, JWK{"OKP", "Ed25519", base64url.EncodeToString(key.Key), id, algEdDSA, "sig"})
		}
	}
	return set
}

// GenerateKeyPEM returns a new Ed25519 private key as PKCS#8 PEM.
func GenerateKeyPEM() ([]byte, error) {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), nil
}

// ParsePrivateKey reads an Ed25519 key from PKCS#8 PEM.
func ParsePrivateKey(text []byte) (ed25519.PrivateKey, error) {
	return parsePEM[ed25519.PrivateKey](text, "PRIVATE KEY", x509.ParsePKCS8PrivateKey)
}

// ParsePublicKey reads an Ed25519 key from PKIX PEM.
func ParsePublicKey(text []byte) (ed25519.PublicKey, error) {
	return parsePEM[ed25519.PublicKey](text, "PUBLIC KEY", x509.ParsePKIXPublicKey)
}

func parsePEM[Key ~[]byte](text []byte, label string, parse func([]byte) (any, error)) (Key, error) {
	block, rest := pem.Decode(text)
	if block == nil || block.Type != label {
		return nil, fmt.Errorf("no PEM block that starts with \"BEGIN %s\"", label)
	}
	if another, _ := pem.Decode(rest); another != nil && another.Type == label {
		return nil, errors.New("more than one key, where one is expected")
	}
	parsed, err := parse(block.Bytes)
	if err != nil {
		return nil, err
	}
	key, ok := parsed.(Key)
	if !ok {
		return nil, errors.New("not an Ed25519 key")
	}
	return key, nil
}
