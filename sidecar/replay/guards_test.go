package replay

import (
	"encoding/json/v2"
	"fmt"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/policy"
	"github.com/countersign-dev/countersign/sidecar/audit"
)

const guardedRules = candidateRules + `
allow contains "read" if input.arguments.path in {"/charge", "/list"}
budget contains {"name": "b", "amount": input.arguments.json.amount, "limit": 50, "per": "24h"} if small
pin contains {"name": "p", "read": {"method": "GET", "path": "/charge"}, "fields": ["/json/a", "/json/b"]} if refund
verify := {"read": {"method": "GET", "path": "/list"}, "expect": {"/json/ok": true}} if refund
`

func compiled(rules string) *policy.Policy {
	return must(policy.Compile("", []policy.Source{{Name: "p.rego", Text: []byte(rules)}}))
}

// replayEdit replays an action, recorded under old, with one edit to old.
func replayEdit(t *testing.T, old, from, to string, action *audit.Action, withSource bool) *Report {
	history := new(History)
	if withSource {
		files := must(json.Marshal([]audit.PolicyFile{{Name: "p.rego", Text: old}}))
		fmt.Fprintf(history, `{"record":{"kind":"policy","detail":%q,`, compiled(old).ID())
		fmt.Fprintf(history, `"data":{"files":%s}}}`+"\n", files)
	}
	candidate := Candidate{Policy: compiled(strings.Replace(old, from, to, 1))}
	return must(candidate.Run(t.Context(), func(yield func(*audit.Action, error) bool) { yield(action, nil) }, history))
}

func TestGuardsAreCompared(t *testing.T) {
	const same, unknown, edit = "unchanged", "not compared", "# an edit\nrefund if"
	allowed := past{path: "/refunds", body: `{"amount":1}`, verdict: policy.Allow}
	held := past{path: "/refunds", body: `{"amount":60}`, verdict: policy.Ask, asks: []envelope.Ask{{Group: "default", Quorum: 1, Reason: `over budget "b"`}}}
	answered := strings.Replace(guardedRules, "true}} if refund", "true}} if input.result.status == 200", 1)
	for i, c := range []struct {
		past
		old, from, to string
		noSource      bool
		want          Kind
	}{
		{allowed, guardedRules, "refund if", edit, false, same},
		{allowed, guardedRules, "refund if", edit, true, unknown},
		{allowed, guardedRules, "", "", true, same},
		{allowed, guardedRules, `"limit": 50`, `"limit": 51`, false, WeakerBudget},
		{allowed, guardedRules, `"limit": 50`, `"limit": 49`, false, StricterBudget},
		{allowed, guardedRules, `"24h"`, `"1h"`, false, WeakerBudget},
		{allowed, guardedRules, "budget contains", "# ", false, WeakerBudget},
		{held, guardedRules, "refund if", edit, false, same},
		{held, guardedRules, `"limit": 50`, `"limit": 500`, false, AskToAllow},
		{allowed, guardedRules, "pin contains", "# ", false, WeakerPin},
		{allowed, guardedRules, `, "/json/b"`, "", false, WeakerPin},
		{allowed, guardedRules, `"/charge", `, "", false, AllowToDeny},
		{allowed, guardedRules, `"name": "p"`, `"name": "p", "target": "other"`, false, unknown},
		{allowed, guardedRules, "verify :=", "# ", false, WeakerReadBack},
		{allowed, guardedRules, `, "/list"}`, "}", false, WeakerReadBack},
		{allowed, answered, "refund if", edit, false, same},
		{allowed, answered, "== 200", "== 999", false, unknown},
	} {
		var got Kind
		switch r := replayEdit(t, c.old, c.from, c.to, c.action(compiled(c.old).ID()), !c.noSource); {
		case r.Unchanged == 1:
			got = same
		case r.NotCompared.Count == 1:
			got = unknown
		case len(r.Changes) == 1:
			got = r.Changes[0].Kind
		}
		if got != c.want {
			t.Errorf("edit %d: got %q, want %q", i, got, c.want)
		}
	}
}

func TestOwnReadsCauseNoCards(t *testing.T) {
	read := past{path: "/charge", verdict: policy.Allow}.action(compiled(guardedRules).ID())
	read.Decision.Reason = "pin p"
	r := replayEdit(t, guardedRules, `"/charge", `, "", read, true)
	if len(r.Cards) > 0 || r.Changes[0].Kind != AllowToDeny || !r.Changes[0].Examples[0].OwnRead {
		t.Errorf("got %+v with %+v", r, r.Changes[0])
	}
}

func TestANewPinEndsWhatWaits(t *testing.T) {
	waiting := past{path: "/refunds", body: `{"amount":500}`, verdict: policy.Ask, asks: asks("finance", 2)}
	r := replayEdit(t, candidateRules, candidateRules, guardedRules, waiting.action(compiled(candidateRules).ID()), true)
	if r.Stale.Count != 1 || r.Changes[0].Kind != StricterPin {
		t.Errorf("got %+v", r)
	}
}
