package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/countersign-dev/countersign/sidecar/audit"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

type auditExportCmd struct {
	Output   string `short:"o" placeholder:"FILE" help:"Append to this file what it does not have yet; by default, write to stdout."`
	After    string `placeholder:"CURSOR" help:"Begin where an earlier export ended."`
	Follow   bool   `short:"f" help:"Go on as claims are sealed, also through outages."`
	Payloads bool   `help:"Include the payloads that have not expired."`
	logFlags
}

func (c *auditExportCmd) Run(ctx context.Context, u *ui) (err error) {
	export := &audit.Export{After: audit.Cursor(c.After), Follow: c.Follow}
	if !export.After.Valid() {
		return misuse("give the cursor that an earlier export printed", "%.60q is not a cursor", c.After)
	}
	p, err := c.pages(c.Payloads)
	if err != nil {
		return err
	}
	if export.Fetch = p.fetch; c.Follow {
		export.Fetch = p.throughOutages(u)
	}
	out := os.Stdout
	if c.Output != "" {
		if out, err = export.Resume(c.Output); err != nil {
			return misuse("name a new file, or an export to continue", "%v", err)
		}
		defer func() { err = errors.Join(err, out.Sync(), out.Close()) }()
		if c.Payloads && export.From != "" {
			u.note("Records that the file already has get no payloads now; a new file would have them.")
		}
	} else if isTerminal(out) {
		return misuse("give --output FILE, or a pipe", "an export holds agents' text exactly as it came, which is not safe on a terminal")
	}
	progress := u.everyFewSeconds()
	export.Progress = func() { progress("Exported %d records; cursor %s.", export.Records, export.After) }
	err = export.Run(ctx, out)
	if export.Late {
		u.note("warning: earlier records have left the ledger, and are in the archive.")
	}
	if export.After != "" && (err == nil || c.Follow || export.Records > 0) {
		u.note("Exported %d records; cursor %s.", export.Records, export.After)
	}
	switch {
	case err != nil && (!c.Follow || ctx.Err() == nil):
		return err
	case export.Unsealed:
		return fail(exitPartial, codeError, "see the sidecar's log, then export again", "the latest claims are not being sealed, and were left out")
	case u.json && c.Output != "":
		return u.printJSON(struct {
			Records int64        `json:"records"`
			Cursor  audit.Cursor `json:"cursor"`
		}{export.Records, export.After})
	}
	return nil
}

// throughOutages gives up only on a refusal, or on a sidecar that never answered.
func (p *pages) throughOutages(u *ui) func(context.Context, audit.Cursor, audit.Cursor) (*wire.SealedPage, error) {
	var reached bool
	return func(ctx context.Context, from, after audit.Cursor) (*wire.SealedPage, error) {
		for warned := false; ; warned = true {
			page, err := p.fetch(ctx, from, after)
			f, failed := errors.AsType[*failure](err)
			if reached = reached || err == nil; !failed || !reached || f.exit == exitRefused {
				return page, err
			}
			if !warned {
				u.note("warning: %s; trying again.", f.Detail)
			}
			select {
			case <-time.After(time.Second):
			case <-ctx.Done():
				return nil, fmt.Errorf("following: %w", ctx.Err())
			}
		}
	}
}
