package main

import (
	"context"

	"github.com/countersign-dev/countersign/approvers"
)

type denyCmd struct {
	Reason string `placeholder:"TEXT" help:"Why, for the agent and the record."`
	voteFlags
}

func (c *denyCmd) Run(ctx context.Context, u *ui) error {
	if err := requireText(c.Reason); err != nil {
		return err
	}
	p, err := c.connect()
	if err != nil {
		return err
	}
	review, err := c.vote(ctx, u, p, approvers.Deny, c.Reason)
	if err != nil {
		return err
	}
	return u.print(review, voteText("denied", review))
}
