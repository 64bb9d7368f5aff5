package main

import (
	"context"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

type resolveCmd struct {
	idArg
	Ran       bool   `xor:"finding" help:"You found that it took effect."`
	DidNotRun bool   `xor:"finding" help:"You found that it did not."`
	Comment   string `placeholder:"TEXT" help:"How you know, for the record."`
	personFlags
}

func (*resolveCmd) Help() string {
	return "Only operators resolve. The finding is recorded as your claim, cannot be changed, and sends nothing to the target."
}

func (c *resolveCmd) Run(ctx context.Context, u *ui) error {
	if c.Ran == c.DidNotRun {
		return misuse("check the target, then give --ran or --did-not-run", "say what you found")
	}
	if err := requireText(c.Comment); err != nil {
		return err
	}
	p, err := c.connect()
	if err != nil {
		return err
	}
	resolution := wire.Resolution{Finding: record.DidNotRun, Comment: c.Comment}
	if c.Ran {
		resolution.Finding = record.Ran
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	review, err := p.Resolve(ctx, c.ID, resolution)
	if err != nil {
		return p.explain(err)
	}
	return u.print(review, approvers.VisibleLine("You resolved action "+review.ID+".")+"\n"+approvers.VisibleLine(review.Card.Status)+"\n")
}

func (p *person) mentionUnresolved(ctx context.Context, u *ui) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	// The listing is good without it, so a failure here is not reported.
	if listing, err := p.Unresolved(ctx, "", 1); err == nil && len(listing.Actions) > 0 {
		u.note("Some actions have an unknown outcome or effect; see them with: %s", p.command("list", "--unresolved"))
	}
}
