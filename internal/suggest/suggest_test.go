package suggest_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/internal/suggest"
)

func TestHint(t *testing.T) {
	known := []string{"url", "http", "ca", "allow_plaintext"}
	const choices = "use one of: allow_plaintext, ca, http, url"
	for typed, want := range map[string]string{
		"htp":                    `did you mean "http"?`,
		"HTTP":                   `did you mean "http"?`,
		"ulr":                    `did you mean "url"?`,
		"allowPlainTxt":          `did you mean "allow_plaintext"?`,
		"xy":                     choices,
		"":                       choices,
		"certificate":            choices,
		strings.Repeat("a", 999): choices,
	} {
		if got := suggest.Hint(typed, known); got != want {
			t.Errorf("Hint(%q) = %s, want %s", typed, got, want)
		}
	}
	if slices.IsSorted(known) {
		t.Error("the caller's slice was sorted")
	}
}

func TestATieDoesNotDependOnOrder(t *testing.T) {
	if a, b := suggest.Hint("web", []string{"web1", "web2"}), suggest.Hint("web", []string{"web2", "web1"}); a != b {
		t.Errorf("%s, then %s", a, b)
	}
}

func TestNothingToSuggest(t *testing.T) {
	if got := suggest.Hint("dana", nil); got != "none is defined" {
		t.Errorf("got %s", got)
	}
}
