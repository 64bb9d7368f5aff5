package audit

import (
	"context"
	"crypto/rand"
	"encoding/json/v2"
	"fmt"
	"log/slog"

	"github.com/countersign-dev/countersign/sidecar/ledger"
)

// An Archiver moves one deployment's sealed claims to files. After a crash or
// a restore a claim may be archived twice, never not at all.
type Archiver struct {
	Ledger ledger.Ledger
	// Dir is the deployment's own folder.
	Dir string
	// Retain is how many archived claims stay in the ledger for the API, at least. Twice as many may.
	Retain int
	// Shared is set if other processes use the ledger, so that a lease is needed.
	Shared bool
	Log    *slog.Logger

	name string
	file archiveFile
	// appendFile is nil for durable.Append.
	appendFile func(path string, data []byte) error
}

type progress struct {
	Format   int    `json:"v"`
	Archived Cursor `json:"archived"`
	// The next trim will end at Mark, which is at Position. SinceMark counts the records archived after it.
	Mark      Cursor          `json:"mark"`
	Position  ledger.Position `json:"position"`
	SinceMark int             `json:"since_mark"`
}

// Run archives until ctx ends, and once more.
func (a *Archiver) Run(ctx context.Context) {
	repeat(ctx, a.Log.With("folder", a.Dir), "claims cannot be archived, so they stay in the ledger", a.Step)
	_, _ = a.Step(context.WithoutCancel(ctx)) // what is left stays in the ledger
}

// Step archives one page, and reports whether more is waiting. It fails with
// [ledger.ErrConflict] while another instance is archiving.
func (a *Archiver) Step(ctx context.Context) (more bool, _ error) {
	if a.name == "" {
		a.name = rand.Text()[:10]
	}
	incarnation, err := a.Ledger.Incarnation(ctx)
	if err != nil {
		return false, err
	}
	stored, err := a.Ledger.Get(ctx, cursorKey)
	if err != nil {
		return false, err
	}
	at := progress{Format: Format}
	if stored.Version != ledger.Absent {
		if err := json.Unmarshal(stored.Value, &at); err != nil || at.Format != Format {
			return false, fmt.Errorf("the archive's cursor is damaged, or from a later release: %.200q", stored.Value)
		}
	}
	waiting, err := (&Reader{Ledger: a.Ledger}).seals(ctx, at.Archived, sealsAtOnce)
	if err != nil || len(waiting) == 0 {
		return false, err
	}
	if a.Shared {
		lease := ledger.NewBatch()
		lease.Require(cursorKey, stored.Version)
		lease.Lease(archiveLeaseKey, a.name, 2*leaseLife)
		if err := a.Ledger.Commit(ctx, lease); err != nil {
			return false, err
		}
	}
	page, records := a.page(waiting)
	if err := a.write(ctx, page); err != nil {
		return false, err
	}

	done, last := ledger.NewBatch(), page[len(page)-1].checkpoint
	// On another line of history the same position may follow claims that were never read.
	done.RequireIncarnation(incarnation)
	done.Require(cursorKey, stored.Version)
	at.Archived, at.SinceMark = last.cursor(), at.SinceMark+records
	if at.SinceMark >= a.Retain {
		done.TrimLog(at.Position)
		done.Trim(sealsIndex, at.Mark.past())
		at.Mark, at.Position, at.SinceMark = at.Archived, last.through, 0
	}
	encoded, err := json.Marshal(&at)
	if err != nil {
		return false, err
	}
	done.Put(cursorKey, encoded, stateLife)
	return len(page) < len(waiting) || len(waiting) == sealsAtOnce, a.Ledger.Commit(ctx, done)
}

// page takes seals of one log, up to about Retain records. A trim ends at an
// earlier page, so a full log that was archived in one would stay full.
func (a *Archiver) page(waiting []*seal) (page []*seal, records int) {
	for i, s := range waiting {
		if i > 0 && (s.First != nil || records >= min(a.Retain, 4*MostInSeal)) {
			return waiting[:i], records
		}
		records += int(s.checkpoint.size - s.checkpoint.since)
	}
	return waiting, records
}
