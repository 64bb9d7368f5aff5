package scrub

import (
	"bytes"
	"encoding/json/jsontext"
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzJSON(f *testing.F) {
	f.Add(`k/y"9`, `{"a":"k\/y\"9","k/y\"9":[1.0,"\\u006b/y\"9"],"a":"\ud800"}`)
	f.Add("12345", `[123456, 9007199254740993]`)
	f.Add("token", `1 2`)
	f.Fuzz(func(t *testing.T, secret, document string) {
		if len(secret) < 4 || len(secret) > 12 || !utf8.ValidString(secret) || strings.Contains(Marker, secret) {
			t.Skip()
		}
		clean := New(secret).JSON(jsontext.Value(document))
		if clean == nil {
			return
		}
		if !clean.IsValid() || bytes.Contains(clean, []byte(secret)) {
			t.Fatalf("%q becomes %q", document, clean)
		}
		for decoder := jsontext.NewDecoder(bytes.NewReader(clean)); ; {
			token, err := decoder.ReadToken()
			if err != nil {
				return
			}
			if token.Kind() == '"' && strings.Contains(token.String(), secret) {
				t.Fatalf("%q becomes %q", document, clean)
			}
		}
	})
}
