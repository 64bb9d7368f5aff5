package sshexec

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"encoding/base64"
	"encoding/hex"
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
	pieces map[piece]struct{}
	// sieve has the bit of each piece set, which spares most bytes a look into the map.
	sieve [1 << (sieveBits - 6)]uint64
}

// A piece is the last [window] characters that were read.
type piece struct{ older, newer uint64 }

func (p piece) followedBy(b byte) piece {
	return piece{p.older<<8 | p.newer>>56, p.newer<<8 | uint64(b)}
}

const sieveBits = 18

func (p piece) inSieve() (word, bit uint64) {
	const mix = 0x9E3779B97F4A7C15
	hash := p.newer * mix >> (64 - sieveBits)
	return hash / 64, 1 << (hash % 64)
}

func (r *redactor) has(p piece) bool {
	if word, bit := p.inSieve(); r.sieve[word]&bit == 0 {
		return false
	}
	_, secret := r.pieces[p]
	return secret
}

func newRedactor(file string, key crypto.PrivateKey) *redactor {
	r := &redactor{whole: scrub.New(file), pieces: map[piece]struct{}{}}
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
	var p piece
	for i := range len(text) {
		if p = p.followedBy(text[i]); i+1 >= window {
			word, bit := p.inSieve()
			r.pieces[p], r.sieve[word] = struct{}{}, r.sieve[word]|bit
		}
	}
}

func (r *redactor) redact(output []byte) []byte {
	if r == nil {
		return output
	}
	scrubbed := bytes.NewBuffer(make([]byte, 0, len(output)+bytes.MinRead))
	_, _ = scrubbed.ReadFrom(r.whole.Reader(bytes.NewReader(output), scrub.Framed)) // memory has no errors
	output = scrubbed.Bytes()
	var clean []byte
	var recent piece
	var offsets [window]int
	// Output before copied is in clean, or is redacted.
	copied, seen, lastMatch := 0, 0, -window
	for i := 0; i < len(output); i++ {
		b := output[i]
		if b == '\\' && i+1 < len(output) && (output[i+1] == 'n' || output[i+1] == 'r') {
			i++
		}
		if !isBase64[b] {
			continue
		}
		recent, offsets[seen%window] = recent.followedBy(b), i
		seen++
		if !r.has(recent) {
			continue
		}
		if seen-lastMatch > window {
			clean = append(append(clean, output[copied:offsets[seen%window]]...), scrub.Marker...)
		}
		copied, lastMatch = i+1, seen
	}
	if copied == 0 {
		return output
	}
	return append(clean, output[copied:]...)
}

var isBase64 = func() (table [256]bool) {
	for _, b := range "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/" {
		table[b] = true
	}
	return table
}()
