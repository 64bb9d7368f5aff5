// Package suggest finds the name that someone probably meant.
package suggest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

const longestTypo = 64

// Hint says what to write in place of typed: the close match among known if
// there is one, else the choices.
func Hint(typed string, known []string) string {
	known = slices.Sorted(slices.Values(known))
	if match := Closest(typed, known); match != "" {
		return fmt.Sprintf("did you mean %q?", match)
	}
	if len(known) == 0 {
		return "none is defined"
	}
	return "use one of: " + strings.Join(known, ", ")
}

// Closest returns the name among known of which typed may be a misspelling, or "".
func Closest(typed string, known []string) string {
	if len(typed) > longestTypo {
		return ""
	}
	best, bestDistance := "", max(2, len(typed)/3)+1
	for _, name := range known {
		if d := levenshtein.ComputeDistance(strings.ToLower(typed), strings.ToLower(name)); d < bestDistance && d < len(name) {
			best, bestDistance = name, d
		}
	}
	return best
}
