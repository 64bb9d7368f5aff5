package audit

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/countersign-dev/countersign/sidecar/wire"
)

// sealPatience outlasts the lease of a sealer that has died.
const sealPatience = 2 * leaseLife

// An Export copies sealed lines from a sidecar.
type Export struct {
	// Fetch is [Reader.Page], from afar.
	Fetch func(ctx context.Context, from, after Cursor) (*wire.SealedPage, error)
	// From is where the output begins, or "" while it is empty. After is its last checkpoint.
	From, After Cursor
	// Follow goes on until the context ends.
	Follow bool
	// Progress, if set, is called after each page that had records.
	Progress func()

	// Records counts those written. Unsealed is set if claims were left out because nothing sealed them in time.
	Records  int64
	Unsealed bool
	// Late is set if the output begins after records that the ledger no longer has.
	Late bool

	ended bool
}

// Run writes whole pages. Unless it follows, it returns once it has the claims
// that were made before it began.
func (e *Export) Run(ctx context.Context, out io.Writer) error {
	var waitingSince time.Time
	for {
		page, err := e.Fetch(ctx, e.From, e.After)
		if err != nil {
			return err
		}
		if err := e.write(out, page); err != nil {
			return err
		}
		if page.More {
			continue
		}
		if !e.Follow {
			waited := !waitingSince.IsZero()
			if !page.Unsealed || waited && page.Lines != "" {
				return nil
			}
			if !waited {
				waitingSince = time.Now()
			} else if e.Unsealed = time.Since(waitingSince) > sealPatience; e.Unsealed {
				return nil
			}
		}
		if sleep(ctx, every/2); ctx.Err() != nil {
			return ctx.Err()
		}
	}
}

func (e *Export) write(out io.Writer, page *wire.SealedPage) error {
	text := []byte(page.Lines)
	if e.From == "" && e.After == "" && len(text) > 0 {
		e.Late = beginsLate(text)
	}
	if len(text) > 0 || !e.ended {
		if e.ended = page.End != ""; e.ended {
			text = (&Line{End: page.End}).AppendTo(text)
		}
	}
	if len(text) == 0 {
		return nil
	}
	if _, err := out.Write(text); err != nil {
		return err
	}
	e.From, e.After = Cursor(page.From), Cursor(page.After)
	if e.Records += int64(strings.Count("\n"+page.Lines, "\n"+recordOpens)); e.Progress != nil && page.Lines != "" {
		e.Progress()
	}
	return nil
}

func beginsLate(text []byte) bool {
	for line, err := range FromReader("", bytes.NewReader(text)).records() {
		return err == nil && (line.Index > 0 || (&seal{First: line.Record}).follows() != "")
	}
	return false
}

// Resume opens an export's file for [Export.Run], and drops what an
// interruption left after its last checkpoint. It changes no other kind of file.
func (e *Export) Resume(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	if err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		err = errors.New("another export is writing to it")
	} else {
		err = e.rewind(file)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), file.Close())
	}
	return file, nil
}

func (e *Export) rewind(file *os.File) error {
	const opens = `{"v":1,"start":`
	head := make([]byte, 4096)
	n, err := file.ReadAt(head, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	first, _, whole := bytes.Cut(bytes.TrimPrefix(head[:n], []byte("\uFEFF")), []byte("\n"))
	if !whole && strings.HasPrefix(opens, string(first[:min(len(first), len(opens))])) {
		return file.Truncate(0)
	}
	start, err := parseLine(bytes.TrimSuffix(first, []byte("\r")))
	if err != nil || start.Start == nil {
		return errors.New("it is not an export, so it is left as it is")
	}
	last, keep, err := lastCheckpoint(file)
	if err != nil {
		return err
	}
	if last != nil {
		e.From, e.After = (*tree)(start.Start).cursor(), last.cursor()
	}
	return file.Truncate(keep)
}

// lastCheckpoint reads from the end, so that resuming a large file is quick.
// keep is the offset after that checkpoint and any whole end lines that follow it.
func lastCheckpoint(file *os.File) (last *checkpoint, keep int64, _ error) {
	info, err := file.Stat()
	if err != nil {
		return nil, 0, err
	}
	for window := int64(64 << 10); ; window *= 4 {
		from := max(0, info.Size()-window)
		tail := bufio.NewReaderSize(io.NewSectionReader(file, from, window), longestNote)
		for offset, begins := from, from; ; {
			text, err := tail.ReadSlice('\n')
			if offset += int64(len(text)); errors.Is(err, bufio.ErrBufferFull) {
				continue
			} else if errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return nil, 0, err
			}
			if line, err := parseLine(bytes.TrimRight(text, "\r\n")); err == nil && offset-begins == int64(len(text)) {
				if c, err := parseCheckpoint(line.Checkpoint); err == nil {
					last, keep = c, offset
				} else if line.End != "" && last != nil && begins == keep {
					keep = offset
				}
			}
			begins = offset
		}
		if last != nil || from == 0 {
			return last, keep, nil
		}
	}
}
