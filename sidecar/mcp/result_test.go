package mcp

import (
	"context"
	"encoding/json/jsontext"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/executors"
	"github.com/countersign-dev/countersign/sidecar/gate"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

func TestNotRunIsSaidOnlyWhereItIsKnown(t *testing.T) {
	for _, state := range record.States() {
		for _, restored := range []bool{false, true} {
			r := outcome(&wire.Action{ID: "01", State: state, MayHaveRun: restored, Result: jsontext.Value(`{"status":200}`)}, httpRequest)
			text := string(r.Content[0])
			if known := state.Over() && !state.Consumed() && !restored; strings.Contains(text, notRun) != known {
				t.Errorf("%s, restored %t: %s", state, restored, text)
			}
			if r.IsError == (state == record.Executed) || r.Meta[ownMeta+"state"] != state {
				t.Errorf("%s, restored %t: isError is %t, and _meta %v", state, restored, r.IsError, r.Meta)
			}
		}
	}
}

func TestAnUnreadableResultStillSaysThatItRan(t *testing.T) {
	const part = `"content":[{"type":"text","text":"the beginning"}]`
	for stored, want := range map[string]string{
		`{"content":"text"}`:                             `"RAN. The target answered`,
		`{"content":["text"]}`:                           `"RAN. The target answered`,
		`{"truncated":true,` + part + `}`:                `"RAN. The tool succeeded`,
		`{"truncated":true,"isError":true,` + part + `}`: `"RAN. The tool reported an error`,
	} {
		r := outcome(&wire.Action{State: record.Executed, Result: jsontext.Value(stored)}, mcpCall)
		if text := string(r.Content[0]); !r.IsError || !strings.Contains(text, want) || (len(r.Content) == 2) != strings.Contains(stored, part) {
			t.Errorf("%s: isError is %t with %s", stored, r.IsError, r.Content)
		}
	}
}

func TestAnInterruptedCallIsNotSaidToBeRefused(t *testing.T) {
	for err, want := range map[error]string{
		context.DeadlineExceeded: noNews, executors.ErrNotSent: notAccepted, executors.ErrInvalid: notAccepted,
	} {
		if text := string(unaccepted(new(gate.Gate).Problem(err)).Content[0]); !strings.Contains(text, `"`+want) {
			t.Errorf("%v: %s", err, text)
		}
	}
}

func TestTheModelIsToldOfTheEffect(t *testing.T) {
	for _, c := range []struct {
		state   record.State
		effect  record.Effect
		block   int
		says    string
		isError bool
	}{
		{record.Executed, record.Confirmed, 0, "status", false},
		{record.Executed, record.Contradicted, 0, noEffect + ". NEXT", true},
		{record.Executed, record.EffectUnknown, 1, "Countersign: NEXT", false},
		{record.Executed, record.Unobserved, 2, wire.WaitTool, false},
		{record.Unknown, record.Confirmed, 0, `"` + done + ". NEXT", true},
		{record.Unknown, record.EffectUnknown, 0, mayHaveRun, true},
	} {
		a := &wire.Action{State: c.state, Effect: c.effect, Checking: c.effect == record.Unobserved, Next: "NEXT", Result: jsontext.Value(`{"status":200}`)}
		if r := outcome(a, httpRequest); len(r.Content) <= c.block || !strings.Contains(string(r.Content[c.block]), c.says) || r.IsError != c.isError {
			t.Errorf("%s and %s: isError is %t with %s", c.state, c.effect, r.IsError, r.Content)
		}
	}
}

func TestAHeldCallSaysWhy(t *testing.T) {
	r := outcome(&wire.Action{State: record.Pending, Document: jsontext.Value(`{"approval":{"asks":[{"reason":"large refund"}]}}`)}, mcpCall)
	if text := string(r.Content[len(r.Content)-1]); !strings.Contains(text, "because: large refund") {
		t.Error(text)
	}
}
