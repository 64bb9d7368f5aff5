// Package ledger stores what the gate must not forget. It knows no lifecycle.
//   - A batch is applied whole or not at all, and only if every guard holds.
//   - What was read or committed is lost only together with the incarnation:
//     a store that may have gone back in time has a new one.
package ledger

import (
	"context"
	"errors"
	"fmt"
)

// A Ledger is safe for concurrent use. Any method may fail with [ErrUnavailable].
type Ledger interface {
	// Commit applies b atomically and returns once it is durable. It fails with
	// [ErrConflict], [ErrLimit], [ErrLogFull] or [ErrIncarnation] having written nothing.
	//
	// After [ErrUnavailable] the batch may or may not be applied: commit the same
	// batch again. If its first put is already there, that succeeds and writes nothing.
	Commit(ctx context.Context, b *Batch) error

	// Get returns the entry at key. A key that is missing or has expired gives
	// an entry whose version is [Absent].
	Get(ctx context.Context, key string) (Entry, error)

	// Range returns members of an index, in byte order.
	Range(ctx context.Context, index string, span Span) ([]string, error)

	// Log returns up to limit appended entries that follow a position, oldest
	// first. The empty position is the oldest entry kept; any other fails with
	// [ErrTrimmed] if an entry after it is gone. No entry ever appears before
	// one that was already read.
	Log(ctx context.Context, after Position, limit int) ([]Logged, error)

	// Watch signals after each later write to key and each announcement of it,
	// until stop is called. Signals may merge, and may come without a cause.
	// Another process's write can take a second to show unless it is announced,
	// and its announcement without a write can be lost.
	Watch(key string) (changed <-chan struct{}, stop func())

	// Incarnation asks the store for the name of its present line of history.
	Incarnation(ctx context.Context) (string, error)

	Close() error
}

var (
	// ErrConflict means that a key did not have the guarded version: read again.
	ErrConflict = errors.New("ledger: changed since it was read")
	// ErrLimit means that a counter would have passed its limit.
	ErrLimit = errors.New("ledger: counter at its limit")
	// ErrLogFull means that the log is as long as the batch allows.
	ErrLogFull = errors.New("ledger: the log is full")
	// ErrTrimmed means that entries after a position are no longer in the log.
	ErrTrimmed = errors.New("ledger: the log has been trimmed past this position")
	// ErrIncarnation means that the store is not the one the batch was made for.
	ErrIncarnation = errors.New("ledger: another incarnation")
	// ErrUnavailable means that the store gave no answer.
	ErrUnavailable = errors.New("ledger unavailable")
	// ErrDamaged comes with [ErrUnavailable], and means that a key holds what no ledger wrote.
	ErrDamaged    = errors.New("a key is damaged")
	errShortEntry = fmt.Errorf("%w: its value is cut short", ErrDamaged)
	// ErrPosition means that a position did not come from this ledger.
	ErrPosition = errors.New("ledger: not a position in this log")
)

// A Version identifies the batch that last wrote a key. Versions are random,
// so one is not used again even after the store goes back in time.
type Version uint64

// Absent is the version of a key that holds nothing.
const Absent Version = 0

// An Entry is a key's value.
type Entry struct {
	Value   []byte
	Version Version
}

// A Span selects the members of an index strictly between After and Before,
// where "" is no bound: the first Limit of them, or with Descending the last
// Limit, greatest first.
type Span struct {
	After, Before string
	Limit         int
	Descending    bool
}

// A Position is an opaque place in the log.
type Position string

// Logged is one appended entry.
type Logged struct {
	Position Position
	Value    []byte
}
