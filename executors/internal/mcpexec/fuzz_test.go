package mcpexec

import (
	"encoding/json/jsontext"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/executors/internal/mcpconn"
	"github.com/countersign-dev/countersign/executors/internal/scrub"
)

// Whatever a server answers is stored as a JSON object, within the limit and without the credential.
func FuzzResult(f *testing.F) {
	const secret, limit = "s3cr3t/Key", 1 << 10
	f.Add(`{"content":[{"type":"text","text":"s3cr3t\/Key \ud800"}],"isError":true}`, false, uint8(0))
	f.Add(`{"content":[{"text":"@"}]}`, false, uint8(255))
	f.Add(`{"code":-1,"message":"@ `+secret+`"}`, true, uint8(50))
	f.Add(`{"code":-1,"message":"@"}`, true, uint8(78))
	f.Fuzz(func(t *testing.T, answer string, failed bool, padding uint8) {
		value := jsontext.Value(strings.Replace(answer, "@", strings.Repeat(`\u0001`, int(padding)), 1))
		if !value.IsValid(mcpconn.Lenient) {
			return
		}
		r := result{&mcpconn.Answer{Result: value, Scrubber: scrub.New(secret)}}
		if failed {
			r.Result, r.Error = nil, value
		}
		stored := r.Capture(limit)
		// A refusal has its message twice, and a few words of ours.
		if stored.JSON.Kind() != '{' || !stored.JSON.IsValid() || len(stored.JSON) > limit+200 || strings.Contains(stored.Summary+string(stored.JSON), secret) {
			t.Fatalf("%s is stored as %s", value, stored.JSON)
		}
	})
}
