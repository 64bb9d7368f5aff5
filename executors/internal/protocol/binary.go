package protocol

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

const (
	// shortestText is more text in a row than compressed data holds by chance.
	shortestText = 48
	// longestSpelled is the longest stretch without text that is still spelled out.
	longestSpelled = 512
)

// Legible returns what a person can read of a payload that is not UTF-8, so
// that one stray byte cannot hide a command from its approver. Such a byte
// reads \xFF, and a long stretch without text \[N binary bytes].
func Legible(payload []byte) string {
	var out strings.Builder
	for len(payload) > 0 {
		start, end := nextText(payload)
		if start > longestSpelled {
			fmt.Fprintf(&out, `\[%d binary bytes]`, start)
			spell(&out, payload[start:end])
		} else {
			spell(&out, payload[:end])
		}
		payload = payload[end:]
	}
	return out.String()
}

// nextText finds the first stretch of text. With none, it is empty and at the end.
func nextText(payload []byte) (start, end int) {
	for end < len(payload) {
		r, size := utf8.DecodeRune(payload[end:])
		if stray := r == utf8.RuneError && size == 1; stray || r < ' ' && r != '\n' && r != '\t' && r != '\r' {
			if end-start >= shortestText {
				return start, end
			}
			start = end + size
		}
		end += size
	}
	if end-start < shortestText {
		start = end
	}
	return start, end
}

func spell(out *strings.Builder, data []byte) {
	for len(data) > 0 {
		r, size := utf8.DecodeRune(data)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(out, `\x%02X`, data[0])
		case r == '\\':
			out.WriteString(`\\`)
		default:
			out.WriteRune(r)
		}
		data = data[size:]
	}
}

// WithoutCutRune keeps text that was cut inside a character from passing for binary.
func WithoutCutRune(data []byte) []byte {
	for end := len(data) - 1; end >= max(len(data)-utf8.UTFMax+1, 0); end-- {
		if utf8.RuneStart(data[end]) {
			if !utf8.FullRune(data[end:]) && utf8.Valid(data[:end]) {
				return data[:end]
			}
			break
		}
	}
	return data
}
