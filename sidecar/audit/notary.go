package audit

import (
	"bytes"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json/v2"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/mod/sumdb/note"

	"github.com/countersign-dev/countersign/envelope"
)

// keyName is every key's name in a note. Its hash tells keys apart.
const keyName = "countersign"

// A Notary signs notes with one key, and opens those of several.
type Notary struct {
	signer  note.Signer
	trusted note.Verifiers
	// tokens checks proposals, votes and envelopes.
	tokens *envelope.Keyring
}

type signer struct {
	note.Verifier
	sign func(text []byte) []byte
}

func (s signer) Sign(text []byte) ([]byte, error) { return s.sign(text), nil }

// NewNotary trusts own, which is nil for one that only verifies, and the others.
func NewNotary(own ed25519.PrivateKey, others ...ed25519.PublicKey) (*Notary, error) {
	if own != nil {
		others = append([]ed25519.PublicKey{envelope.PublicKey(own)}, others...)
	}
	var verifiers []note.Verifier
	var trusted []envelope.TrustedKey
	seen := make(map[string]bool)
	for _, key := range others {
		encoded, err := note.NewEd25519VerifierKey(keyName, key)
		if err != nil {
			return nil, err
		}
		verifier, err := note.NewVerifier(encoded)
		if err != nil {
			return nil, err
		}
		// A key that is listed twice would be refused as ambiguous.
		if !seen[encoded] {
			seen[encoded], verifiers = true, append(verifiers, verifier)
			trusted = append(trusted, envelope.TrustedKey{Key: key, Trust: envelope.Propose | envelope.Approve})
		}
	}
	n := &Notary{trusted: note.VerifierList(verifiers...), tokens: envelope.NewKeyring(nil, trusted...)}
	if own != nil {
		n.signer = signer{verifiers[0], func(text []byte) []byte { return ed25519.Sign(own, text) }}
	}
	return n, nil
}

func (n *Notary) sign(text string) (string, error) {
	signed, err := note.Sign(&note.Note{Text: text}, n.signer)
	return string(signed), err
}

// open returns the text of a note that has one signature, by a trusted key.
func (n *Notary) open(signed string) (string, error) {
	opened, err := note.Open([]byte(signed), n.trusted)
	if unknown, ok := errors.AsType[*note.UnverifiedNoteError](err); ok {
		return "", fmt.Errorf("it is signed by a key that is not among those given (key hash %08x); if the key was rotated, give the other too", unknown.Note.UnverifiedSigs[0].Hash)
	}
	if err != nil {
		return "", errors.New("its signature does not match")
	}
	// The note format would let other lines, and other spellings of the signature, pass.
	signature := opened.Sigs[0].Base64
	if _, err := base64.StdEncoding.Strict().DecodeString(signature); err != nil || signed != opened.Text+"\n— "+keyName+" "+signature+"\n" {
		return "", errors.New("its signature was edited")
	}
	return opened.Text, nil
}

func (n *Notary) openCheckpoint(signed string) (*checkpoint, error) {
	if _, err := n.open(signed); err != nil {
		return nil, err
	}
	return parseCheckpoint(signed)
}

// ParseKeys reads Ed25519 public keys from a JWKS, or from any number of PEM blocks.
func ParseKeys(text []byte) (keys []ed25519.PublicKey, _ error) {
	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	var set envelope.JWKS
	if json.Unmarshal(text, &set) == nil {
		for _, jwk := range set.Keys {
			if key, err := base64.RawURLEncoding.DecodeString(jwk.X); err == nil && jwk.Curve == "Ed25519" && len(key) == ed25519.PublicKeySize {
				keys = append(keys, key)
			}
		}
	}
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if strings.Contains(block.Type, "PRIVATE") {
			return nil, errors.New(`this is a private key; get its public half with "openssl pkey -pubout -in FILE"`)
		}
		key, err := envelope.ParsePublicKey(pem.EncodeToMemory(block))
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	if len(keys) == 0 {
		return nil, errors.New("it holds no Ed25519 public key, as PEM or as a JWKS")
	}
	return keys, nil
}
