package ledger

import (
	"context"
	"strconv"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// maxGroup bounds the batches that share one sync.
const maxGroup = 256

type commit struct {
	batch   *Batch
	refusal error
	done    chan error
}

// Commit implements [Ledger]. It does not watch ctx: a local write ends soon,
// and waiting for it keeps its result known.
func (e *Embedded) Commit(_ context.Context, b *Batch) error {
	c := &commit{batch: b, done: make(chan error, 1)}
	select {
	case e.queue <- c:
	case <-e.finished:
		return errClosed
	}
	select {
	case err := <-c.done:
		return err
	case <-e.finished:
	}
	select {
	case err := <-c.done:
		return err
	default:
		return errClosed
	}
}

// commitLoop is the only writer. It takes every batch that is waiting, so the
// busier the ledger is, the more batches share a sync.
func (e *Embedded) commitLoop() {
	defer close(e.finished)
	reap := time.NewTimer(reapEvery)
	defer reap.Stop()
	g := &group{ledger: e, written: make(map[string]written), expiries: make(map[int64][]byte)}
	commits := make([]*commit, 0, maxGroup)
	for {
		select {
		case <-e.closing:
			return
		case <-reap.C:
			reap.Reset(e.reap())
		case first := <-e.queue:
			commits = append(commits[:0], first)
			for len(commits) < maxGroup && len(e.queue) > 0 {
				commits = append(commits, <-e.queue)
			}
			g.commit(commits)
			clear(commits)
		}
	}
}

// A group is the batches that share one sync. Each sees the writes of those before it.
type group struct {
	ledger   *Embedded
	now      time.Time
	out      *pebble.Batch
	err      error // the first failure of Pebble; it fails the whole group
	sequence uint64
	written  map[string]written
	expiries map[int64][]byte
}

type written struct {
	stamp
	value []byte
}

func (g *group) commit(commits []*commit) {
	e := g.ledger
	g.now, g.out, g.err, g.sequence = e.now(), e.db.NewBatch(), nil, e.sequence
	for _, c := range commits {
		c.refusal = g.apply(c.batch)
	}
	g.writeExpiries()
	if g.err == nil && !g.out.Empty() {
		e.durable.Lock()
		if g.err = g.out.Commit(pebble.Sync); g.err == nil {
			e.sequence = g.sequence
			e.lowerFloors(commits)
		}
		e.durable.Unlock()
	}
	g.check(g.out.Close())
	clear(g.written)
	for _, c := range commits {
		if g.err != nil {
			c.done <- unavailable(g.err)
			continue
		}
		if c.refusal == nil {
			c.batch.eachKey(e.signal)
		}
		c.done <- c.refusal
	}
}

func (e *Embedded) lowerFloors(commits []*commit) {
	for _, c := range commits {
		for _, i := range c.batch.indexing {
			if i.op == indexInsert && i.member < e.floors[i.index] {
				e.floors[i.index] = i.member
			}
		}
	}
}

func (g *group) check(err error) {
	if g.err == nil {
		g.err = err
	}
}

func (g *group) read(key string) written {
	w, seen := g.written[key]
	if !seen {
		var err error
		w.stamp, w.value, err = g.ledger.readEntry(key)
		g.check(err)
		g.written[key] = w
	}
	if !w.live(g.now) {
		return written{}
	}
	return w
}

func (g *group) apply(b *Batch) error {
	if len(b.puts) > 0 && g.read(b.puts[0].key).version == b.version {
		return nil
	}
	if err := g.admit(b); err != nil {
		return err
	}
	for _, p := range b.puts {
		g.put(p.key, p.value, stamp{b.version, g.now.Add(p.life).UnixMilli()})
	}
	for _, key := range b.deletes {
		g.written[key] = written{}
		g.check(g.out.Delete(spaced(spaceEntry, key), nil))
	}
	for _, a := range b.adds {
		count, expiry := max(0, g.count(a.key)+a.delta), max(g.read(a.key).expiry, g.now.Add(a.life).UnixMilli())
		g.put(a.key, strconv.AppendInt(nil, count, 10), stamp{b.version, expiry})
	}
	for _, i := range b.indexing {
		switch key := indexKey(i.index, i.member); i.op {
		case indexInsert:
			g.check(g.out.Set(key, nil, nil))
		case indexRemove:
			g.check(g.out.Delete(key, nil))
		case indexTrim:
			g.check(g.out.DeleteRange(indexKey(i.index, ""), key, nil))
		}
	}
	for _, value := range b.appends {
		g.sequence++
		g.check(g.out.Set(logKey(g.sequence), value, nil))
	}
	return nil
}

func (g *group) admit(b *Batch) error {
	if b.incarnation != "" && b.incarnation != g.ledger.incarnation {
		return ErrIncarnation
	}
	for _, guard := range b.guards {
		if g.read(guard.key).version != guard.version {
			return ErrConflict
		}
	}
	for _, a := range b.adds {
		if a.delta > 0 && g.count(a.key) > a.limit-a.delta {
			return ErrLimit
		}
	}
	return nil
}

func (g *group) count(key string) int64 {
	entry := g.read(key)
	if entry.version == Absent {
		return 0
	}
	count, err := strconv.ParseInt(string(entry.value), 10, 64)
	g.check(err)
	return count
}

func (g *group) put(key string, value []byte, s stamp) {
	g.written[key] = written{s, value}
	op := g.out.SetDeferred(1+len(key), stampSize+len(value))
	op.Key[0] = spaceEntry
	copy(op.Key[1:], key)
	s.put(op.Value)
	copy(op.Value[stampSize:], value)
	g.check(op.Finish())
	g.noteExpiry(key, s.expiry)
}
