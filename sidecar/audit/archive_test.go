package audit

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/countersign-dev/countersign/sidecar/ledger"
)

func setUp(t *testing.T) (*Archiver, func(count int)) {
	log := slog.New(slog.DiscardHandler)
	store, err := ledger.OpenEmbedded(t.TempDir(), time.Now, log)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	next := 0
	return &Archiver{Ledger: store, Dir: filepath.Join(t.TempDir(), "archive"), Retain: 10, Log: log}, func(count int) {
		batch := ledger.NewBatch()
		for range count {
			batch.Append(fmt.Append(nil, next))
			next++
		}
		if err := store.Commit(t.Context(), batch); err != nil {
			t.Fatal(err)
		}
	}
}

func inLedger(t *testing.T, a *Archiver) int {
	entries, err := a.Ledger.Log(t.Context(), "", 1000)
	if err != nil {
		t.Fatal(err)
	}
	return len(entries)
}

func TestEveryClaimIsArchivedInOrderAndTheLedgerStaysSmall(t *testing.T) {
	a, claim := setUp(t)
	for range 40 {
		claim(5)
		if copied, err := a.Step(t.Context()); copied != 5 || err != nil {
			t.Fatal(copied, err)
		}
	}
	if kept := inLedger(t, a); kept < a.Retain || kept > 2*a.Retain {
		t.Errorf("%d claims are in the ledger", kept)
	}
	files, _ := filepath.Glob(filepath.Join(a.Dir, "*.jsonl"))
	count := 0
	for _, file := range files {
		text, _ := os.ReadFile(file)
		for encoded := range bytes.Lines(text) {
			var line oldLine
			if err := json.Unmarshal(encoded, &line); err != nil || string(line.Claim) != fmt.Sprint(count) {
				t.Fatalf("line %d is %s (%v)", count, encoded, err)
			}
			count++
		}
	}
	if count != 200 {
		t.Errorf("%d claims are archived", count)
	}
}

func TestNothingIsTrimmedWhileTheFolderCannotBeWritten(t *testing.T) {
	a, claim := setUp(t)
	if err := os.WriteFile(a.Dir, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for range 10 {
		claim(20)
		if _, err := a.Step(t.Context()); err == nil {
			t.Fatal("archived into a file")
		}
	}
	if kept := inLedger(t, a); kept != 200 {
		t.Errorf("%d claims are left", kept)
	}
}

func TestOneInstanceArchivesAtATime(t *testing.T) {
	a, claim := setUp(t)
	other := &Archiver{Ledger: a.Ledger, Dir: t.TempDir(), Retain: a.Retain, Log: a.Log}
	claim(1)
	if _, err := a.Step(t.Context()); err != nil {
		t.Fatal(err)
	}
	claim(1)
	if _, err := other.Step(t.Context()); !errors.Is(err, ledger.ErrConflict) {
		t.Errorf("the second instance: %v", err)
	}
}
