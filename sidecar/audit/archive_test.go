package audit

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/internal/durable"
	"github.com/countersign-dev/countersign/sidecar/ledger"
)

func (w *world) inLedger() int { return len(must(w.Log(w.t.Context(), "", 1000))) }

func TestEveryClaimIsArchivedAndTheLedgerStaysSmall(t *testing.T) {
	w := newWorld(t)
	a, early := w.archiver(), w.exporter()
	w.seal(1)
	w.check(early.Run(t.Context(), io.Discard))
	for range 30 {
		w.seal(1)
		w.archive(a)
	}
	kept, seals := w.inLedger(), must(w.Range(t.Context(), sealsIndex, ledger.Span{Limit: 100}))
	if kept < a.Retain || kept > 2*a.Retain || len(seals) != kept/2 {
		t.Errorf("the ledger has %d claims and %d seals", kept, len(seals))
	}
	w.intact(must(Open(a.Dir)), 63)
	if r := w.intact(text(w.export()), int64(kept)); len(r.Unknown) != 1 {
		t.Errorf("an export of the tail does not say that it begins late: %q", r.Unknown)
	}
	if err := early.Run(t.Context(), io.Discard); !errors.Is(err, ledger.ErrTrimmed) {
		t.Errorf("an export that fell behind: %v", err)
	}
	w.intact(text(string(must(must(Open(a.Dir)).Receipt(t.Context(), idOf(0), false)).Text)), 2)
}

func TestNothingIsTrimmedWhileTheFolderCannotBeWritten(t *testing.T) {
	w := newWorld(t)
	a := w.archiver()
	w.check(os.WriteFile(a.Dir, nil, 0o600))
	for range 5 {
		w.seal(10)
		if _, err := a.Step(t.Context()); err == nil {
			t.Fatal("archived into a file")
		}
	}
	if kept := w.inLedger(); kept != 100 {
		t.Errorf("%d claims are left", kept)
	}
}

func TestAnArchiveSurvivesACrashAndShowsAMissingFile(t *testing.T) {
	w := newWorld(t)
	a := w.archiver()
	w.seal(1)
	w.archive(a)
	w.seal(1)
	w.seal(1)
	a.Ledger = failing{Ledger: w}
	if _, err := a.Step(t.Context()); err == nil {
		t.Fatal("the commit succeeded")
	}
	w.check(os.Truncate(a.file.path, must(os.Stat(a.file.path)).Size()-20))
	a.Ledger = w
	w.archive(a)
	repeating := a.file.path
	a.file.hour = "the one before"
	w.seal(1)
	w.archive(a)

	w.intact(must(Open(filepath.Dir(a.Dir))), 9)
	var ids []string
	for action, err := range must(Open(a.Dir)).Actions() {
		if w.check(err); len(action.Later) == 1 && action.Payload == nil {
			ids = append(ids, action.Decision.ID)
		}
	}
	if !slices.Equal(ids, []string{idOf(0), idOf(1), idOf(2), idOf(3)}) {
		t.Errorf("the actions are %q", ids)
	}
	w.check(os.Remove(repeating))
	w.damaged(w.verify(must(Open(a.Dir))), "records 5 to 6")
}

func (w *world) files(a *Archiver, want int) {
	w.t.Helper()
	if files := must(os.ReadDir(a.Dir)); len(files) != want {
		w.t.Fatalf("the archive has %v, want %d files", files, want)
	}
}

func TestRetriesLeaveNothingBehindInTheArchive(t *testing.T) {
	t.Parallel()
	for name, breakIt := range map[string]func(*world, *Archiver){
		"a full disk": func(_ *world, a *Archiver) {
			a.appendFile = func(path string, data []byte) error {
				return errors.Join(durable.Append(path, data[:len(data)/2]), syscall.ENOSPC)
			}
		},
		"a ledger that takes no write": func(w *world, a *Archiver) { a.Ledger = failing{Ledger: w} },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			a := w.archiver()
			// The first round has to begin a file, and the second continues it.
			for round := range int64(2) {
				breakIt(w, a)
				for range 3 {
					w.seal(1)
					if _, err := a.Step(t.Context()); err == nil {
						t.Fatal("the step succeeded")
					}
				}
				a.appendFile, a.Ledger = nil, w
				w.archive(a)
				w.files(a, 1)
				if r := w.intact(must(Open(a.Dir)), 7+6*round); len(r.Unknown) != 1 {
					t.Errorf("more than its end is unknown: %q", r.Unknown)
				}
			}
		})
	}
}

func TestATornFileSortsBeforeTheOneThatRepeatsIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	survivor := w.archiver()
	crash := func() {
		a := &Archiver{Ledger: failing{Ledger: w}, Dir: survivor.Dir, Retain: survivor.Retain}
		if _, err := a.Step(t.Context()); err == nil {
			t.Fatal("the commit succeeded")
		}
		w.check(os.Truncate(a.file.path, a.file.size-20))
	}
	w.seal(1)
	for range 12 {
		crash()
	}
	w.archive(survivor)
	w.intact(must(Open(survivor.Dir)), 3)

	// A replica takes over, and dies in its first file.
	survivor.Shared, survivor.file.wroteAt = true, time.Time{}
	w.seal(1)
	crash()
	w.archive(survivor)
	w.intact(must(Open(survivor.Dir)), 5)
	w.files(survivor, 15)
}

func TestRecordsThatWereAddedToAnArchiveFile(t *testing.T) {
	w := newWorld(t)
	a := w.archiver()
	w.seal(1)
	w.archive(a)
	first := a.file.path
	a.file.hour = "the one before"
	w.seal(1)
	w.archive(a)
	forge := func(from, to int64) {
		for index := from; index < to; index++ {
			w.check(durable.Append(first, recordLine(index, []byte(`{"v":1,"id":"forged","kind":"decision","action":{}}`)).AppendTo(nil)))
		}
	}
	forge(3, 4)
	w.damaged(w.verify(must(Open(a.Dir))), "added or edited")
	forge(4, 6)
	w.intact(must(Open(a.Dir)), 5, "no file repeats them")

	var ids []string
	for action, err := range must(Open(a.Dir)).Actions() {
		w.check(err)
		ids = append(ids, action.Decision.ID)
	}
	if !slices.Equal(ids, []string{idOf(0), idOf(1)}) {
		t.Errorf("the actions are %q", ids)
	}
}

func TestAnArchiveFileThatWasMovedAwayIsNotContinued(t *testing.T) {
	w := newWorld(t)
	a := w.archiver()
	w.seal(1)
	w.archive(a)
	w.check(os.Remove(a.file.path))
	w.seal(1)
	w.archive(a)
	w.intact(must(Open(a.Dir)), 2)
}

func TestAnInterruptedExportResumesExactlyOnce(t *testing.T) {
	w := newWorld(t)
	w.seal(1)
	w.restart(w.notary)
	w.seal(1)
	whole, path := w.export(), filepath.Join(t.TempDir(), "export")
	w.seal(1)
	cuts := []int{len(whole) - 1, len(whole)}
	for cut := 0; cut < len(whole); cut += 97 {
		cuts = append(cuts, cut)
	}
	for _, cut := range cuts {
		w.check(os.WriteFile(path, []byte(whole[:cut]), 0o600))
		export := w.exporter()
		file := must(export.Resume(path))
		if _, err := w.exporter().Resume(path); err == nil {
			t.Error("two exports have the file")
		}
		w.check(errors.Join(export.Run(t.Context(), file), file.Close()))
		w.intact(must(Open(path)), 8)
	}
	w.check(os.WriteFile(path, []byte("notes"), 0o600))
	if _, err := w.exporter().Resume(path); err == nil || string(must(os.ReadFile(path))) != "notes" {
		t.Errorf("another kind of file: %v", err)
	}
}
