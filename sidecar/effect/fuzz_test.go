package effect

import (
	"encoding/json/jsontext"
	"strings"
	"testing"
)

// A pointer finds the value that the JSON decoder places there, which then has not moved and meets itself.
func FuzzPointers(f *testing.F) {
	f.Add(`{"status":200,"json":{"a/b":[1.50,{"~":null}],"":"\u0078","0":1e999999999}}`, "/json/a~1b/1/~0")
	f.Add(`[[1],[2]]`, "/01")
	f.Fuzz(func(t *testing.T, text, pointer string) {
		document := jsontext.Value(text)
		if !document.IsValid() || len(text) > 1000 || !jsontext.Pointer(pointer).IsValid() {
			t.Skip()
		}
		kinds := map[string]jsontext.Kind{}
		for decoder := jsontext.NewDecoder(strings.NewReader(text)); ; {
			token, err := decoder.ReadToken()
			if err != nil {
				break
			}
			// A member's name is followed by its value, at the same pointer.
			if kind := token.Kind(); kind != '}' && kind != ']' {
				kinds[string(decoder.StackPointer())] = kind
			}
		}
		fields, err := Take(document, []string{pointer})
		if (err == nil) != (kinds[pointer] != 0) || jsontext.Value(fields[pointer]).Kind() != kinds[pointer] {
			t.Fatalf("%q of %s is %q: %v", pointer, text, fields[pointer], err)
		}
		if err != nil {
			return
		}
		encoded, err := Pinned{"p": {Fields: fields}}.Encode()
		pinned, errDecode := DecodePinned(encoded)
		unmet := Unmet(document, map[string]jsontext.Value{pointer: jsontext.Value(fields[pointer])})
		if moved := pinned["p"].Moved(document); err != nil || errDecode != nil || len(moved)+len(unmet) > 0 {
			t.Fatalf("%s differs from itself: %q %q %v %v", text, moved, unmet, err, errDecode)
		}
	})
}
