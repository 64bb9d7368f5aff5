package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strings"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/internal/durable"
	"github.com/countersign-dev/countersign/sidecar/audit"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

type auditReceiptCmd struct {
	idArg
	From     string `placeholder:"PATH" help:"Read an export or an archive folder in place of the sidecar."`
	Output   string `short:"o" placeholder:"FILE" help:"Where to write it; by default ID.receipt.jsonl."`
	Payloads bool   `help:"Include the action's payload, if it is kept."`
	logFlags
}

func (c *auditReceiptCmd) Run(ctx context.Context, u *ui) error {
	const older = "older records are in the archive: give its folder with --from"
	c.ID = strings.ToUpper(c.ID)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	source, err := c.source(ctx, u)
	if err != nil {
		return err
	}
	receipt, err := source.Receipt(ctx, c.ID, c.Payloads)
	if errors.Is(err, audit.ErrNoClaims) {
		return fail(exitRefused, wire.NotFound, older, "there is no sealed claim about action %s, which does not mean that it did not run", c.ID)
	} else if err != nil {
		return err
	}
	path := cmp.Or(c.Output, c.ID+".receipt.jsonl")
	if err := durable.WriteFile(path, receipt.Text); err != nil {
		return err
	}
	whole := !receipt.Undecided && len(receipt.Missing) == 0
	if err := u.print(struct {
		File   string `json:"file"`
		Claims int    `json:"claims"`
		Whole  bool   `json:"whole"`
	}{path, receipt.Claims, whole}, approvers.VisibleLine(path)+"\n"); err != nil {
		return err
	}
	u.note("It has %d claims. Check it with: %s", receipt.Claims, commandLine("audit", "verify", path, "--key", "KEYS"))
	if !whole {
		u.note("warning: it lacks the decision or the policy's source; %s.", older)
		return exitPartial
	}
	return nil
}

func (c *auditReceiptCmd) source(ctx context.Context, u *ui) (*audit.Source, error) {
	if c.From != "" {
		return u.openLog(c.From)
	}
	p, err := c.pages(c.Payloads)
	if err != nil {
		return nil, err
	}
	export, progress := &audit.Export{Fetch: p.fetch}, u.everyFewSeconds()
	export.Progress = func() { progress("Searched %d records.", export.Records) }
	r, w := io.Pipe()
	context.AfterFunc(ctx, func() { r.CloseWithError(ctx.Err()) })
	go func() { w.CloseWithError(export.Run(ctx, w)) }()
	return audit.FromReader("the sidecar's log", r), nil
}
