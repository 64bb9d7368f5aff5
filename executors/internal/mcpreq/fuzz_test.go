package mcpreq

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"testing"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors/internal/protocol"
)

func FuzzArguments(f *testing.F) {
	f.Add("{\"tool\":\"a\",\"json\":{\n\"n\":9007199254740993,\"N\":[1e999]}}", true)
	f.Add(`{"tool":"é\u2028","json":null}`, false)
	f.Fuzz(func(t *testing.T, arguments string, oneLine bool) {
		rules := Rules{protocol.Limits{Payload: 200, JSONDepth: 4}, oneLine}
		r, err := Prepare(jsontext.Value(arguments), rules)
		if err != nil {
			if !errors.Is(err, protocol.ErrInvalid) && !errors.Is(err, protocol.ErrTooLarge) {
				t.Fatalf("%v is of no family", err)
			}
			return
		}
		canonical := r.Arguments().Clone()
		if err := canonical.Canonicalize(); err != nil || !bytes.Equal(canonical, r.Arguments()) {
			t.Fatalf("%s is not canonical: %v", r.Arguments(), err)
		}
		var seen given
		if err := json.Unmarshal(r.View(), &seen); err != nil || seen.Tool != r.Tool() || !bytes.Equal(seen.JSON, r.Payload()) {
			t.Fatalf("policy sees %s, and the server %s: %v", r.View(), r.Payload(), err)
		}
		if oneLine && bytes.ContainsAny(r.Payload(), "\r\n") {
			t.Fatalf("%q would be several messages", r.Payload())
		}
		again, err := Restore(r.Arguments(), r.Payload(), rules)
		if err != nil || !bytes.Equal(again.View(), r.View()) {
			t.Fatalf("%s changes when it is restored: %v", r.Arguments(), err)
		}
		if _, err := Describe(&envelope.Action{Arguments: r.Arguments()}, r.Payload()); err != nil {
			t.Fatal(err)
		}
	})
}
