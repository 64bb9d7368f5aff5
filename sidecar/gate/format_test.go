package gate

import (
	"flag"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

var writeSample = flag.String("write-sample", "", "write a ledger in today's format to this new `folder`")

var sampleTime = time.Date(2027, time.January, 1, 12, 0, 0, 0, time.UTC)

// Each released format keeps its sample under testdata, unchanged for good.
func TestALedgerOfFormat1OpensWhole(t *testing.T) {
	t.Parallel()
	if *writeSample != "" {
		w := worldAt(t, *writeSample, sampleTime)
		w.propose(post("/small"), "key", record.Executed)
		w.approve(w.propose(post("/huge"), "", record.Pending))
		if err := w.vote("ben", w.propose(post("/large"), "", record.Pending), approvers.Deny); err != nil {
			t.Fatal(err)
		}
		return
	}
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata/format1")); err != nil {
		t.Fatal(err)
	}
	w := worldAt(t, dir, sampleTime.Add(time.Minute))

	if claims := must(w.Audit(t.Context(), "eve", "", 99)).Claims; len(claims) != 9 {
		t.Errorf("%d claims, want 9", len(claims))
	}
	if ran := w.propose(post("/small"), "key", record.Executed); ran.Repeat != wire.SameKey || !strings.Contains(string(ran.Result), "call 1") {
		t.Errorf("the key gives %+v", ran)
	}
	denied := w.propose(post("/large"), "", record.Denied)
	if card := must(w.Review(t.Context(), "ana", denied.ID)).Card; len(card.Votes) != 1 || card.Fields[len(card.Fields)-1].Value != `{"n":1}` {
		t.Errorf("the denied action's card is %+v", card)
	}
	// The sample is a copy, and so another incarnation.
	if pending := w.propose(post("/huge"), "", record.Pending); pending.Repeat != wire.Joined || !pending.MayHaveRun {
		t.Errorf("the pending action is %+v", pending)
	}
	w.wantCalls(0)
}
