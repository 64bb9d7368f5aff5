package ledger

import "strings"

// memory spares the writer most of the reads that guards ask for.
type memory struct {
	// entries is opened by the first read of a group that needs it.
	entries *entryReader
	// recent has every key that was read or written since it was last emptied.
	// older is the recent before it: a record is usually written again within moments.
	recent, older map[string]known
	// ceilings has, for a prefix that ends in a slash, a key above which all
	// that exist are in recent. A new nonce sorts above it.
	ceilings map[string]string
}

// mostRecent is the size past which recent becomes older.
const mostRecent = 4096

// known is what a guard may ask about a key.
type known struct {
	stamp
	// short is the value, if it is short enough to be a count or a holder.
	short string
}

func knownOf(s stamp, value []byte) known {
	if len(value) > longestHolder {
		return known{stamp: s}
	}
	return known{s, string(value)}
}

func newMemory() memory {
	return memory{recent: map[string]known{}, older: map[string]known{}, ceilings: map[string]string{}}
}

// age is called between groups, when the disk has all that was written.
func (m *memory) age() {
	if len(m.recent) > mostRecent {
		clear(m.older)
		clear(m.ceilings)
		m.recent, m.older = m.older, m.recent
	}
}

func (g *group) read(key string) known {
	k, seen := g.recent[key]
	if !seen {
		if k, seen = g.older[key]; !seen && g.mayBeOnDisk(key) && g.openEntries() {
			stamp, value, err := g.entries.read(key)
			g.check(err)
			k, seen = knownOf(stamp, value), true
		}
		if seen {
			g.recent[key] = k
		}
	}
	if !k.live(g.now) {
		return known{}
	}
	return k
}

func (g *group) mayBeOnDisk(key string) bool {
	prefix := key[:strings.IndexByte(key, '/')+1]
	if prefix == "" {
		return true
	}
	ceiling, seen := g.ceilings[prefix]
	if !seen && g.openEntries() {
		var err error
		ceiling, err = g.entries.last(prefix)
		g.check(err)
		g.ceilings[prefix] = ceiling
	}
	return key <= ceiling
}

func (g *group) openEntries() bool {
	if g.entries == nil {
		entries, err := g.ledger.openEntries()
		if g.check(err); err != nil {
			return false
		}
		g.entries = entries
	}
	return true
}
