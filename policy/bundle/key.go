package bundle

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json/v2"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"slices"

	opa "github.com/open-policy-agent/opa/v1/bundle"
)

const (
	signaturesFile = ".signatures.json"
	fewestRSABits  = 2048
)

// A Key is a public key in PEM form that [ParseKey] has accepted.
type Key []byte

// ParseKey accepts RSA, ECDSA and Ed25519. A shared secret would let every sidecar sign.
func ParseKey(text []byte) (Key, error) {
	_, err := Key(text).algorithms()
	return text, err
}

func (k Key) algorithms() ([]string, error) {
	block, _ := pem.Decode(k)
	if block == nil || block.Type != "PUBLIC KEY" {
		return nil, errors.New(`not a public key that starts with "-----BEGIN PUBLIC KEY-----"`)
	}
	key, err := x509.ParsePKIXPublicKey(block.Bytes)
	if err != nil {
		return nil, err
	}
	switch key := key.(type) {
	case *rsa.PublicKey:
		if key.N.BitLen() >= fewestRSABits {
			return []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512"}, nil
		}
	case *ecdsa.PublicKey:
		if name, ok := map[int]string{256: "ES256", 384: "ES384", 521: "ES512"}[key.Params().BitSize]; ok {
			return []string{name}, nil
		}
	case ed25519.PublicKey:
		return []string{"EdDSA"}, nil
	}
	return nil, fmt.Errorf("the key is not RSA of %d bits or more, P-256, P-384, P-521 or Ed25519", fewestRSABits)
}

// verify checks that the files are exactly those that were signed.
func (k Key) verify(content files, scope string) error {
	signed, err := k.signedFiles(content[signaturesFile], scope)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(content)) {
		if name == signaturesFile {
			continue
		}
		// This takes the file out of signed.
		if opa.VerifyBundleFile(name, *bytes.NewBuffer(content[name]), signed) != nil {
			return fmt.Errorf("%.100q was changed or added after signing; build and sign the bundle again", name)
		}
	}
	if len(signed) > 0 {
		return fmt.Errorf("%.100q was removed after signing; build and sign the bundle again", slices.Min(slices.Collect(maps.Keys(signed))))
	}
	return nil
}

func (k Key) signedFiles(signatures []byte, scope string) (map[string]opa.FileInfo, error) {
	var config opa.SignaturesConfig
	if json.Unmarshal(signatures, &config) != nil || len(config.Signatures) == 0 {
		return nil, errors.New(`it is not signed; build it with "opa build --signing-key"`)
	}
	algorithms, err := k.algorithms()
	if err != nil {
		return nil, err
	}
	for _, algorithm := range algorithms {
		const id = "policy"
		keys := map[string]*opa.KeyConfig{id: {Key: string(k), Algorithm: algorithm}}
		listed, err := opa.VerifyBundleSignature(config, opa.NewVerificationConfig(keys, id, scope, nil))
		if err != nil {
			continue
		}
		signed := map[string]opa.FileInfo{}
		for name, file := range listed {
			signed[cleanName(name)] = file
		}
		return signed, nil
	}
	return nil, errors.New("its signature is not by policy.key, or not for policy.scope; sign it with that key's private half")
}
