package audit

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/countersign-dev/countersign/internal/durable"
)

// An archiveFile was begun in hour, and its size bytes hold the seals in (from, through].
type archiveFile struct {
	path, hour    string
	from, through Cursor
	size          int64
	wroteAt       time.Time
}

// intact is false for a file that was moved away, or that a failed write left torn.
func (f *archiveFile) intact() bool {
	info, err := os.Stat(f.path)
	return err == nil && info.Size() == f.size
}

// write begins a file whenever it cannot continue its own, so that each file
// verifies by itself and a torn line is always a file's last.
func (a *Archiver) write(ctx context.Context, page []*seal) (err error) {
	file, intact := a.file, a.file.intact()
	if intact {
		// These were written in a step whose commit failed.
		page = slices.DeleteFunc(slices.Clone(page), func(s *seal) bool {
			at := s.checkpoint.cursor()
			return file.from < at && at <= file.through
		})
	}
	if len(page) == 0 {
		return nil
	}
	from, now := cursorAt(page[0].checkpoint.origin, page[0].checkpoint.since), time.Now()
	if !from.Valid() {
		return fmt.Errorf("the seal at %.50q is damaged", from)
	}
	hour := now.UTC().Format("2006-01-02T15")
	continues := intact && from == file.through && hour == file.hour
	var text []byte
	// While the lease had run out, a replica may have left a torn file that begins here.
	if !continues || a.Shared && now.Sub(file.wroteAt) > leaseLife {
		try, err := a.nextTry(from)
		if err != nil {
			return err
		}
		if !continues || try > 0 {
			name := fmt.Sprintf("%s-%04d-%s-%s.jsonl", from, try, hour, rand.Text()[:6])
			file, text = archiveFile{path: filepath.Join(a.Dir, name), hour: hour, from: from}, page[0].start().AppendTo(nil)
		}
	}
	for _, s := range page {
		if text, err = (&Reader{Ledger: a.Ledger}).appendSeal(ctx, text, s); err != nil {
			return err
		}
	}
	if err := a.extend(&file, text); err != nil {
		return err
	}
	file.through, file.size, file.wroteAt = page[len(page)-1].checkpoint.cursor(), file.size+int64(len(text)), now
	a.file = file
	return nil
}

// nextTry numbers a file so that it sorts after those that begin at the same
// cursor, whatever the clock says: only a file that is not the last may be torn.
func (a *Archiver) nextTry(from Cursor) (try int, _ error) {
	if err := os.MkdirAll(a.Dir, 0o700); err != nil {
		return 0, err
	}
	entries, err := os.ReadDir(a.Dir)
	for _, entry := range entries {
		if rest, same := strings.CutPrefix(entry.Name(), string(from)+"-"); same {
			digits, _, _ := strings.Cut(rest, "-")
			earlier, _ := strconv.Atoi(digits) // a name that is not ours counts as the first
			try = max(try, earlier+1)
		}
	}
	return try, err
}

// extend takes back a write that fails, so that retries do not fill the folder.
func (a *Archiver) extend(file *archiveFile, text []byte) error {
	appendFile := a.appendFile
	if appendFile == nil {
		appendFile = durable.Append
	}
	err := appendFile(file.path, text)
	if err == nil {
		return nil
	}
	// If this fails too, the file is no longer intact, and is left as after a crash.
	if file.size > 0 {
		_ = os.Truncate(file.path, file.size)
		return err
	}
	_ = os.Remove(file.path)
	// The name is new at each try, and would have the same failure logged each time.
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("%s of a new file: %w", failed.Op, failed.Err)
	}
	return err
}
