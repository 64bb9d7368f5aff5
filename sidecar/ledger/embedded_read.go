package ledger

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// A stamp precedes each entry's value on disk.
type stamp struct {
	version Version
	expiry  int64 // Unix milliseconds
}

const stampSize = 16

func (s stamp) put(b []byte) {
	binary.BigEndian.PutUint64(b, uint64(s.version))
	binary.BigEndian.PutUint64(b[8:], uint64(s.expiry))
}

func splitStamp(stored []byte) (stamp, []byte, error) {
	if len(stored) < stampSize {
		return stamp{}, nil, errShortEntry
	}
	return stamp{Version(binary.BigEndian.Uint64(stored)), int64(binary.BigEndian.Uint64(stored[8:]))}, stored[stampSize:], nil
}

func (s stamp) live(now time.Time) bool { return now.UnixMilli() < s.expiry }

// readKey returns a copy of the value, or nil if there is none.
func readKey(db *pebble.DB, key []byte) ([]byte, error) {
	value, closer, err := db.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return bytes.Clone(value), closer.Close()
}

// An entryReader looks up entries as they were when it was opened.
type entryReader struct {
	iterator *pebble.Iterator
	key      []byte
}

// openEntries uses an iterator because Pebble's Get skips the last level's
// filters, and most keys that a guard asks about are absent.
func (e *Embedded) openEntries() (*entryReader, error) {
	iterator, err := e.db.NewIter(&pebble.IterOptions{UseL6Filters: true})
	return &entryReader{iterator: iterator}, err
}

// read returns an entry whether or not it has expired. The value is good until the next read.
func (r *entryReader) read(key string) (stamp, []byte, error) {
	r.key = append(append(r.key[:0], spaceEntry), key...)
	if !r.iterator.SeekPrefixGE(r.key) {
		return stamp{}, nil, r.iterator.Error()
	}
	stored, err := r.iterator.ValueAndErr()
	if err != nil {
		return stamp{}, nil, err
	}
	return splitStamp(stored)
}

// last returns the greatest key with a prefix that ends in a slash, or "".
func (r *entryReader) last(prefix string) (string, error) {
	lower, upper := spaced(spaceEntry, prefix), spaced(spaceEntry, prefix)
	upper[len(upper)-1]++
	if r.iterator.SeekLTWithLimit(upper, lower) != pebble.IterValid {
		return "", r.iterator.Error()
	}
	if key := r.iterator.Key(); bytes.HasPrefix(key, lower) {
		return string(key[1:]), nil
	}
	return "", nil
}

func (r *entryReader) close() error { return r.iterator.Close() }

// Get implements [Ledger].
func (e *Embedded) Get(_ context.Context, key string) (Entry, error) {
	e.durable.RLock()
	defer e.durable.RUnlock()
	if e.closed {
		return Entry{}, errClosed
	}
	stored, err := readKey(e.db, spaced(spaceEntry, key))
	if err != nil || stored == nil {
		return Entry{}, unavailable(err)
	}
	stamp, value, err := splitStamp(stored)
	if err != nil || !stamp.live(e.now()) {
		return Entry{}, unavailable(err)
	}
	return Entry{Value: value, Version: stamp.version}, nil
}

// scan opens an iterator on durable data and calls seek while no commit can
// run. It then calls visit on each key in turn, until that returns false.
func (e *Embedded) scan(lower, upper []byte, seek, step, visit func(*pebble.Iterator) bool) error {
	e.durable.RLock()
	if e.closed {
		e.durable.RUnlock()
		return errClosed
	}
	e.readers.Add(1)
	defer e.readers.Done()
	iterator, err := e.db.NewIter(&pebble.IterOptions{LowerBound: lower, UpperBound: upper})
	valid := err == nil && seek(iterator)
	e.durable.RUnlock()
	if err != nil {
		return unavailable(err)
	}
	for valid && visit(iterator) {
		valid = step(iterator)
	}
	return unavailable(iterator.Close())
}

// Range implements [Ledger].
func (e *Embedded) Range(_ context.Context, index string, span Span) ([]string, error) {
	prefix, upper := indexKey(index, ""), indexKey(index, span.Before)
	if span.Before == "" {
		upper[len(upper)-1]++
	}
	lower := append(indexKey(index, span.After), 0)
	if bytes.Compare(lower, upper) >= 0 {
		return nil, nil
	}
	seek, step := (*pebble.Iterator).First, (*pebble.Iterator).Next
	if span.Descending {
		seek, step = (*pebble.Iterator).Last, (*pebble.Iterator).Prev
	} else if span.After == "" {
		seek = func(iterator *pebble.Iterator) bool { return e.seekAboveFloor(iterator, index, span.Before) }
	}
	var members []string
	err := e.scan(lower, upper, seek, step, func(iterator *pebble.Iterator) bool {
		members = append(members, string(iterator.Key()[len(prefix):]))
		return len(members) < span.Limit
	})
	return members, err
}

func (e *Embedded) seekAboveFloor(iterator *pebble.Iterator, index, before string) bool {
	e.floorsMu.Lock()
	defer e.floorsMu.Unlock()
	found := iterator.SeekGE(indexKey(index, e.floors[index]))
	if found {
		e.floors[index] = string(iterator.Key()[len(indexKey(index, "")):])
	} else if iterator.Error() == nil {
		e.floors[index] = max(e.floors[index], before)
	}
	return found
}
