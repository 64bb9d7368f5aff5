package main

import (
	"context"
	"os"
	"time"

	"github.com/countersign-dev/countersign/sidecar/audit"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

type auditCmd struct {
	Export     auditExportCmd     `cmd:"" help:"Write the sealed log as JSON Lines."`
	Verify     auditVerifyCmd     `cmd:"" help:"Check an export, an archive folder or a receipt, offline."`
	Receipt    auditReceiptCmd    `cmd:"" help:"Write one action's claims, policy and proofs, for an outsider."`
	Checkpoint auditCheckpointCmd `cmd:"" help:"Print the latest signed checkpoint, to keep elsewhere."`
}

type logFlags struct {
	Deployment string `placeholder:"NAME" help:"Another deployment that this desk serves."`
	personFlags
}

// pages is the sidecar's sealed log.
type pages struct {
	*person
	query wire.SealedQuery
}

func (f logFlags) pages(payloads bool) (*pages, error) {
	p, err := f.connect()
	return &pages{p, wire.SealedQuery{Deployment: f.Deployment, Payloads: payloads}}, err
}

func (p *pages) fetch(ctx context.Context, from, after audit.Cursor) (*wire.SealedPage, error) {
	limited, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	q := p.query
	q.From, q.After = string(from), string(after)
	page, err := p.Sealed(limited, q)
	return page, p.explain(err)
}

type auditCheckpointCmd struct{ logFlags }

func (c *auditCheckpointCmd) Run(ctx context.Context, u *ui) error {
	p, err := c.pages(false)
	if err != nil {
		return err
	}
	page, err := p.fetch(ctx, "", audit.Latest)
	if err != nil {
		return err
	}
	if page.Checkpoint == "" {
		return fail(exitError, codeError, "try again in a few seconds", "nothing has been sealed yet")
	}
	return u.printJSON(&audit.Line{Format: audit.Format, Checkpoint: page.Checkpoint})
}

// everyFewSeconds returns a note that stays silent through a short run.
func (u *ui) everyFewSeconds() func(format string, args ...any) {
	last := time.Now()
	return func(format string, args ...any) {
		if time.Since(last) >= 2*time.Second {
			last = time.Now()
			u.note(format, args...)
		}
	}
}

// openLog opens a file or a folder, or stdin for "-", and shows progress as it is read.
func (u *ui) openLog(path string) (source *audit.Source, err error) {
	if path == "-" {
		source = audit.FromReader("stdin", os.Stdin)
	} else if source, err = audit.Open(path); err != nil {
		return nil, misuse("name an export, a receipt or an archive folder", "%v", err)
	}
	note := u.everyFewSeconds()
	source.Progress = func(read, total int64) {
		if total > 0 {
			note("Read %d of %d MB (%d%%).", read/1e6, total/1e6, read*100/total)
		} else {
			note("Read %d MB.", read/1e6)
		}
	}
	return source, nil
}
