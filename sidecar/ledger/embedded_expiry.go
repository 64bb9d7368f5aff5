package ledger

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// An expired key reads as absent at once. To give its space back, each group
// also writes the list of its keys under the minute by which they expire.
const (
	reapEvery     = time.Minute
	reapPause     = 5 * time.Millisecond
	reapKeysAtOne = 1000
)

func (g *group) noteExpiry(key string, expiry int64) {
	minute := expiry/time.Minute.Milliseconds() + 1
	g.expiries[minute] = append(binary.AppendUvarint(g.expiries[minute], uint64(len(key))), key...)
}

func (g *group) writeExpiries() {
	for minute, keys := range g.expiries {
		g.check(g.out.Set(binary.BigEndian.AppendUint64(expiryKey(minute), rand.Uint64()), keys, nil))
	}
	clear(g.expiries)
}

func expiryKey(minute int64) []byte {
	return binary.BigEndian.AppendUint64([]byte{spaceExpiry}, uint64(minute))
}

// reap deletes a bounded number of expired keys, and says how long to wait
// before the next round.
func (e *Embedded) reap() time.Duration {
	more, err := e.deleteExpired()
	if err != nil {
		e.log.Error("deleting expired ledger entries", "error", err)
	}
	if more && err == nil {
		return reapPause
	}
	return reapEvery
}

func (e *Embedded) deleteExpired() (more bool, err error) {
	now := e.now()
	lists, err := e.db.NewIter(&pebble.IterOptions{
		LowerBound: []byte{spaceExpiry},
		UpperBound: expiryKey(now.UnixMilli()/time.Minute.Milliseconds() + 1),
	})
	if err != nil {
		return false, err
	}
	entries, err := e.openEntries()
	if err != nil {
		return false, errors.Join(err, lists.Close())
	}
	out := e.db.NewBatch()
	defer func() { err = errors.Join(err, lists.Close(), entries.close(), out.Close()) }()
	visited := 0
	for more = lists.First(); more && visited < reapKeysAtOne; more = lists.Next() {
		keys, err := lists.ValueAndErr()
		if err != nil {
			return false, err
		}
		for ; len(keys) > 0; visited++ {
			length, n := binary.Uvarint(keys)
			key := string(keys[n : n+int(length)])
			keys = keys[n+int(length):]
			// A later put may have given the key a longer life.
			stamp, _, err := entries.read(key)
			if err == nil && stamp.version != Absent && !stamp.live(now) {
				err = out.Delete(spaced(spaceEntry, key), nil)
			}
			if err != nil {
				return false, err
			}
		}
		if err := out.Delete(lists.Key(), nil); err != nil {
			return false, err
		}
	}
	return more, out.Commit(pebble.NoSync)
}
