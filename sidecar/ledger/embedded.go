package ledger

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
)

// Format is the version of the embedded ledger's layout.
const Format = 1

// The first byte of a Pebble key says what it holds. docs/ledger.md has the layout.
const (
	spaceIndex  = 'i'
	spaceEntry  = 'k'
	spaceLog    = 'l'
	spaceMeta   = 'm'
	spaceExpiry = 'x'
)

var formatKey, trimmedKey = spaced(spaceMeta, "format"), spaced(spaceMeta, "trimmed")

// Embedded is a [Ledger] in a folder, for one process at a time.
type Embedded struct {
	watchers
	dir         string
	db          *pebble.DB
	now         func() time.Time
	log         *slog.Logger
	incarnation string

	// durable is held for writing while a commit syncs, because Pebble shows a
	// write to readers before it is on disk.
	durable sync.RWMutex
	closed  bool
	logSpan logSpan
	readers sync.WaitGroup

	floorsMu sync.Mutex
	// floors holds, per index, a member below which the index is empty. It lets
	// a scan of a queue skip the tombstones of everything that has left it.
	floors map[string]string

	queue    chan *commit
	closing  chan struct{}
	finished chan struct{}
}

// OpenEmbedded opens the ledger in dir, or creates it. now decides when keys expire.
func OpenEmbedded(dir string, now func() time.Time, log *slog.Logger) (*Embedded, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	db, err := pebble.Open(filepath.Join(dir, "db"), pebbleOptions(log))
	if errors.Is(err, syscall.EAGAIN) {
		return nil, fmt.Errorf("the ledger in %s is in use by another process; stop that one, or give this one its own data folder", dir)
	}
	if err != nil {
		return nil, fmt.Errorf("opening the ledger in %s: %w", dir, err)
	}
	e := &Embedded{
		dir: dir, db: db, now: now, log: log, floors: make(map[string]string),
		queue: make(chan *commit, maxGroup), closing: make(chan struct{}), finished: make(chan struct{}),
	}
	if err := e.start(); err != nil {
		return nil, errors.Join(fmt.Errorf("the ledger in %s: %w", dir, err), db.Close())
	}
	go e.commitLoop()
	return e, nil
}

func pebbleOptions(log *slog.Logger) *pebble.Options {
	options := &pebble.Options{
		// Named, so that a newer Pebble does not change the files by itself.
		FormatMajorVersion: pebble.FormatValueSeparation,
		Logger:             pebbleLog{log},
		CacheSize:          24 << 20, // memtables are taken out of it
		MemTableSize:       8 << 20,
		// Writes outnumber reads, and most reads are answered by a filter.
		L0CompactionThreshold: 16,
		L0StopWritesThreshold: 64,
		// Every flush spans all keys, so each compaction of flushes rewrites this whole level.
		LBaseMaxBytes: 32 << 20,
	}
	// A record or a payload is then written once, and not again by each compaction.
	options.Experimental.ValueSeparationPolicy = func() pebble.ValueSeparationPolicy {
		return pebble.ValueSeparationPolicy{Enabled: true, MinimumSize: 256, MaxBlobReferenceDepth: 100, RewriteMinimumAge: time.Hour, TargetGarbageRatio: 0.2}
	}
	for i := range options.Levels {
		options.Levels[i].FilterPolicy = bloom.FilterPolicy(10)
		options.Levels[i].BlockSize = 32 << 10
	}
	options.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionFastest })
	return options
}

func (e *Embedded) start() error {
	format, err := readKey(e.db, formatKey)
	switch {
	case err != nil:
		return err
	case format == nil:
		if err := e.db.Set(formatKey, []byte(strconv.Itoa(Format)), pebble.Sync); err != nil {
			return err
		}
	case string(format) != strconv.Itoa(Format):
		return fmt.Errorf("it has format %s and this release reads format %d; use the release that wrote it, or a later one", format, Format)
	}
	if e.incarnation, err = e.readIncarnation(); err != nil {
		return err
	}
	if err := e.replaceMarker(); err != nil {
		return err
	}
	trimmed, err := readKey(e.db, trimmedKey)
	if err != nil {
		return err
	}
	if e.logSpan.trimmed, err = sequenceOf(Position(trimmed)); err != nil {
		return err
	}
	e.logSpan.last = e.logSpan.trimmed
	log, err := e.db.NewIter(&pebble.IterOptions{LowerBound: []byte{spaceLog}, UpperBound: []byte{spaceLog + 1}})
	if err != nil {
		return err
	}
	if log.Last() {
		e.logSpan.last = binary.BigEndian.Uint64(log.Key()[1:])
	}
	return log.Close()
}

// Incarnation changes when the folder is restored from a copy, or moved to another disk.
func (e *Embedded) Incarnation(context.Context) (string, error) { return e.incarnation, nil }

// Close finishes the commit in progress. Later calls fail with [ErrUnavailable].
func (e *Embedded) Close() error {
	e.durable.Lock()
	wasClosed := e.closed
	e.closed = true
	e.durable.Unlock()
	if wasClosed {
		return nil
	}
	close(e.closing)
	<-e.finished
	e.readers.Wait()
	return errors.Join(e.replaceMarker(), e.db.Close())
}

var errClosed = fmt.Errorf("%w: closed", ErrUnavailable)

func unavailable(err error) error {
	if err == nil || errors.Is(err, ErrUnavailable) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}

func spaced(space byte, key string) []byte {
	return append(append(make([]byte, 0, 1+len(key)), space), key...)
}

func indexKey(index, member string) []byte {
	key := append(make([]byte, 0, 2+len(index)+len(member)), spaceIndex)
	return append(append(append(key, index...), 0), member...)
}

type pebbleLog struct{ *slog.Logger }

func (l pebbleLog) Infof(format string, args ...any) {
	l.Debug("ledger", "detail", fmt.Sprintf(format, args...))
}

func (l pebbleLog) Errorf(format string, args ...any) {
	l.Error("ledger", "error", fmt.Sprintf(format, args...))
}

// Fatalf must not return: Pebble calls it when a write may be only partly on disk.
func (l pebbleLog) Fatalf(format string, args ...any) {
	l.Error("the ledger cannot be written, so nothing can run; free or repair the disk and start again", "error", fmt.Sprintf(format, args...))
	os.Exit(1)
}
