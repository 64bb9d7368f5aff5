package main

import (
	"context"
	"time"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

const (
	outcomeWait = 5 * time.Second
	outcomePoll = 50 * time.Millisecond
)

type approveCmd struct {
	voteFlags
}

func (c *approveCmd) Run(ctx context.Context, u *ui) error {
	p, err := c.connect()
	if err != nil {
		return err
	}
	review, err := c.vote(ctx, u, p, approvers.Approve, "")
	if err != nil {
		return err
	}
	review = p.awaitOutcome(ctx, review)
	text := voteText("approved", review)
	if review.State != record.Pending && !review.State.Over() {
		text += "Follow it with: " + approvers.VisibleLine(p.command("show", review.ID)) + "\n"
	}
	return u.print(review, text)
}

// awaitOutcome gives an action that runs by itself a moment to end. The vote
// stands whatever happens here, so an error only ends the wait.
func (p *person) awaitOutcome(ctx context.Context, review *wire.Review) *wire.Review {
	ctx, cancel := context.WithTimeout(ctx, outcomeWait)
	defer cancel()
	for review.State == record.Running || review.State == record.Approved && review.Run == record.OnApproval {
		pause(ctx, outcomePoll)
		later, err := p.Review(ctx, review.ID)
		if err != nil {
			break
		}
		review = later
	}
	return review
}
