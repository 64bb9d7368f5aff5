package envelope_test

import (
	"bytes"
	"encoding/json/jsontext"
	"slices"
	"testing"

	"github.com/countersign-dev/countersign/envelope"
)

func FuzzParseAction(f *testing.F) {
	file := vectors()
	for _, v := range slices.Concat(file.ValidActions, file.InvalidActions) {
		f.Add(v.document())
	}
	f.Fuzz(func(t *testing.T, document []byte) {
		given := jsontext.Value(bytes.Clone(document))
		a, err := envelope.ParseAction(document)
		if !bytes.Equal(document, given) {
			t.Fatal("the input was changed")
		}
		if classOf(err) != "" {
			return
		}
		if err := given.Canonicalize(); err != nil || !bytes.Equal(canonicalOf(a), given) {
			t.Fatalf("%s was read as %s (%v)", document, canonicalOf(a), err)
		}
	})
}

func FuzzArguments(f *testing.F) {
	f.Add([]byte(`{"a":{"b":[1,{"c":"\u00e9"}],"c":null},"a!":{"b":1,"a":2}}`))
	f.Add([]byte(`{},"actor":"other"`))
	f.Fuzz(func(t *testing.T, arguments []byte) {
		a := refund()
		a.Arguments = arguments
		canonical, digest, err := a.Canonical()
		if classOf(err) != "" {
			return
		}
		if parsed := must(envelope.ParseAction(canonical)); digestOf(parsed) != digest || parsed.Differences(a) != nil {
			t.Fatalf("%s is not canonical", canonical)
		}
	})
}

func FuzzVerify(f *testing.F) {
	file := vectors()
	keys := file.ring("")
	kind := envelope.Kind[envelope.Claims]{Type: "countersign-envelope+jwt", Needs: envelope.Approve}
	authentic := map[envelope.Envelope]bool{}
	for _, v := range slices.Concat(file.ValidEnvelopes, file.InvalidEnvelopes) {
		_, err := kind.Verify(keys, v.Envelope)
		authentic[v.Envelope] = err == nil
		f.Add(string(v.Envelope))
	}
	f.Fuzz(func(t *testing.T, token string) {
		if _, err := kind.Verify(keys, envelope.Envelope(token)); classOf(err) == "" && !authentic[envelope.Envelope(token)] {
			t.Fatalf("verified a token that nobody signed: %q", token)
		}
	})
}
