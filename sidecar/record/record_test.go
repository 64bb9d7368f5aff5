package record

import (
	"errors"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/envelope"
)

func TestAConsumedActionNeverWaitsAgain(t *testing.T) {
	for _, from := range States() {
		for _, to := range successors[from] {
			if from.Consumed() && (to.Waiting() || to == Running) || from.Over() && from != Unknown {
				t.Errorf("%s leads to %s", from, to)
			}
		}
		r := &Record{State: from}
		if err := r.Consume(1, Owner{"a", 1}, 2); (err == nil) != (from == Approved) || err != nil && !errors.Is(err, ErrTransition) {
			t.Errorf("consuming an action that is %s: %v", from, err)
		}
	}
}

func TestWordsClaimNoMoreThanTheState(t *testing.T) {
	for _, state := range States() {
		r := &Record{State: state}
		if said := strings.Contains(r.Standing(nil), "Not run"); said == (state.Consumed() || state == Approved) {
			t.Errorf("%s: %q", state, r.Standing(nil))
		}
		if denial := strings.Contains(r.Next()+r.Standing(nil), "Denied"); denial != (state == Denied) {
			t.Errorf("%s: %q", state, r.Next())
		}
		r.Proposal.MayHaveRun = true
		if r.NotRun() || strings.Contains(r.Standing(nil), "Not run") || strings.Contains(r.Standing(nil), "once") || !strings.Contains(r.Next(), "may have run") {
			t.Errorf("%s after a restore: %q, %q", state, r.Standing(nil), r.Next())
		}
	}
}

func TestARecordStaysSmallAndTheLogGetsEveryClaim(t *testing.T) {
	r := New(Proposal{ID: "id"}, []byte("{}"))
	r.Allow(1, []string{"first"})
	before := r.Clone()
	for range 3 * mostClaims {
		r.Mismatch(2, "drift")
	}
	if len(r.Claims) != mostClaims || r.Claims[0].Detail != "first" || len(r.TakeAudit()) != 3*mostClaims+1 || len(r.TakeAudit()) != 0 {
		t.Errorf("%d claims, the first %+v", len(r.Claims), r.Claims[0])
	}
	if len(before.Claims) != 1 || len(before.TakeAudit()) != 1 {
		t.Error("the clone changed with its original")
	}
}

func TestALaterFormatIsRefused(t *testing.T) {
	_, errRecord := Decode([]byte(`{"v":2}`))
	_, errIntent := DecodeIntent([]byte(`{"v":2}`), 0)
	for _, err := range []error{errRecord, errIntent} {
		if err == nil || !strings.Contains(err.Error(), "format 2") {
			t.Errorf("got %v", err)
		}
	}
}

func TestOnlyTheOneAbandonedResultSettlesADoubt(t *testing.T) {
	const until envelope.Timestamp = 100
	for name, c := range map[string]struct {
		raise   func(*Intent)
		settled bool
	}{
		"its caller left":  {func(in *Intent) { in.RaiseDoubt("a", until, false) }, true},
		"unknown":          {func(in *Intent) { in.RaiseDoubt("a", until, false); in.RaiseDoubt("a", until, true) }, false},
		"two callers left": {func(in *Intent) { in.RaiseDoubt("b", until, false); in.RaiseDoubt("a", until, false) }, false},
		"another action":   {func(in *Intent) { in.RaiseDoubt("b", until, false) }, false},
	} {
		var in Intent
		c.raise(&in)
		in.HandOver("a")
		if settled := in.Until() == 0; settled != c.settled {
			t.Errorf("%s: settled = %t", name, settled)
		}
	}
}
