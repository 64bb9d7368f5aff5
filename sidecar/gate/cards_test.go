package gate

import (
	"context"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/sidecar/record"
)

// A postbox counts first posts, and refuses them while it has a reason to.
type postbox struct {
	posts  int
	unseen string
}

func (p *postbox) Deliver(_ context.Context, _ *approvers.Card, posted []byte) approvers.Delivery {
	if p.unseen != "" {
		return approvers.Delivery{Unseen: p.unseen}
	}
	if posted == nil {
		p.posts++
	}
	return approvers.Delivery{Posted: []byte("{}")}
}

func TestACardIsPostedOnceThoughItsMemoryCannotBeSaved(t *testing.T) {
	w := newWorld(t)
	box := &postbox{}
	w.messenger = box
	action := w.propose(post("/large"), "", record.Pending)
	w.ledger.fail(1, outage, false)
	if w.deliver(t.Context(), action.ID, nil) == nil {
		t.Fatal("the outage went unnoticed")
	}
	for range 2 {
		if err := w.deliver(t.Context(), action.ID, nil); err != nil {
			t.Fatal(err)
		}
	}
	if box.posts != 1 {
		t.Errorf("%d posts", box.posts)
	}
}

func TestOnlyACardThatPeopleCouldSeeExpires(t *testing.T) {
	w := newWorld(t)
	box := &postbox{unseen: "rate limited"}
	w.messenger = box
	unseen, late := w.propose(post("/large"), "", record.Pending), w.propose(post("/huge"), "", record.Pending)
	for _, id := range []string{unseen.ID, late.ID, late.ID} {
		if err := w.deliver(t.Context(), id, nil); err != nil {
			t.Fatal(err)
		}
		if id == late.ID {
			box.unseen = ""
		}
	}
	w.pass(w.times.Decide)
	w.read(late.ID, 0, record.Expired)
	if next := w.read(unseen.ID, 0, record.Undeliverable).Next; !strings.Contains(next, "rate limited") {
		t.Errorf("next: %s", next)
	}
}
