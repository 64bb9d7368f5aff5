package envelope

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"strings"

	"github.com/go-json-experiment/json"
)

const (
	algEdDSA = "EdDSA"
	algHS256 = "HS256"
	macKeyID = "process"
)

// Strict, so that a token has one spelling.
var base64url = base64.RawURLEncoding.Strict()

// A Kind is a type of signed statement with payload T. Its type is part of
// what is signed, so a vote can never pass for an envelope.
type Kind[T any] struct {
	// Type is the "typ" header.
	Type string
	// Needs is the trust that the signing key must have.
	Needs Trust
}

// A Token is a statement with payload T as a compact JWS.
type Token[T any] string

type header struct {
	Algorithm string `json:"alg"`
	KeyID     string `json:"kid"`
	Type      string `json:"typ"`
}

// Sign signs payload with the ring's Ed25519 key.
func (kind Kind[T]) Sign(k *Keyring, payload *T) (Token[T], error) {
	if k.trusted[k.signerID].Trust&kind.Needs == 0 {
		return "", UntrustedKey.because("this instance has no key that may sign a %s", kind.Type)
	}
	return kind.encode(algEdDSA, k.signerID, payload, func(input []byte) []byte { return ed25519.Sign(k.signer, input) })
}

func (kind Kind[T]) encode(algorithm, keyID string, payload *T, sign func([]byte) []byte) (Token[T], error) {
	head, errHead := json.Marshal(&header{algorithm, keyID, kind.Type})
	body, errBody := json.Marshal(payload)
	if err := errors.Join(errHead, errBody); err != nil {
		return "", err
	}
	token := make([]byte, 0, base64url.EncodedLen(len(head)+len(body)+ed25519.SignatureSize)+4)
	token = append(base64url.AppendEncode(token, head), '.')
	token = base64url.AppendEncode(token, body)
	signature := sign(token)
	return Token[T](base64url.AppendEncode(append(token, '.'), signature)), nil
}

// Verify returns the payload of a token that a trusted key signed as this kind.
func (kind Kind[T]) Verify(k *Keyring, token Token[T]) (*T, error) {
	parts := strings.SplitN(string(token), ".", 4)
	// The decoder would skip line breaks.
	if len(parts) != 3 || strings.ContainsAny(string(token), "\r\n") {
		return nil, Malformed.because("not three base64url parts")
	}
	headJSON, errHead := base64url.DecodeString(parts[0])
	body, errBody := base64url.DecodeString(parts[1])
	signature, errSignature := base64url.DecodeString(parts[2])
	if errHead != nil || errBody != nil || errSignature != nil {
		return nil, Malformed.because("not three base64url parts")
	}
	var head header
	if err := json.Unmarshal(headJSON, &head, json.RejectUnknownMembers(true)); err != nil {
		return nil, Malformed.because("header: %v", err)
	}
	trust, err := k.authenticate(head, []byte(token[:len(parts[0])+1+len(parts[1])]), signature)
	switch {
	case err != nil:
		return nil, err
	case head.Type != kind.Type:
		return nil, WrongType.because("%q is not %q", head.Type, kind.Type)
	case trust&kind.Needs == 0:
		return nil, UntrustedKey.because("key %s may not sign a %s", head.KeyID, kind.Type)
	}
	payload := new(T)
	if err := json.Unmarshal(body, payload, json.RejectUnknownMembers(true)); err != nil {
		return nil, Malformed.because("payload: %v", err)
	}
	return payload, nil
}

func (k *Keyring) authenticate(head header, input, signature []byte) (Trust, error) {
	key, known := k.trusted[head.KeyID]
	var algorithm string
	var valid bool
	switch {
	case known:
		algorithm, valid = algEdDSA, ed25519.Verify(key.Key, input, signature)
	case head.KeyID == macKeyID:
		algorithm, valid, key.Trust = algHS256, hmac.Equal(k.mac(input), signature), Approve
	default:
		return 0, UnknownKey.because("key %q is not trusted here", head.KeyID)
	}
	if head.Algorithm != algorithm {
		return 0, WrongAlgorithm.because("key %s is for %s, not %q", head.KeyID, algorithm, head.Algorithm)
	}
	if !valid {
		return 0, BadSignature.because("not signed by key %s", head.KeyID)
	}
	return key.Trust, nil
}

func (k *Keyring) mac(input []byte) []byte {
	mac := hmac.New(sha256.New, k.macKey[:])
	mac.Write(input)
	return mac.Sum(nil)
}
