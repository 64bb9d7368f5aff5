package demo

import (
	"context"
	"fmt"
	"time"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

func (t *tour) decide(ctx context.Context, held *wire.Review) (approved bool, err error) {
	yes, unanswered := true, error(nil)
	if t.ask == nil {
		t.say("There is no terminal to ask at, so the demo approves as %s.", personName)
	} else {
		t.say("You are %s. Decide here, or in the console; this link signs you in once:", personName)
		t.say("%s", t.invite(personName, held.ID))
		yes, unanswered = t.askWhilePending(ctx, held.ID)
	}
	review, err := t.person.Review(ctx, held.ID)
	switch {
	case err != nil:
		return false, err
	case len(review.Card.Votes) > 0:
		t.inBrowser, yes = true, review.Card.Votes[0].Choice == approvers.Approve
	case unanswered != nil:
		return false, unanswered
	default:
		choice := map[bool]approvers.Choice{true: approvers.Approve, false: approvers.Deny}[yes]
		if review, err = t.person.Vote(ctx, held.ID, wire.Ballot{Digest: held.Digest, Vote: choice}); err != nil {
			return false, err
		}
	}
	if want := map[bool]record.State{true: record.Approved, false: record.Denied}[yes]; review.State != want {
		return false, unexpected("an action that is "+string(want), answer{Action: &review.Action})
	}
	t.say("%s", review.Card.Status)
	return yes, t.checkLog()
}

// askWhilePending takes the question back once the action is decided elsewhere.
func (t *tour) askWhilePending(ctx context.Context, id string) (bool, error) {
	asking, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		for tick := time.Tick(200 * time.Millisecond); asking.Err() == nil; <-tick {
			if review, err := t.person.Review(asking, id); err == nil && review.State != record.Pending {
				stop()
			}
		}
	}()
	return t.ask(asking, "   Approve this refund?")
}

// linger lets someone who decided in the console see the outcome there.
func (t *tour) linger(ctx context.Context) {
	if t.inBrowser {
		fmt.Fprintln(t.out, "\nThe console stays open for you to look around. Ctrl-C ends the demo.")
		<-ctx.Done()
	}
}
