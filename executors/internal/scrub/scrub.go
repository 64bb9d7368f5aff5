// Package scrub removes secrets from what a target sends back.
//   - A secret is found as itself or inside base64, with each character written
//     raw or as a JSON, percent or HTML escape, in any mix.
//   - The output does not depend on how the input is cut into reads.
//   - A stream holds back only bytes that could begin a secret, and drops them
//     if it breaks off.
package scrub

import (
	"math"
	"slices"
	"strings"
)

// Marker stands in for a secret. It needs no escaping in JSON or HTML.
const Marker = "[redacted]"

// A Scrubber is safe for concurrent use. A nil Scrubber changes nothing.
type Scrubber struct {
	alphabet *alphabet
	patterns [][]rune
	shortest int
	// firsts are the characters that start a pattern.
	firsts []rune
	// opens has a bit for each pair of bytes that can start a match, so that
	// nearly all input costs one look-up a byte.
	opens [1 << 16 / 64]uint64
}

// New returns a scrubber for secrets, which are UTF-8. It skips empty ones.
func New(secrets ...string) *Scrubber {
	s := &Scrubber{alphabet: alphabetFor(strings.Join(secrets, "")), shortest: math.MaxInt}
	var all []string
	for _, secret := range secrets {
		if secret != "" {
			all = append(all, forms(secret)...)
		}
	}
	slices.Sort(all)
	for _, form := range slices.Compact(all) {
		pattern := []rune(form)
		s.patterns, s.firsts = append(s.patterns, pattern), include(s.firsts, pattern[0])
		s.shortest = min(s.shortest, len(pattern))
		s.markOpenings(pattern)
	}
	return s
}

func (s *Scrubber) markOpenings(pattern []rune) {
	var seconds []byte
	for b, n := range s.alphabet {
		if len(pattern) == 1 || n.leadsTo(pattern[1]) {
			seconds = append(seconds, byte(b))
		}
	}
	for first, n := range s.alphabet {
		if !n.leadsTo(pattern[0]) {
			continue
		}
		whole := slices.Contains(n.spelled, pattern[0])
		for second := range 256 {
			if whole && slices.Contains(seconds, byte(second)) || n.child(byte(second)).leadsTo(pattern[0]) {
				pair := first<<8 | second
				s.opens[pair/64] |= 1 << (pair % 64)
			}
		}
	}
}

func (n *node) leadsTo(r rune) bool {
	return n != nil && (slices.Contains(n.spelled, r) || slices.Contains(n.ahead, r))
}

// String returns text with each secret replaced by [Marker].
func (s *Scrubber) String(text string) string {
	if s == nil || len(text) < s.shortest {
		return text
	}
	var out []byte
	for rest := []byte(text); ; {
		clean, secret := s.next(rest, true)
		switch {
		case secret > 0:
			out, rest = append(append(out, rest[:clean]...), Marker...), rest[clean+secret:]
		case out == nil:
			return text
		default:
			return string(append(out, rest...))
		}
	}
}

// ContainsFold reports whether text holds a secret in any ASCII case. It is for
// header names, whose case is lost in transit.
func (s *Scrubber) ContainsFold(text string) bool {
	if s == nil {
		return false
	}
	for data := []byte(text); len(data) >= s.shortest; data = data[1:] {
		m := matcher{alphabet: s.alphabet, data: data, fold: true}
		if m.longest(s.patterns) > 0 {
			return true
		}
	}
	return false
}

// next returns how many bytes of data are clean, and the length of the secret
// that follows them. If that is 0, any rest cannot be judged without more
// input. There is no such rest if data is final.
func (s *Scrubber) next(data []byte, final bool) (clean, secret int) {
	for i := 0; i < len(data); i++ {
		i += s.skip(data[i:])
		if !s.mayStart(data[i:]) {
			continue
		}
		m := matcher{alphabet: s.alphabet, data: data[i:]}
		length := m.longest(s.patterns)
		if m.starved && !final {
			return i, 0
		}
		if length > 0 {
			return i, length
		}
	}
	return len(data), 0
}

// skip returns the first offset at which a match may open, or else the last.
func (s *Scrubber) skip(data []byte) int {
	pair := uint16(data[0])
	for i, b := range data[1:] {
		pair = pair<<8 | uint16(b)
		if s.opens[pair/64]&(1<<(pair%64)) != 0 {
			return i
		}
	}
	return len(data) - 1
}

// mayStart reads an escape once for all patterns, which keeps text that is
// full of escapes fast.
func (s *Scrubber) mayStart(data []byte) bool {
	for n, i := s.alphabet[data[0]], 1; n != nil; n, i = n.child(data[i]), i+1 {
		if i == len(data) {
			return true
		}
		for _, r := range n.spelled {
			if slices.Contains(s.firsts, r) {
				return true
			}
		}
	}
	return false
}

// A matcher tries patterns at the start of data.
type matcher struct {
	alphabet *alphabet
	data     []byte
	fold     bool
	// starved records that some attempt ran out of data.
	starved bool
}

// longest returns the length of the longest match, or 0.
func (m *matcher) longest(patterns [][]rune) int {
	// A spelling can be the start of another ("%" and "%25"). Following all
	// offsets at once avoids backtracking, which could take exponential time.
	var a, b [8]int
	length := 0
	for _, pattern := range patterns {
		offsets, spare := append(a[:0], 0), b[:0]
		for i := 0; i < len(pattern) && len(offsets) > 0; i++ {
			for _, at := range offsets {
				spare = m.appendEnds(spare, at, pattern[i])
			}
			offsets, spare = spare, offsets[:0]
		}
		for _, end := range offsets {
			length = max(length, end)
		}
	}
	return length
}

// appendEnds adds the end of each spelling of r that starts at offset at.
func (m *matcher) appendEnds(ends []int, at int, r rune) []int {
	if at == len(m.data) {
		m.starved = true
		return ends
	}
	for n := m.alphabet[m.data[at]]; n != nil; n = n.child(m.data[at]) {
		at++
		for _, spelled := range n.spelled {
			if spelled == r || m.fold && lower(spelled) == lower(r) {
				ends = include(ends, at)
			}
		}
		if at == len(m.data) {
			m.starved = m.starved || slices.Contains(n.ahead, r)
			break
		}
	}
	return ends
}
