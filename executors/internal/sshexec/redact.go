package sshexec

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"encoding/base64"
	"encoding/hex"
	"io"
	"strings"

	"github.com/countersign-dev/countersign/executors/internal/scrub"
)

// window is the shortest piece of a key that is found: 96 bits in base64, and
// too many for other output to hold by chance.
const window = 16

// A redactor removes a private key from output. A host may have a copy, and
// print any part of it, in another format or with other line breaks. So it
// looks for pieces of the key's secret numbers, and skips what lies between
// their characters. A nil redactor changes nothing.
type redactor struct {
	whole  *scrub.Scrubber
	pieces map[[window]byte]struct{}
}

func newRedactor(file string, key crypto.PrivateKey) *redactor {
	r := &redactor{whole: scrub.New(file), pieces: map[[window]byte]struct{}{}}
	for _, number := range secretNumbers(key) {
		r.addBase64(number)
		digits := hex.EncodeToString(number)
		r.add(digits)
		r.add(strings.ToUpper(digits))
	}
	// The file in base64 once more, as in a Kubernetes Secret.
	_, body, _ := strings.Cut(file, "\n")
	body, _, _ = strings.Cut(body, "-----END")
	r.addBase64([]byte(body))
	return r
}

func secretNumbers(key crypto.PrivateKey) [][]byte {
	switch key := key.(type) {
	case *ed25519.PrivateKey:
		return [][]byte{key.Seed()}
	case ed25519.PrivateKey:
		return [][]byte{key.Seed()}
	case *ecdsa.PrivateKey:
		scalar, _ := key.Bytes() // it fails only for a curve that SSH does not have
		return [][]byte{scalar}
	case *rsa.PrivateKey:
		key.Precompute()
		crt := key.Precomputed
		return [][]byte{key.D.Bytes(), key.Primes[0].Bytes(), key.Primes[1].Bytes(), crt.Dp.Bytes(), crt.Dq.Bytes(), crt.Qinv.Bytes()}
	}
	return nil
}

// addBase64 covers the three places where data can fall in a longer text.
func (r *redactor) addBase64(data []byte) {
	if len(data) == 0 {
		return
	}
	for before := range 3 {
		encoded := base64.RawStdEncoding.EncodeToString(append(make([]byte, before), data...))
		r.add(encoded[(before*8+5)/6 : (before+len(data))*8/6])
	}
}

func (r *redactor) add(text string) {
	for data := []byte(text); len(data) >= window; data = data[1:] {
		r.pieces[[window]byte(data)] = struct{}{}
	}
}

func (r *redactor) redact(output []byte) []byte {
	if r == nil {
		return output
	}
	output, _ = io.ReadAll(r.whole.Reader(strings.NewReader(string(output)), scrub.Framed)) // memory has no errors
	var clean []byte
	var recent [window]byte
	var offsets [window]int
	// Output before copied is in clean, or is redacted.
	copied, seen, lastMatch := 0, 0, -window
	for i := 0; i < len(output); i++ {
		b := output[i]
		if b == '\\' && i+1 < len(output) && (output[i+1] == 'n' || output[i+1] == 'r') {
			i++
		}
		if !isBase64(b) {
			continue
		}
		copy(recent[:], recent[1:])
		recent[window-1], offsets[seen%window] = b, i
		seen++
		if _, secret := r.pieces[recent]; !secret {
			continue
		}
		if seen-lastMatch > window {
			clean = append(append(clean, output[copied:offsets[seen%window]]...), scrub.Marker...)
		}
		copied, lastMatch = i+1, seen
	}
	return append(clean, output[copied:]...)
}

func isBase64(b byte) bool {
	return 'A' <= b && b <= 'Z' || 'a' <= b && b <= 'z' || '0' <= b && b <= '9' || b == '+' || b == '/'
}
