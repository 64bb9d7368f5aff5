package ledger

import (
	"slices"
	"strconv"
	"time"
)

// largestCount is the last integer before Lua's numbers begin to round.
const largestCount = 1<<53 - 1

// A plan is a group of batches as redis_commit.lua takes it. Each batch is a
// flat JSON list of steps: a name, the number of a key, and that of the first operand.
type plan struct {
	namespace *namespace
	keys      []any
	numbers   map[planKey]int
	operands  []any
	// indexes and batches are JSON list items, each followed by a comma.
	indexes, batches []byte
	longestLife      time.Duration
	// probes is set by a batch that writes nothing.
	probes bool
}

type planKey struct{ prefix, name string }

// logNumber is the log's place in KEYS, after the meta key. Steps that need no key name it.
const logNumber = 2

// reset keeps the plan's memory, and lets go of the values in it.
func (p *plan) reset() {
	clear(p.operands)
	clear(p.numbers)
	p.keys, p.operands = append(p.keys[:0], p.namespace.log), p.operands[:0]
	p.indexes, p.batches, p.longestLife, p.probes = p.indexes[:0], p.batches[:0], 0, false
}

func (p *plan) call() scriptCall {
	steps := slices.Concat([]byte(`{"indexes":[`), endList(p.indexes), []byte(`,"batches":[`), endList(p.batches), []byte(`}`))
	return scriptCall{
		script: commitScript, keys: p.keys, args: slices.Concat([]any{p.namespace.channel, steps}, p.operands),
		longestLife: p.longestLife, vet: p.probes, replicas: p.namespace.redis.config.Replicas,
	}
}

func endList(items []byte) []byte {
	if last := len(items) - 1; last >= 0 && items[last] == ',' {
		items = items[:last]
	}
	return append(items, ']')
}

func appendNumber(items []byte, number int) []byte {
	return append(strconv.AppendInt(items, int64(number), 10), ',')
}

func (p *plan) key(prefix, name string) (number int, isNew bool) {
	number, seen := p.numbers[planKey{prefix, name}]
	if !seen {
		p.keys = append(p.keys, prefix+name)
		number = 1 + len(p.keys)
		p.numbers[planKey{prefix, name}] = number
	}
	return number, !seen
}

func (p *plan) entry(key string) int {
	number, _ := p.key(p.namespace.entries, key)
	return number
}

func (p *plan) index(name string) int {
	number, isNew := p.key(p.namespace.indexes, name)
	if isNew {
		p.indexes = appendNumber(p.indexes, number)
	}
	return number
}

// life is in milliseconds, and positive because Redis refuses any other.
func (p *plan) life(life time.Duration) int64 {
	p.longestLife = max(p.longestLife, life)
	return max(1, life.Milliseconds())
}

func (p *plan) step(name string, key int, operands ...any) {
	p.batches = append(append(append(p.batches, '"'), name...), '"', ',')
	p.batches = appendNumber(appendNumber(p.batches, key), 1+len(p.operands))
	p.operands = append(p.operands, operands...)
}

func (p *plan) add(b *Batch) {
	p.batches = append(p.batches, '[')
	p.addGuards(b)
	before := len(p.batches)
	p.addWrites(b)
	p.probes = p.probes || len(b.puts) == 0 && len(p.batches) == before
	p.batches = append(endList(p.batches), ',')
}

// claimOf returns which put a guard turns into SET NX, or -1.
func (b *Batch) claimOf(g guard) int {
	if g.version != Absent || g.holder != "" {
		return -1
	}
	return slices.IndexFunc(b.puts, func(p put) bool { return p.key == g.key })
}

func (b *Batch) claims(put int) bool {
	return slices.ContainsFunc(b.guards, func(g guard) bool { return g.key == b.puts[put].key && b.claimOf(g) == put })
}

// addGuards keeps the embedded ledger's order, so that both give the same refusal.
func (p *plan) addGuards(b *Batch) {
	if len(b.puts) > 0 {
		p.step("witness", p.entry(b.puts[0].key), b.version.stored(nil))
	}
	if b.incarnation != "" {
		p.step("incarnation", logNumber, b.incarnation)
	}
	for _, g := range b.guards {
		if g.holder != "" {
			p.step("lease", p.entry(g.key), g.holder)
		} else if b.claimOf(g) < 0 {
			p.step("version", p.entry(g.key), g.version.stored(nil))
		}
	}
	for i, put := range b.puts {
		if b.claims(i) {
			p.step("claim", p.entry(put.key), b.version.stored(put.value), p.life(put.life))
		}
	}
	if b.longestLog > 0 {
		p.step("room", logNumber, b.longestLog)
	}
	for _, a := range b.adds {
		if a.delta > 0 {
			p.step("limit", p.entry(a.key), min(max(a.limit, 0), largestCount)-a.delta)
		}
	}
}

var indexSteps = [...]string{indexInsert: "insert", indexRemove: "remove", indexTrim: "trim"}

func (p *plan) addWrites(b *Batch) {
	for i, put := range b.puts {
		if !b.claims(i) {
			p.step("put", p.entry(put.key), b.version.stored(put.value), p.life(put.life))
		}
	}
	for _, key := range b.deletes {
		p.step("delete", p.entry(key))
	}
	for _, a := range b.adds {
		p.step("add", p.entry(a.key), b.version.stored(nil), a.delta, p.life(a.life))
	}
	for _, i := range b.indexing {
		p.step(indexSteps[i.op], p.index(i.index), i.member)
	}
	for _, value := range b.appends {
		p.step("append", logNumber, value)
	}
	if b.trimLog != "" {
		p.step("trimlog", logNumber, string(b.trimLog))
	}
	for _, key := range b.announced {
		p.step("announce", logNumber, key)
	}
}
