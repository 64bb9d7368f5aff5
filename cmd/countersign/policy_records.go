package main

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/countersign-dev/countersign/sidecar/audit"
)

// recordFlags say where recorded actions come from.
type recordFlags struct {
	From string `placeholder:"PATH" help:"An export, an archive folder, or - for stdin; by default the running sidecar's log."`
	logFlags
}

// records shows progress as they are read, and copies their text to seen no later than that.
// The caller calls done when it has read enough.
func (f recordFlags) records(ctx context.Context, u *ui, seen io.Writer) (source *audit.Source, done func(), err error) {
	if f.From != "" {
		return storedRecords(u, f.From, seen)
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
		if err != nil && export.Records == 0 {
			u.note("Without a sidecar, give --from an export or an archive folder.")
		}
		writer.CloseWithError(err)
	}()
	return audit.FromReader("the sidecar's log", io.TeeReader(reader, seen)), func() { reader.Close() }, nil
}

func storedRecords(u *ui, path string, seen io.Writer) (source *audit.Source, done func(), err error) {
	stream, done := os.Stdin, func() {}
	switch info, statErr := os.Stat(path); {
	case path == "-":
	case statErr == nil && !info.IsDir() && !info.Mode().IsRegular():
		// A pipe can be read only once.
		if stream, err = os.Open(path); err != nil {
			return nil, nil, err
		}
		done = func() { stream.Close() }
	default:
		if source, err = u.openLog(path); err == nil && seen != io.Discard {
			copyFiles(seen, path)
		}
		return source, done, err
	}
	source = audit.FromReader(path, io.TeeReader(stream, seen))
	note := u.everyFewSeconds()
	source.Progress = func(read, _ int64) { note("Read %d MB.", read>>20) }
	return source, done, nil
}

// copyFiles copies a file, or the archive under a folder. What cannot be read is reported with the records.
func copyFiles(to io.Writer, path string) {
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		if entry.IsDir() || filepath.Ext(entry.Name()) == ".jsonl" {
			copyFiles(to, filepath.Join(path, entry.Name()))
		}
	}
	if err == nil {
		return
	}
	if file, err := os.Open(path); err == nil {
		defer file.Close()
		_, _ = io.Copy(to, io.MultiReader(file, strings.NewReader("\n")))
	}
}

func unreadRecords(err error) error {
	if _, damaged := errors.AsType[*audit.Finding](err); damaged {
		return fail(exitError, codeError, "export the records again, or find the damage with: "+commandLine("audit", "verify"), "%v", err)
	}
	return err
}
