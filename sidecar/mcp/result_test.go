package mcp

import (
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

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
	r := outcome(&wire.Action{State: record.Executed, Result: jsontext.Value(`{"content":"text"}`)}, mcpCall)
	if text := string(r.Content[0]); !r.IsError || !strings.Contains(text, `"RAN. `) {
		t.Errorf("isError is %t with %s", r.IsError, text)
	}
}
