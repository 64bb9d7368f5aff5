package ledger

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"strconv"

	"github.com/cockroachdb/pebble/v2"
)

// A key costs Pebble far more than its bytes do, so a group's log entries share
// keys. A run is stored under the sequence of its last entry, then the count of
// those before it, if any. Each of these has its length in front.
const (
	mostInRun  = 256
	longestRun = 16 << 10
)

// A logSpan says that the log holds the entries after trimmed, up to last.
type logSpan struct{ trimmed, last uint64 }

func logKey(sequence uint64) []byte {
	return binary.BigEndian.AppendUint64([]byte{spaceLog}, sequence)
}

// sequenceOf returns 0 for the empty position.
func sequenceOf(p Position) (uint64, error) {
	if p == "" {
		return 0, nil
	}
	sequence, err := strconv.ParseUint(string(p), 10, 63)
	if err != nil {
		return 0, ErrPosition
	}
	return sequence, nil
}

func (g *group) appendLog(entry []byte) {
	g.log.last++
	if g.run, g.runSize = append(g.run, entry), g.runSize+len(entry); len(g.run) == mostInRun || g.runSize >= longestRun {
		g.writeRun()
	}
}

func (g *group) writeRun() {
	before := len(g.run) - 1
	if before < 0 {
		return
	}
	key := logKey(g.log.last)
	if before > 0 {
		key = append(key, byte(before))
	}
	op := g.out.SetDeferred(len(key), g.runSize+4*before)
	copy(op.Key, key)
	value := op.Value[:0]
	for _, entry := range g.run[:before] {
		value = append(binary.BigEndian.AppendUint32(value, uint32(len(entry))), entry...)
	}
	copy(op.Value[len(value):], g.run[before])
	g.check(op.Finish())
	clear(g.run)
	g.run, g.runSize = g.run[:0], 0
}

// trimLog leaves a run that is only partly trimmed for a later trim.
func (g *group) trimLog(through uint64) {
	if through = min(through, g.log.last); through > g.log.trimmed {
		g.log.trimmed = through
		g.writeRun()
		g.check(g.out.DeleteRange(logKey(0), logKey(through+1), nil))
		g.check(g.out.Set(trimmedKey, strconv.AppendUint(nil, through, 10), nil))
	}
}

var errDamagedRun = errors.New("a part of the log is damaged")

// appendRun adds the entries of a run that follow a sequence. They share run's memory.
func appendRun(entries []Logged, key, run []byte, after uint64) ([]Logged, error) {
	const sequenceEnd = 1 + 8
	if len(key) < sequenceEnd {
		return nil, errDamagedRun
	}
	last := binary.BigEndian.Uint64(key[1:])
	sequence := last
	if len(key) > sequenceEnd {
		sequence -= min(sequence, uint64(key[sequenceEnd]))
	}
	for ; ; sequence++ {
		length := len(run)
		if sequence < last {
			if len(run) < 4 || uint64(binary.BigEndian.Uint32(run)) > uint64(len(run)-4) {
				return nil, errDamagedRun
			}
			length, run = int(binary.BigEndian.Uint32(run)), run[4:]
		}
		if sequence > after {
			entries = append(entries, Logged{Position(strconv.FormatUint(sequence, 10)), run[:length:length]})
		}
		if run = run[length:]; sequence == last {
			return entries, nil
		}
	}
}

// Log implements [Ledger].
func (e *Embedded) Log(_ context.Context, after Position, limit int) ([]Logged, error) {
	sequence, err := sequenceOf(after)
	if err != nil {
		return nil, err
	}
	var entries []Logged
	var missed bool
	var damage error
	first := func(iterator *pebble.Iterator) bool {
		missed = after != "" && sequence < e.logSpan.trimmed
		sequence = max(sequence, e.logSpan.trimmed)
		return !missed && iterator.First()
	}
	err = e.scan(logKey(sequence+1), []byte{spaceLog + 1}, first, (*pebble.Iterator).Next, func(iterator *pebble.Iterator) bool {
		var run []byte
		if run, damage = iterator.ValueAndErr(); damage == nil {
			entries, damage = appendRun(entries, iterator.Key(), bytes.Clone(run), sequence)
		}
		return damage == nil && len(entries) < limit
	})
	switch {
	case missed:
		return nil, ErrTrimmed
	case damage != nil:
		return nil, unavailable(damage)
	}
	return entries[:min(len(entries), max(limit, 1))], err
}
