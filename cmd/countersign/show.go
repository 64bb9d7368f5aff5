package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

type showCmd struct {
	idArg
	personFlags
}

func (c *showCmd) Run(ctx context.Context, u *ui) error {
	p, err := c.connect()
	if err != nil {
		return err
	}
	review, err := p.review(ctx, c.ID)
	if err != nil {
		return err
	}
	text := review.Card.Text(time.Local) + timeline(review.Claims)
	if r := resultOf(&review.Action); r != nil {
		text += r.text()
	}
	if review.State == record.Pending {
		if console := c.consoleURL(); console != "" && c.URL == "" {
			text += "\nIn the console: " + approvers.VisibleLine(console+"actions/"+review.ID) + "\n"
		}
		text += fmt.Sprintf("\nTo deny or approve exactly this:\n  %s\n  %s\n",
			approvers.VisibleLine(p.voteCommand(approvers.Deny, review)), approvers.VisibleLine(p.voteCommand(approvers.Approve, review)))
	} else {
		text += "\n" + approvers.VisibleLine(fmt.Sprintf("Digest %s is %s. %s", review.Digest.Short(), stateAndEffect(&review.Action), review.Next)) + "\n"
	}
	if review.Unresolved {
		resolve := approvers.VisibleLine(p.command("resolve", review.ID))
		text += fmt.Sprintf("  %s --ran\n  %[1]s --did-not-run\n", resolve)
	}
	return u.print(review, text)
}

func (p *person) review(ctx context.Context, id string) (*wire.Review, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	review, err := p.Review(ctx, id)
	return review, p.explain(err)
}

func timeline(claims []record.Claim) string {
	var out strings.Builder
	out.WriteString("\nHistory:\n")
	for _, claim := range claims {
		line := fmt.Sprintf("%s  %-8s  %s", claim.At.Time().Local().Format("2 Jan 15:04:05"), claim.Kind, claim.Result)
		if claim.By != "" {
			line += " by " + claim.By
		}
		if claim.Detail != "" {
			line += ": " + claim.Detail
		}
		fmt.Fprintf(&out, "  %s\n", approvers.VisibleLine(line))
	}
	return out.String()
}

// text puts the target's words behind a bar, as a card does the agent's.
func (r *result) text() string {
	var out strings.Builder
	out.WriteString("\nResult:\n")
	if headline := r.headline(); headline != "" {
		fmt.Fprintf(&out, "  │ %s\n", approvers.VisibleLine(headline))
	}
	for _, name := range slices.Sorted(maps.Keys(r.Headers)) {
		fmt.Fprintf(&out, "  │ %s\n", approvers.VisibleLine(name+": "+r.Headers[name]))
	}
	stream := func(name, heading, text string, binary []byte) {
		if len(binary) > 0 {
			fmt.Fprintf(&out, "  %s is %d bytes that are not text; --json has them.\n", name, len(binary))
		} else if text != "" {
			fmt.Fprintf(&out, "  %s\n  │ %s\n", heading, strings.ReplaceAll(visibleText(text), "\n", "\n  │ "))
		}
	}
	stream("The body", "│", r.Body, r.BodyBase64)
	stream("Stdout", "Stdout:", r.Stdout, r.StdoutBase64)
	stream("Stderr", "Stderr:", r.Stderr, r.StderrBase64)
	stream("Content", "Content:", r.output(), nil)
	if shortfall := r.shortfall(); shortfall != "" {
		fmt.Fprintf(&out, "  Warning: %s\n", approvers.VisibleLine(shortfall))
	}
	return out.String()
}
