package ledger

import (
	"context"
	"strconv"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// Commit implements [Ledger]. It does not watch ctx: a local write ends soon,
// and waiting for it keeps its result known.
func (e *Embedded) Commit(_ context.Context, b *Batch) error {
	return submit(e.queue, e.finished, b)
}

// commitLoop is the only writer. It takes every batch that is waiting, so the
// busier the ledger is, the more batches share a sync.
func (e *Embedded) commitLoop() {
	defer close(e.finished)
	reap := time.NewTimer(reapEvery)
	defer reap.Stop()
	mark := time.NewTicker(time.Minute)
	defer mark.Stop()
	g := &group{ledger: e, memory: newMemory(), expiries: make(map[int64][]byte)}
	commits := make([]*commit, 0, maxGroup)
	for {
		select {
		case <-e.closing:
			return
		case <-reap.C:
			reap.Reset(e.reap())
		case <-mark.C:
			if err := e.replaceMarker(); err != nil {
				e.log.Error("replacing the ledger's marker", "error", err)
			}
		case first := <-e.queue:
			commits = gather(e.queue, first, commits)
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
	log      logSpan
	expiries map[int64][]byte
	// run has the log entries that are yet to be put in out.
	run     [][]byte
	runSize int
	memory
}

func (g *group) commit(commits []*commit) {
	e := g.ledger
	g.now, g.out, g.err, g.log = e.now(), e.db.NewBatch(), nil, e.logSpan
	for _, c := range commits {
		c.refusal = g.apply(c.batch)
	}
	g.writeRun()
	g.writeExpiries()
	if g.entries != nil {
		g.check(g.entries.close())
		g.entries = nil
	}
	if g.err == nil && !g.out.Empty() {
		e.durable.Lock()
		if g.err = g.out.Commit(pebble.Sync); g.err == nil {
			e.logSpan = g.log
			e.lowerFloors(commits)
		}
		e.durable.Unlock()
	}
	g.check(g.out.Close())
	if g.err != nil {
		g.memory = newMemory()
	}
	g.age()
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

func (g *group) count(key string) int64 {
	count, _ := strconv.ParseInt(g.read(key).short, 10, 64) // an absent counter is zero
	return count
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
		g.recent[key] = known{}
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
		g.appendLog(value)
	}
	through, _ := sequenceOf(b.trimLog) // admit has checked it
	g.trimLog(through)
	return nil
}

func (g *group) admit(b *Batch) error {
	if b.incarnation != "" && b.incarnation != g.ledger.incarnation {
		return ErrIncarnation
	}
	for _, guard := range b.guards {
		if k := g.read(guard.key); k.version != guard.version && (guard.holder == "" || k.short != guard.holder) {
			return ErrConflict
		}
	}
	if b.longestLog > 0 && int64(g.log.last-g.log.trimmed) >= b.longestLog {
		return ErrLogFull
	}
	if _, err := sequenceOf(b.trimLog); err != nil {
		return err
	}
	for _, a := range b.adds {
		if a.delta > 0 && g.count(a.key) > a.limit-a.delta {
			return ErrLimit
		}
	}
	return nil
}

func (g *group) put(key string, value []byte, s stamp) {
	g.recent[key] = knownOf(s, value)
	op := g.out.SetDeferred(1+len(key), stampSize+len(value))
	op.Key[0] = spaceEntry
	copy(op.Key[1:], key)
	s.put(op.Value)
	copy(op.Value[stampSize:], value)
	g.check(op.Finish())
	g.noteExpiry(key, s.expiry)
}
