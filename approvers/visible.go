package approvers

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	markOpen = '⟨'
	// Longer runs could push what follows out of sight.
	longestIndent   = 24
	mostBlankLines  = 2
	mostAccentMarks = 3
)

// Visible returns text in which a person can see every character. What would
// be invisible, reorder its neighbours or drive a terminal becomes a mark such
// as ⟨U+202E⟩, a run of them ⟨U+00A0×500⟩, and a byte that is not UTF-8 ⟨0xFF⟩.
// The opening bracket is marked too, so no two texts look the same. Line breaks stay.
func Visible(text string) string { return reveal(text, true) }

// VisibleLine is [Visible] for text that must stay on one line.
func VisibleLine(text string) string { return reveal(text, false) }

func reveal(text string, multiline bool) string {
	var out strings.Builder
	out.Grow(len(text))
	blanks, breaks, accents := 0, 0, 0 // shown since the last character with a shape of its own
	for at := 0; at < len(text); {
		r, size := utf8.DecodeRuneInString(text[at:])
		if r == utf8.RuneError && size == 1 {
			fmt.Fprintf(&out, "⟨0x%02X⟩", text[at])
			at++
			continue
		}
		end := at + size
		for strings.HasPrefix(text[end:], text[at:at+size]) {
			end += size
		}
		count, atEdge := (end-at)/size, at == 0 || end == len(text)
		var shown bool
		switch {
		case r == '\n':
			breaks, blanks = breaks+count, 0
			shown = multiline && !atEdge && breaks <= mostBlankLines+1
		case r == ' ':
			blanks += count
			shown = !atEdge && text[end] != '\n' && blanks <= longestIndent
		case r == '\t':
			blanks += 4 * count
			shown = multiline && !atEdge && text[end] != '\n' && blanks <= longestIndent
		case hidden(r):
		case r >= utf8.RuneSelf && unicode.IsMark(r):
			accents += count
			shown = at > 0 && accents <= mostAccentMarks
		default:
			shown, blanks, breaks, accents = true, 0, 0, 0
		}
		switch {
		case shown:
			out.WriteString(text[at:end])
		case count == 1:
			fmt.Fprintf(&out, "⟨U+%04X⟩", r)
		default:
			fmt.Fprintf(&out, "⟨U+%04X×%d⟩", r, count)
		}
		at = end
	}
	return out.String()
}

func hidden(r rune) bool {
	if r < utf8.RuneSelf {
		return r < ' ' || r == 0x7F
	}
	const blankBraille, objectReplacement = 0x2800, 0xFFFC
	return !unicode.IsPrint(r) || r == markOpen || r == blankBraille || r == objectReplacement ||
		unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}
