package strictjson_test

import (
	"encoding/json/jsontext"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/countersign-dev/countersign/internal/strictjson"
)

func FuzzUnmarshal(f *testing.F) {
	f.Add(`{"name":"é","list":[{"n":1}],"map":{"a":true},"bytes":"/w=="}`)
	f.Add(`{"list":[{"m\n":1}]}`)
	f.Add(`{"name":"a","name":"\ud800"}`)
	f.Add(`{"list":[{"n":1` + strings.Repeat("0", 2000) + `}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		var into struct {
			Name string `json:"name"`
			List []*struct {
				N int `json:"n"`
			} `json:"list"`
			Map   map[string]bool `json:"map"`
			Bytes []byte          `json:"bytes"`
		}
		err := strictjson.Unmarshal([]byte(text), &into, "")
		if err == nil {
			if !jsontext.Value(text).IsValid() {
				t.Fatalf("%q is accepted", text)
			}
			return
		}
		if said := err.Error(); !strings.HasPrefix(said, "at ") || len(said) > 2500 || !utf8.ValidString(said) || strings.ContainsAny(said, "\n\r\x1b") {
			t.Fatalf("the error is not one short line that names a place: %q", said)
		}
	})
}
