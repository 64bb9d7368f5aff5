// Package audit moves claims from the ledger to files.
//   - No claim is trimmed before it is synced to a file.
//   - One instance at a time archives a deployment.
//   - After a crash or a restore a claim may be archived twice, never not at all.
package audit

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-dev/countersign/internal/durable"
	"github.com/countersign-dev/countersign/sidecar/ledger"
)

const (
	leaseKey, cursorKey = "archive/lease", "archive/cursor"

	every      = time.Second
	leaseLife  = 10 * time.Second
	cursorLife = 365 * 24 * time.Hour
	mostInPage = 2000
)

// An oldLine is one claim in an archive file.
type oldLine struct {
	Format   int             `json:"v"`
	Position ledger.Position `json:"position"`
	Claim    jsontext.Value  `json:"claim"`
}

// An Archiver copies one deployment's log.
type Archiver struct {
	Ledger ledger.Ledger
	// Dir is the deployment's own folder.
	Dir string
	// Retain is how many archived claims stay in the ledger for the API, at least. Twice as many may.
	Retain int
	Log    *slog.Logger

	// name keeps each process in files of its own, so a torn line is always a file's last.
	name string
}

type cursor struct {
	Format   int             `json:"v"`
	Archived ledger.Position `json:"archived"`
	// Mark is where the next trim will end, and SinceMark counts the claims archived after it.
	Mark      ledger.Position `json:"mark"`
	SinceMark int             `json:"since_mark"`
}

// Run archives until ctx ends.
func (a *Archiver) Run(ctx context.Context) {
	var lastErr string
	for ctx.Err() == nil {
		copied, err := a.Step(ctx)
		// The gate reports a ledger that is away.
		expected := errors.Is(err, ledger.ErrConflict) || errors.Is(err, ledger.ErrIncarnation) || errors.Is(err, ledger.ErrUnavailable)
		if err != nil && !expected && ctx.Err() == nil && err.Error() != lastErr {
			a.Log.Error("claims cannot be archived, so they stay in the ledger", "folder", a.Dir, "error", err)
			lastErr = err.Error()
		}
		if copied < a.pageSize() {
			select {
			case <-time.After(every):
			case <-ctx.Done():
			}
		}
	}
}

// pageSize is at most Retain. A trim ends at an earlier page, so a full log that
// was archived in one would stay full.
func (a *Archiver) pageSize() int { return min(mostInPage, max(1, a.Retain)) }

// Step archives one page of claims, and returns how many it held. It fails
// with [ledger.ErrConflict] while another instance is archiving.
func (a *Archiver) Step(ctx context.Context) (int, error) {
	if a.name == "" {
		a.name = rand.Text()[:10]
	}
	incarnation, err := a.Ledger.Incarnation(ctx)
	if err != nil {
		return 0, err
	}
	stored, err := a.Ledger.Get(ctx, cursorKey)
	if err != nil {
		return 0, err
	}
	at := cursor{Format: Format}
	if stored.Version != ledger.Absent {
		if err := json.Unmarshal(stored.Value, &at); err != nil || at.Format != Format {
			return 0, fmt.Errorf("the archive's cursor is damaged, or from a later release: %s", stored.Value)
		}
	}
	entries, err := a.Ledger.Log(ctx, at.Archived, a.pageSize())
	if err != nil || len(entries) == 0 {
		return 0, err
	}

	lease := ledger.NewBatch()
	lease.Require(cursorKey, stored.Version)
	lease.Lease(leaseKey, a.name, leaseLife)
	if err := a.Ledger.Commit(ctx, lease); err != nil {
		return 0, err
	}
	if err := a.write(entries); err != nil {
		return 0, err
	}

	done := ledger.NewBatch()
	// On another line of history the same position may follow claims that were never read.
	done.RequireIncarnation(incarnation)
	done.Require(cursorKey, stored.Version)
	at.Archived, at.SinceMark = entries[len(entries)-1].Position, at.SinceMark+len(entries)
	if at.SinceMark >= a.Retain {
		done.TrimLog(at.Mark)
		at.Mark, at.SinceMark = at.Archived, 0
	}
	encoded, err := json.Marshal(&at)
	if err != nil {
		return 0, err
	}
	done.Put(cursorKey, encoded, cursorLife)
	return len(entries), a.Ledger.Commit(ctx, done)
}

func (a *Archiver) write(entries []ledger.Logged) error {
	var lines []byte
	for _, entry := range entries {
		claim := jsontext.Value(entry.Value)
		// Someone else wrote it. It is evidence all the same, and must not block the rest.
		if !claim.IsValid() {
			claim, _ = jsontext.AppendQuote(nil, entry.Value)
		}
		line, err := json.Marshal(&oldLine{Format, entry.Position, claim})
		if err != nil {
			return err
		}
		lines = append(append(lines, line...), '\n')
	}
	if err := os.MkdirAll(a.Dir, 0o700); err != nil {
		return err
	}
	path := filepath.Join(a.Dir, time.Now().UTC().Format("2006-01-02T15")+"-"+a.name+".jsonl")
	err := durable.Append(path, lines)
	if err != nil {
		a.name = "" // what follows a torn line belongs in another file
	}
	return err
}
