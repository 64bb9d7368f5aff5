package harness

import (
	"errors"
	"log/slog"
	"os"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/countersign-dev/countersign/sidecar/ledger"
	"github.com/countersign-dev/countersign/sidecar/record"
)

// Everything in this file needs the sidecar to be stopped.

const (
	dataDir   = "data"
	ledgerDir = dataDir + "/ledger"
)

// Stored is an action as the ledger holds it.
type Stored struct {
	*record.Record
	Payload []byte
}

// EditStored rewrites actions, as someone who can write to the ledger and has no key.
func (s *Sidecar) EditStored(ids []string, edit func(i int, stored *Stored)) {
	t := s.t
	t.Helper()
	store, err := ledger.OpenEmbedded(s.Path(ledgerDir), time.Now, slog.New(slog.DiscardHandler))
	check(t, err)
	editStored(t, store, ids, edit)
}

func editStored(t *testing.T, store ledger.Ledger, ids []string, edit func(i int, stored *Stored)) {
	t.Helper()
	defer func() { check(t, store.Close()) }()
	get := func(key string) []byte {
		entry, err := store.Get(t.Context(), key)
		check(t, err)
		return entry.Value
	}
	batch := ledger.NewBatch()
	for i, id := range ids {
		recordKey, payloadKey := "action/"+id, "payload/"+id
		r, err := record.Decode(get(recordKey))
		check(t, err)
		stored := &Stored{r, get(payloadKey)}
		edit(i, stored)
		encoded, err := stored.Encode()
		check(t, err)
		batch.Put(recordKey, encoded, time.Hour)
		batch.Put(payloadKey, stored.Payload, time.Hour)
	}
	check(t, store.Commit(t.Context(), batch))
}

// EditDatabase opens what lies beneath the ledger.
func (s *Sidecar) EditDatabase(edit func(*pebble.DB) error) {
	s.t.Helper()
	db, err := pebble.Open(s.Path(ledgerDir+"/db"), &pebble.Options{ErrorIfNotExists: true, Logger: quiet{pebble.DefaultLogger}})
	check(s.t, err)
	check(s.t, errors.Join(edit(db), db.Close()))
}

type quiet struct{ pebble.Logger }

func (quiet) Infof(string, ...any) {}

// Backup copies the data folder. restore puts that copy in its place.
func (s *Sidecar) Backup() (restore func()) {
	s.t.Helper()
	backup := s.t.TempDir()
	check(s.t, os.CopyFS(backup, os.DirFS(s.Path(dataDir))))
	return func() {
		s.t.Helper()
		check(s.t, os.RemoveAll(s.Path(dataDir)))
		check(s.t, os.CopyFS(s.Path(dataDir), os.DirFS(backup)))
	}
}
