package gate

import (
	"fmt"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

const byAmount = `package countersign

small if input.arguments.json.amount <= 5000

allow contains "small" if small

ask contains {"reason": "large", "quorum": 2} if not small

deny contains "never" if input.arguments.path == "/never"

summary := sprintf("Refund %v", [input.arguments.json.amount])
`

func withBody(path, body string) *wire.Proposal {
	return &wire.Proposal{TaskID: "task", Target: "api", Arguments: fmt.Appendf(nil, `{"method":"POST","path":%q,"body":%q}`, path, body)}
}

func TestADecoyValueChoosesNeitherApproversNorSummary(t *testing.T) {
	w := newWorld(t)
	w.SetPolicy(w.load(byAmount))
	action := w.propose(withBody("/refund", `{"amount":1,"Amount":9999999}`), "", record.Pending)
	if !strings.Contains(action.Next, "withdraw") || !strings.Contains(action.Next, "Amount") {
		t.Errorf("the agent is not told what to correct: %s", action.Next)
	}
	if card := must(w.Review(t.Context(), "ana", action.ID)).Card; strings.Contains(card.Headline, "Refund 1") {
		t.Errorf("headline %q", card.Headline)
	}
	w.approve(action)
	w.read(action.ID, 0, record.Pending)

	w.SetPolicy(w.load("package countersign\nallow contains \"all\" if input.target.name == \"api\"\n"))
	w.approve(w.read(action.ID, 0, record.Pending))
	w.read(action.ID, 0, record.Pending)
	w.wantCalls(0)
}

func TestALargeDeniedPayloadIsNotStored(t *testing.T) {
	w := newWorld(t)
	w.SetPolicy(w.load(byAmount))
	denied := w.propose(withBody("/never", strings.Repeat("x", 1<<20)), "", record.Denied)
	if stored := must(w.ledger.Get(t.Context(), payloadKey(denied.ID))).Value; stored != nil {
		t.Errorf("%d bytes are stored", len(stored))
	}
	if card := must(w.Review(t.Context(), "eve", denied.ID)).Card; !strings.Contains(strings.Join(card.Warnings, ""), "not kept") {
		t.Errorf("warnings %q", card.Warnings)
	}
}

func TestTheTwinOfAWriteWhoseAnswerWasLostGoesToAPerson(t *testing.T) {
	w := newWorld(t)
	w.Missed(w.propose(post("/small"), "", record.Executed))
	w.propose(post("/small"), "", record.Pending)
	w.wantCalls(1)
}
