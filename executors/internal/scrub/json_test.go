package scrub_test

import (
	"testing"

	"github.com/countersign-dev/countersign/executors/internal/scrub"
)

func TestJSONStaysValid(t *testing.T) {
	s := scrub.New("n0tsecret", "31415926", `"a":"b"`)
	for document, want := range map[string]string{
		`{ "n": 9007199254740993 }`:            `{ "n": 9007199254740993 }`,
		`[31415926, 1.10, "x n0t\u0073ecret"]`: `["[redacted]",1.10,"x [redacted]"]`,
		`["\n0tsecret"]`:                       `["[redacted]"]`,
		`{"n0tsecret":1,"31415926":2}`:         `{"[redacted]":1,"[redacted] (2)":2}`,
		`["\ud83d"]`:                           "[\"\uFFFD\"]",
		`{"a":"b"}`:                            "",
		`{"n0tsecret":`:                        "",
	} {
		if got := string(s.JSON([]byte(document))); got != want {
			t.Errorf("%s became %s, want %s", document, got, want)
		}
	}
}

func TestJSONsOwnEscapesHideNoSecret(t *testing.T) {
	s := scrub.New("two\nlines")
	for document, want := range map[string]string{
		`["two\\\\nlines"]`:          `["[redacted]"]`,
		`["two\u0026amp;#10;lines"]`: `["[redacted]"]`,
		`[ "one\\\\nline\u0021" ]`:   `[ "one\\\\nline\u0021" ]`,
	} {
		if got := string(s.JSON([]byte(document))); got != want {
			t.Errorf("%s became %s, want %s", document, got, want)
		}
	}
}
