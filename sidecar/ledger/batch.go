package ledger

import (
	"math/rand/v2"
	"time"
)

// A Batch is guards, then writes. Build one with [NewBatch].
type Batch struct {
	version     Version
	incarnation string
	longestLog  int64
	guards      []guard
	puts        []put
	deletes     []string
	adds        []add
	indexing    []indexing
	appends     [][]byte
	trimLog     Position
	announced   []string
}

type guard struct {
	key     string
	version Version
	// holder, if set, also lets the guard pass when it is the key's value.
	holder string
}

type put struct {
	key   string
	value []byte
	life  time.Duration
}

type add struct {
	key          string
	delta, limit int64
	life         time.Duration
}

type indexOp uint8

const (
	indexInsert indexOp = iota
	indexRemove
	indexTrim
)

type indexing struct {
	op            indexOp
	index, member string
}

// NewBatch returns an empty batch with a version of its own.
func NewBatch() *Batch {
	const usual = 4
	room := new(struct {
		Batch
		guards   [usual]guard
		puts     [usual]put
		indexing [2]indexing
		appends  [usual][]byte
	})
	room.Batch = Batch{version: Version(rand.Uint64() | 1), guards: room.guards[:0], puts: room.puts[:0], indexing: room.indexing[:0], appends: room.appends[:0]}
	return &room.Batch
}

// Version returns the version that the batch gives to each key it puts.
func (b *Batch) Version() Version { return b.version }

// RequireIncarnation makes the batch fail on any other incarnation.
func (b *Batch) RequireIncarnation(incarnation string) { b.incarnation = incarnation }

// Require makes the batch fail unless key has this version. With [Absent] and
// a put of the same key it is SET NX.
func (b *Batch) Require(key string, version Version) {
	b.guards = append(b.guards, guard{key: key, version: version})
}

// RequireLogBelow makes the batch fail if the log holds this many entries or more.
func (b *Batch) RequireLogBelow(entries int64) { b.longestLog = entries }

// longestHolder bounds the name in a lease.
const longestHolder = 32

// Lease puts holder, a name of 1 to 32 bytes, at key for life. It fails the
// batch with [ErrConflict] if another holder is there.
func (b *Batch) Lease(key, holder string, life time.Duration) {
	b.guards = append(b.guards, guard{key: key, version: Absent, holder: holder})
	b.Put(key, []byte(holder), life)
}

// Put stores value at key for life.
func (b *Batch) Put(key string, value []byte, life time.Duration) {
	b.puts = append(b.puts, put{key, value, life})
}

// Delete removes key.
func (b *Batch) Delete(key string) { b.deletes = append(b.deletes, key) }

// Add changes the counter at key, once per batch, and keeps it for at least
// life. A counter stays at or above zero. A positive delta that would take it
// past limit fails the batch. Its entry holds decimal digits. On Redis no
// limit is above 2^53-1.
func (b *Batch) Add(key string, delta, limit int64, life time.Duration) {
	b.adds = append(b.adds, add{key, delta, limit, life})
}

// Insert adds member to an index, which is a sorted set of strings.
func (b *Batch) Insert(index, member string) {
	b.indexing = append(b.indexing, indexing{indexInsert, index, member})
}

// Remove takes member out of an index.
func (b *Batch) Remove(index, member string) {
	b.indexing = append(b.indexing, indexing{indexRemove, index, member})
}

// Trim removes every member of an index that sorts before the given one.
func (b *Batch) Trim(index, before string) {
	b.indexing = append(b.indexing, indexing{indexTrim, index, before})
}

// Append adds an entry to the log.
func (b *Batch) Append(value []byte) { b.appends = append(b.appends, value) }

// TrimLog removes the log's entries up to and including a position.
func (b *Batch) TrimLog(through Position) { b.trimLog = through }

// Announce wakes the watchers of key in every process.
func (b *Batch) Announce(key string) { b.announced = append(b.announced, key) }

// eachKey visits the keys that the batch writes or announces.
func (b *Batch) eachKey(visit func(key string)) {
	for _, key := range b.announced {
		visit(key)
	}
	for _, p := range b.puts {
		visit(p.key)
	}
	for _, key := range b.deletes {
		visit(key)
	}
}
