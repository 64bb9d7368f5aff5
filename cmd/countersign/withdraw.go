package main

import (
	"context"

	"github.com/countersign-dev/countersign/sidecar/record"
)

type withdrawCmd struct {
	idArg
	agentFlags
}

func (c *withdrawCmd) Run(ctx context.Context, u *ui) error {
	a, err := c.connect()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	action, err := a.Withdraw(ctx, c.ID)
	if err != nil {
		return a.explain(err)
	}
	if action.State != record.Withdrawn || action.MayHaveRun {
		return a.printOutcome(u, action)
	}
	if u.json {
		return u.printJSON(action)
	}
	u.note("%s, and not run", stateLine(action))
	return nil
}
