package replay

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/policy"
	"github.com/countersign-dev/countersign/sidecar/audit"
)

// Whatever the records hold, each action is counted once.
func FuzzRecordedAction(f *testing.F) {
	p := must(policy.Compile("", []policy.Source{{Name: "p.rego", Text: []byte(guardedRules)}}))
	const body = `{"amount":500}`
	f.Add([]byte(past{path: "/refund", body: body, asks: asks("default", 1)}.action(p.ID()).Decision.Action), []byte(body), "ask")
	f.Add([]byte(`{"operation":"ssh.exec","arguments":{"argv":["ls"]},"pinned":{"a":{"fields":{"/a":"1"}}}}`), []byte{}, "allow")
	f.Add([]byte(`{"operation":"mcp.call","arguments":{"tool":"t","json":{"length":2}}}`), []byte{}, "deny")
	f.Fuzz(func(t *testing.T, document, payload []byte, result string) {
		action := &audit.Action{Payload: payload}
		action.Decision.Result, action.Decision.Action = result, document
		r, err := Candidate{Policy: p}.Run(t.Context(), func(yield func(*audit.Action, error) bool) { yield(action, nil) }, new(History))
		if err != nil || r.Actions != 1 || r.Loosened+r.Tightened+r.Unchanged+r.Undecided() != 1 {
			t.Fatalf("%+v: %v", r, err)
		}
	})
}

// A source is used only under the id that it hashes to, however the export is cut into writes.
func FuzzHistory(f *testing.F) {
	const rules = "package countersign\nallow contains \"all\""
	id := must(policy.Compile("", []policy.Source{{Name: "p.rego", Text: []byte(rules)}})).ID()
	line := fmt.Sprintf(`{"record":{"kind":"policy","detail":%q,"data":{"files":[{"name":"p.rego","text":%q}]}}}`+"\n", id, rules)
	f.Add(line, uint8(6))
	f.Add(strings.Replace(line, "all\\", "any\\", 1), uint8(255))
	f.Fuzz(func(t *testing.T, export string, step uint8) {
		var whole, pieces History
		must(whole.Write([]byte(export)))
		for piece := range slices.Chunk([]byte(export), int(step)+1) {
			must(pieces.Write(piece))
		}
		if v := pieces.find(id); !slices.Equal(whole.order, pieces.order) || v != nil && v.ID() != id || v == nil && export == line {
			t.Fatalf("%q and %q were found", whole.order, pieces.order)
		}
	})
}
