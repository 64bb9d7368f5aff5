package sshreq

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors/internal/protocol"
)

func FuzzArguments(f *testing.F) {
	f.Add(`{"argv":["sh","-c","a 'b'\n"],"stdin":"x"}`)
	f.Add(`{"argv":["-x",null],"stdin_base64":"/w=="}`)
	f.Fuzz(func(t *testing.T, arguments string) {
		r, err := Prepare(jsontext.Value(arguments), limits)
		if err != nil {
			if !errors.Is(err, protocol.ErrInvalid) && !errors.Is(err, protocol.ErrTooLarge) {
				t.Fatalf("%v is of no family", err)
			}
			return
		}
		canonical := r.Arguments().Clone()
		if err := canonical.Canonicalize(); err != nil || !bytes.Equal(canonical, r.Arguments()) || !r.View().IsValid() {
			t.Fatalf("%s is not canonical, or %s is not JSON: %v", r.Arguments(), r.View(), err)
		}
		again, err := Restore(r.Arguments(), r.Payload(), limits)
		if err != nil || !bytes.Equal(again.View(), r.View()) {
			t.Fatalf("%s changes when it is restored: %v", r.Arguments(), err)
		}
		if _, err := Describe(&envelope.Action{Arguments: r.Arguments()}, r.Payload()); err != nil {
			t.Fatal(err)
		}
	})
}

// shellWord is what POSIX reads as one literal word. Asking a real shell would have it run whatever a fault let out.
var (
	shellPiece = regexp.MustCompile(`'([^'\\!]*)'|\\(['\\!])|([\w+=:,./@-])`)
	shellWord  = regexp.MustCompile(`^((?:` + shellPiece.String() + `)+)(?: |$)`)
)

func FuzzQuoting(f *testing.F) {
	f.Add("ls\x00\x00it's\x00$(id) `id` \\!\x00=ls\x00表\\")
	f.Fuzz(func(t *testing.T, joined string) {
		if !utf8.ValidString(joined) {
			t.Skip()
		}
		argv := strings.Split(joined, "\x00")
		var read []string
		for rest := join(argv); rest != ""; {
			word := shellWord.FindStringSubmatch(rest)
			if word == nil || rest[0] == '=' {
				t.Fatalf("a shell would interpret %q", rest)
			}
			read, rest = append(read, shellPiece.ReplaceAllString(word[1], "$1$2$3")), rest[len(word[0]):]
		}
		if !slices.Equal(read, argv) {
			t.Fatalf("a shell reads %q as %q", argv, read)
		}
	})
}
