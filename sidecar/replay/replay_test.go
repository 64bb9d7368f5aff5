package replay

import (
	"cmp"
	"encoding/json/v2"
	"fmt"
	"slices"
	"testing"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/policy"
	"github.com/countersign-dev/countersign/sidecar/audit"
	"github.com/countersign-dev/countersign/sidecar/record"
)

const candidateRules = `package countersign
refund if input.arguments.path == "/refunds"
small if { refund; input.arguments.json.amount < 100 }
allow contains "small" if small
allow contains "note" if input.arguments.path == "/notes"
ask contains {"reason": $"large, by {input.actor}", "group": "finance", "quorum": 2} if { refund; not small }
deny contains "keys" if input.arguments.path == "/keys"
`

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func asks(group string, quorum int) []envelope.Ask {
	return []envelope.Ask{{Group: group, Quorum: quorum, Reason: "why"}}
}

type past struct {
	agent, path, body string
	verdict           policy.Verdict
	asks              []envelope.Ask
	expired           bool
	later             []record.AuditEntry
}

func (p past) action(policyID string) *audit.Action {
	a := envelope.Action{
		PolicyID: policyID,
		Actor:    cmp.Or(p.agent, "bot"), Operation: "http.request", Target: envelope.Target{Name: "api"},
		Arguments: fmt.Appendf(nil, `{"body":%s,"headers":{"content-type":["application/json"]},"method":"POST","path":%q}`,
			must(json.Marshal(envelope.PayloadOf([]byte(p.body)))), p.path),
	}
	if p.asks != nil {
		a.Approval = &envelope.Approval{Asks: p.asks}
	}
	recorded := &audit.Action{Later: p.later}
	recorded.Decision.Result, recorded.Decision.Action = string(p.verdict), must(json.Marshal(a))
	if !p.expired {
		recorded.Payload = []byte(p.body)
	}
	return recorded
}

func run(t *testing.T, history ...past) *Report {
	p := must(policy.Compile("", []policy.Source{{Name: "p.rego", Text: []byte(candidateRules)}}))
	return must(Candidate{Policy: p}.Run(t.Context(), func(yield func(*audit.Action, error) bool) {
		for _, h := range history {
			yield(h.action(p.ID()), nil)
		}
	}, new(History)))
}

func TestChanges(t *testing.T) {
	const small, large, same, needed = `{"amount":1}`, `{"amount":500}`, "unchanged", "needs payload"
	twin := []envelope.Ask{{Group: "default", Quorum: 1, Reason: "it repeats an action that may have run"}}
	for i, c := range []struct {
		past
		want Kind
	}{
		{past{path: "/refunds", body: small, verdict: policy.Allow}, same},
		{past{path: "/refunds", body: small, verdict: policy.Deny}, DenyToAllow},
		{past{path: "/refunds", body: small, verdict: policy.Ask, asks: asks("finance", 2)}, AskToAllow},
		{past{path: "/refunds", body: small, verdict: policy.Ask, asks: twin}, same},
		{past{path: "/refunds", body: large, verdict: policy.Deny}, DenyToAsk},
		{past{path: "/refunds", body: large, verdict: policy.Ask, asks: asks("finance", 3)}, LowerQuorum},
		{past{path: "/refunds", body: large, verdict: policy.Ask, asks: asks("legal", 1)}, OtherGroup},
		{past{path: "/refunds", body: large, verdict: policy.Ask, asks: asks("finance", 1)}, MoreApproval},
		{past{path: "/other", verdict: policy.Ask, asks: []envelope.Ask{{Group: "default", Quorum: 1, ExcludeOwner: true}}}, OwnerCounts},
		{past{path: "/refunds", body: large, verdict: policy.Allow}, AllowToAsk},
		{past{path: "/keys", verdict: policy.Allow}, AllowToDeny},
		// Only the second evaluation asks finance.
		{past{path: "/refunds", body: `{"amount":1,"Amount":500}`, verdict: policy.Ask, asks: asks("finance", 2)}, same},
		{past{path: "/refunds", body: small, verdict: policy.Allow, expired: true}, needed},
		{past{path: "/notes", body: small, verdict: policy.Allow, expired: true}, same},
		{past{path: "/keys", body: small, verdict: policy.Deny, expired: true}, same},
		// The record of a denial does not say whether the payload was doubtful.
		{past{path: "/notes", body: small, verdict: policy.Deny, expired: true}, needed},
	} {
		var got Kind
		switch r := run(t, c.past); {
		case r.Unchanged == 1:
			got = same
		case r.NeedPayload.Count == 1:
			got = needed
		case len(r.Changes) == 1:
			got = r.Changes[0].Kind
		}
		if got != c.want {
			t.Errorf("action %d: got %q, want %q", i, got, c.want)
		}
	}
}

func TestReport(t *testing.T) {
	approved := []record.AuditEntry{{Kind: record.DecisionClaim, Result: "approved"}}
	denied := []record.AuditEntry{{Kind: record.VoteClaim, Result: "deny"}}
	history := slices.Repeat([]past{{path: "/keys", verdict: policy.Allow}}, 2*mostInBatch)
	for i := range fewestApprovals {
		history = append(history,
			past{agent: fmt.Sprint("bot", i), path: "/refunds", verdict: policy.Ask, asks: asks("finance", 3), later: approved},
			past{path: "/other", verdict: policy.Ask, asks: asks("default", 1), later: approved})
	}
	r := run(t, append(history, past{path: "/other", verdict: policy.Ask, asks: asks("default", 1), later: denied}, past{path: "/../x", verdict: policy.Allow})...)
	if r.Loosened != 5 || r.Tightened != 2*mostInBatch || r.Unchanged != 6 || r.Unreadable.Count != 1 || r.Actions != len(history)+2 {
		t.Fatalf("wrong totals: %+v", r)
	}
	if first := r.Changes[0]; first.Kind != LowerQuorum || len(first.Examples) != mostExamples {
		t.Errorf("the first change is %+v", first)
	}
	if unmatched := r.Cards[0]; unmatched.Place != "" || unmatched.Count != 6 || unmatched.Denied != 1 || unmatched.AlwaysApproved {
		t.Errorf("the commonest cards are %+v", unmatched)
	}
	if want := (Cards{Place: "p.rego:6", Reason: "large, by bot0", Count: 5, Approved: 5, AlwaysApproved: true}); *r.Cards[1] != want {
		t.Errorf("got %+v, want %+v", r.Cards[1], want)
	}
}
