package envelope

import (
	"bytes"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json/v2"
)

const algEdDSA = "EdDSA"

// Strict, so that a token has one spelling.
var base64url = base64.RawURLEncoding.Strict()

// A Kind is a type of signed statement with payload T. Its type is part of
// what is signed, so a vote can never pass for an envelope.
type Kind[T any] struct {
	// Type is the "typ" header.
	Type string
	// Needs is the trust that the signing key must have, all of it.
	Needs Trust
}

// A Token is a statement with payload T as a compact JWS.
type Token[T any] string

type header struct {
	Algorithm string `json:"alg"`
	KeyID     string `json:"kid"`
	Type      string `json:"typ"`
}

func parseHeader(text []byte) (header, error) {
	var head header
	if err := json.Unmarshal(text, &head, rejectUnknown); err != nil {
		return header{}, Malformed.because("header: %v", err)
	}
	if head.Algorithm == "" || head.KeyID == "" || head.Type == "" {
		return header{}, Malformed.because("header: alg, kid or typ is missing")
	}
	return head, nil
}

// Sign signs payload with the ring's Ed25519 key.
func (kind Kind[T]) Sign(k *Keyring, payload *T) (Token[T], error) {
	if !k.trusted[k.signerID].Trust.covers(kind.Needs) {
		return "", UntrustedKey.because("this instance has no key that may sign a %s", kind.Type)
	}
	head, err := json.Marshal(&header{algEdDSA, k.signerID, kind.Type})
	if err != nil {
		return "", err
	}
	body, err := json.Marshal(payload)
	if err != nil {
		return "", err
	}
	token := make([]byte, 0, base64url.EncodedLen(len(head)+len(body)+ed25519.SignatureSize)+4)
	token = append(base64url.AppendEncode(token, head), '.')
	token = base64url.AppendEncode(token, body)
	signature := k.sign(token)
	return Token[T](base64url.AppendEncode(append(token, '.'), signature)), nil
}

// Verify returns the payload of a token that a trusted key signed as this kind.
func (kind Kind[T]) Verify(k *Keyring, token Token[T]) (*T, error) {
	raw := []byte(token)
	parts, ok := split(raw)
	if !ok {
		return nil, Malformed.because("not three base64url parts")
	}
	headJSON, body, signature := parts[0], parts[1], parts[2]
	head, err := parseHeader(headJSON)
	if err != nil {
		return nil, err
	}
	trust, err := k.authenticate(head, raw[:bytes.LastIndexByte(raw, '.')], signature)
	switch {
	case err != nil:
		return nil, err
	case head.Type != kind.Type:
		return nil, WrongType.because("%q is not %q", head.Type, kind.Type)
	case !trust.covers(kind.Needs):
		return nil, UntrustedKey.because("key %s may not sign a %s", head.KeyID, kind.Type)
	}
	payload := new(T)
	if err := json.Unmarshal(body, payload, rejectUnknown); err != nil {
		return nil, Malformed.because("payload: %v", err)
	}
	return payload, nil
}

// split decodes the three parts of a compact JWS.
func split(token []byte) (parts [3][]byte, ok bool) {
	// The decoder would skip line breaks.
	if bytes.Count(token, []byte(".")) != 2 || bytes.ContainsRune(token, '\r') || bytes.ContainsRune(token, '\n') {
		return parts, false
	}
	for i := range parts {
		var encoded []byte
		encoded, token, _ = bytes.Cut(token, []byte("."))
		decoded, err := base64url.AppendDecode(nil, encoded)
		if err != nil {
			return parts, false
		}
		parts[i] = decoded
	}
	return parts, true
}

func (k *Keyring) authenticate(head header, input, signature []byte) (Trust, error) {
	key, known := k.trusted[head.KeyID]
	switch {
	case !known:
		return 0, UnknownKey.because("key %q is not trusted here", head.KeyID)
	case head.Algorithm != algEdDSA:
		return 0, WrongAlgorithm.because("key %s is for %s, not %q", head.KeyID, algEdDSA, head.Algorithm)
	case !ed25519.Verify(key.Key, input, signature):
		return 0, BadSignature.because("not signed by key %s", head.KeyID)
	}
	return key.Trust, nil
}
