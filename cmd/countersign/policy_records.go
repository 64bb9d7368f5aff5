package main

import (
	"context"
	"errors"
	"io"

	"github.com/countersign-dev/countersign/sidecar/audit"
)

// recordFlags say where recorded actions come from.
type recordFlags struct {
	From string `placeholder:"PATH" help:"An export, an archive folder, or - for stdin; by default the running sidecar's log."`
	logFlags
}

// records shows progress as they are read. The caller calls done when it has read enough.
func (f recordFlags) records(ctx context.Context, u *ui) (source *audit.Source, done func(), err error) {
	if f.From != "" {
		source, err = u.openLog(f.From)
		return source, func() {}, err
	}
	p, err := f.pages(true)
	if err != nil {
		return nil, nil, err
	}
	export, note := &audit.Export{Fetch: p.fetch}, u.everyFewSeconds()
	export.Progress = func() { note("Read %d records.", export.Records) }
	reader, writer := io.Pipe()
	go func() {
		err := export.Run(ctx, writer)
		if export.Late {
			u.note("warning: earlier records have left the ledger; give --from the archive folder to include them.")
		}
		if export.Unsealed {
			u.note("warning: the latest claims are not being sealed, and were left out.")
		}
		writer.CloseWithError(err)
	}()
	return audit.FromReader("the sidecar's log", reader), func() { reader.Close() }, nil
}

func unreadRecords(err error) error {
	if _, damaged := errors.AsType[*audit.Finding](err); damaged {
		return fail(exitError, codeError, "export the records again, or find the damage with: "+commandLine("audit", "verify"), "%v", err)
	}
	return err
}
