package ledger

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A subject is a ledger under test, and a way to let time pass in it.
type subject struct {
	Ledger
	t    *testing.T
	pass func(time.Duration)
}

const long = time.Hour

func (s subject) commit(build func(*Batch)) (*Batch, error) {
	b := NewBatch()
	build(b)
	return b, s.Commit(s.t.Context(), b)
}

func (s subject) must(build func(*Batch)) *Batch {
	s.t.Helper()
	b, err := s.commit(build)
	if err != nil {
		s.t.Fatal(err)
	}
	return b
}

func (s subject) wantValue(key, want string) {
	s.t.Helper()
	entry, err := s.Get(s.t.Context(), key)
	if err != nil || string(entry.Value) != want || (entry.Version == Absent) != (want == "") {
		s.t.Errorf("%s = %q (version %d, %v), want %q", key, entry.Value, entry.Version, err, want)
	}
}

func (s subject) wantMembers(index string, span Span, want ...string) {
	s.t.Helper()
	if got, err := s.Range(s.t.Context(), index, span); err != nil || !slices.Equal(got, want) {
		s.t.Errorf("%s %+v = %q (%v), want %q", index, span, got, err, want)
	}
}

func (s subject) log() []string {
	s.t.Helper()
	var values []string
	for after := Position(""); ; {
		entries, err := s.Log(s.t.Context(), after, 7)
		if err != nil {
			s.t.Fatal(err)
		}
		if len(entries) == 0 {
			return values
		}
		for _, entry := range entries {
			values, after = append(values, string(entry.Value)), entry.Position
		}
	}
}

// race runs attempt n times at once, and counts those that succeed.
func (s subject) race(n int, loss error, attempt func(i int, b *Batch)) int {
	var wins atomic.Int64
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() {
			if _, err := s.commit(func(b *Batch) { attempt(i, b) }); err == nil {
				wins.Add(1)
			} else if !errors.Is(err, loss) {
				s.t.Error(err)
			}
		})
	}
	all.Wait()
	return int(wins.Load())
}

// contract is what every ledger must do.
var contract = map[string]func(*testing.T, subject){
	"a put is read back with its batch's version": func(t *testing.T, s subject) {
		binary := "\x00\xff\r\n"
		b := s.must(func(b *Batch) { b.Put("k", []byte(binary), long) })
		s.wantValue("k", binary)
		if entry, _ := s.Get(t.Context(), "k"); entry.Version != b.Version() {
			t.Errorf("version %d, want %d", entry.Version, b.Version())
		}
		s.must(func(next *Batch) { next.Require("k", b.Version()); next.Delete("k") })
		s.wantValue("k", "")
	},

	"a failed guard writes nothing": func(t *testing.T, s subject) {
		first := s.must(func(b *Batch) { b.Put("k", []byte("v"), long); b.Add("full", 1, 1, long) })
		for name, c := range map[string]struct {
			guard func(*Batch)
			want  error
		}{
			"absent":      {func(b *Batch) { b.Require("k", Absent) }, ErrConflict},
			"version":     {func(b *Batch) { b.Require("k", first.Version()+2) }, ErrConflict},
			"missing":     {func(b *Batch) { b.Require("other", first.Version()) }, ErrConflict},
			"limit":       {func(b *Batch) { b.Add("full", 1, 1, long) }, ErrLimit},
			"incarnation": {func(b *Batch) { b.RequireIncarnation("another") }, ErrIncarnation},
		} {
			_, err := s.commit(func(b *Batch) {
				b.Put("new", []byte("v"), long)
				b.Delete("k")
				b.Add("count", 1, 5, long)
				b.Insert("index", "m")
				b.Append([]byte("entry"))
				c.guard(b)
			})
			if !errors.Is(err, c.want) {
				t.Errorf("%s: %v, want %v", name, err, c.want)
			}
		}
		s.wantValue("k", "v")
		s.wantValue("new", "")
		s.wantValue("count", "")
		s.wantMembers("index", Span{Limit: 9})
		if log := s.log(); len(log) != 0 {
			t.Errorf("log = %q", log)
		}
	},

	"a refused batch leaves no claim, and a conflict outranks a limit": func(t *testing.T, s subject) {
		s.must(func(b *Batch) { b.Put("taken", []byte("v"), long); b.Add("full", 1, 1, long) })
		for second, want := range map[string]error{"taken": ErrConflict, "free": ErrLimit} {
			_, err := s.commit(func(b *Batch) {
				for _, key := range []string{"nonce", second} {
					b.Require(key, Absent)
					b.Put(key, []byte("mine"), long)
				}
				b.Add("full", 1, 1, long)
			})
			if !errors.Is(err, want) {
				t.Errorf("%s: %v, want %v", second, err, want)
			}
		}
		s.wantValue("nonce", "")
		s.wantValue("free", "")
		s.wantValue("taken", "v")
	},

	"of two puts to a claimed key, the later stays": func(_ *testing.T, s subject) {
		s.must(func(b *Batch) {
			b.Require("k", Absent)
			b.Require("k", Absent)
			b.Put("k", []byte("first"), long)
			b.Put("k", []byte("second"), long)
		})
		s.wantValue("k", "second")
	},

	"a value may be empty or large": func(t *testing.T, s subject) {
		for _, value := range [][]byte{nil, bytes.Repeat([]byte("0123456789"), 1<<20)} {
			b := s.must(func(b *Batch) { b.Put("k", value, long) })
			if entry, err := s.Get(t.Context(), "k"); err != nil || entry.Version != b.Version() || !bytes.Equal(entry.Value, value) {
				t.Errorf("put %d bytes, got %d (%v)", len(value), len(entry.Value), err)
			}
		}
	},

	"a large count is exact": func(t *testing.T, s subject) {
		const large = 9_000_000_000_000_001
		s.must(func(b *Batch) { b.Add("count", large, math.MaxInt64, long) })
		s.must(func(b *Batch) { b.Add("count", 1, large+1, long) })
		if _, err := s.commit(func(b *Batch) { b.Add("count", 1, large+1, long) }); !errors.Is(err, ErrLimit) {
			t.Errorf("one past the limit: %v", err)
		}
		s.wantValue("count", "9000000000000002")
	},

	"a log that is trimmed to nothing goes on": func(t *testing.T, s subject) {
		s.must(func(b *Batch) { b.Append([]byte("a")); b.Append([]byte("b")) })
		entries, _ := s.Log(t.Context(), "", 9)
		s.must(func(b *Batch) { b.TrimLog(entries[1].Position) })
		if _, err := s.Log(t.Context(), entries[0].Position, 9); !errors.Is(err, ErrTrimmed) {
			t.Errorf("a reader who missed an entry: %v", err)
		}
		s.must(func(b *Batch) { b.RequireLogBelow(1); b.Append([]byte("c")) })
		if rest, err := s.Log(t.Context(), entries[1].Position, 9); err != nil || len(rest) != 1 {
			t.Errorf("a reader who missed none: %d entries, %v", len(rest), err)
		}
		if _, err := s.commit(func(b *Batch) { b.TrimLog("elsewhere") }); !errors.Is(err, ErrPosition) {
			t.Errorf("a foreign position: %v", err)
		}
	},

	"a batch for this incarnation applies": func(t *testing.T, s subject) {
		incarnation, err := s.Incarnation(t.Context())
		if err != nil || incarnation == "" {
			t.Fatalf("incarnation %q, %v", incarnation, err)
		}
		s.must(func(b *Batch) { b.RequireIncarnation(incarnation); b.Put("k", []byte("v"), long) })
		s.wantValue("k", "v")
	},

	"of many claims on one key, one wins": func(t *testing.T, s subject) {
		wins := s.race(100, ErrConflict, func(i int, b *Batch) {
			b.Require("nonce", Absent)
			b.Put("nonce", fmt.Append(nil, i), long)
			b.Append(fmt.Append(nil, i))
		})
		log := s.log()
		if wins != 1 || len(log) != 1 {
			t.Fatalf("%d wins, log %q", wins, log)
		}
		s.wantValue("nonce", log[0])
	},

	"a repeated batch succeeds and writes nothing": func(t *testing.T, s subject) {
		b := s.must(func(b *Batch) {
			b.Require("nonce", Absent)
			b.Put("nonce", []byte("mine"), long)
			b.Put("record", []byte("running"), long)
			b.Add("count", 1, 9, long)
			b.Append([]byte("attempt"))
		})
		s.must(func(b *Batch) { b.Put("record", []byte("unknown"), long) })
		if err := s.Commit(t.Context(), b); err != nil {
			t.Fatal(err)
		}
		s.wantValue("record", "unknown")
		s.wantValue("count", "1")
		if log := s.log(); len(log) != 1 {
			t.Errorf("log = %q", log)
		}
	},

	"a counter stays between zero and its limit": func(t *testing.T, s subject) {
		if wins := s.race(60, ErrLimit, func(_ int, b *Batch) { b.Add("count", 3, 50, long) }); wins != 16 {
			t.Errorf("%d additions of 3 fitted under 50", wins)
		}
		s.must(func(b *Batch) { b.Add("count", -1, 0, long) })
		s.wantValue("count", "47")
		s.must(func(b *Batch) { b.Add("count", -100, 0, long) })
		s.wantValue("count", "0")
	},

	"keys expire, and the latest life counts": func(_ *testing.T, s subject) {
		const short = 200 * time.Millisecond
		s.must(func(b *Batch) {
			b.Put("brief", []byte("v"), short)
			b.Put("renewed", []byte("v"), short)
			b.Add("count", 1, 9, long)
		})
		s.must(func(b *Batch) { b.Put("renewed", []byte("w"), long); b.Add("count", 1, 9, short) })
		s.pass(2 * short)
		s.wantValue("brief", "")
		s.wantValue("renewed", "w")
		s.wantValue("count", "2")
		s.must(func(b *Batch) { b.Require("brief", Absent); b.Put("brief", []byte("again"), long) })
	},

	"an index agrees with a sorted set": func(_ *testing.T, s subject) {
		random := rand.New(rand.NewPCG(1, 2))
		member := func() string { return fmt.Sprintf("%02d", random.IntN(40)) }
		bound := func() string { return []string{"", member()}[random.IntN(2)] }
		s.must(func(b *Batch) { b.Insert("inde", "x"); b.Insert("index2", "x") })
		var model []string
		for range 400 {
			m := member()
			switch op := random.IntN(20); {
			case op < 11:
				s.must(func(b *Batch) { b.Insert("index", m) })
				model = slices.Compact(slices.Sorted(slices.Values(append(model, m))))
			case op < 19:
				s.must(func(b *Batch) { b.Remove("index", m) })
				model = slices.DeleteFunc(model, func(other string) bool { return other == m })
			default:
				s.must(func(b *Batch) { b.Trim("index", m) })
				model = slices.DeleteFunc(model, func(other string) bool { return other < m })
			}
			span := Span{After: bound(), Before: bound(), Limit: 1 + random.IntN(12), Descending: random.IntN(3) == 0}
			want := slices.DeleteFunc(slices.Clone(model), func(m string) bool { return m <= span.After || span.Before != "" && m >= span.Before })
			if span.Descending {
				slices.Reverse(want)
			}
			s.wantMembers("index", span, want[:min(len(want), span.Limit)]...)
		}
	},

	"the log keeps each batch's entries together, in order": func(t *testing.T, s subject) {
		s.race(30, nil, func(i int, b *Batch) { b.Append(fmt.Append(nil, i, "a")); b.Append(fmt.Append(nil, i, "b")) })
		log := s.log()
		if len(log) != 60 {
			t.Fatalf("%d entries", len(log))
		}
		for pair := range slices.Chunk(log, 2) {
			if pair[0][:len(pair[0])-1]+"b" != pair[1] {
				t.Errorf("%q is followed by %q", pair[0], pair[1])
			}
		}
		if _, err := s.Log(t.Context(), "elsewhere", 1); !errors.Is(err, ErrPosition) {
			t.Errorf("a foreign position: %v", err)
		}
	},

	"a trimmed log keeps what follows, and has room again": func(t *testing.T, s subject) {
		grow := func(b *Batch) { b.RequireLogBelow(3); b.Append([]byte("d")) }
		s.must(func(b *Batch) { b.Append([]byte("a")); b.Append([]byte("b")); b.Append([]byte("c")) })
		if _, err := s.commit(grow); !errors.Is(err, ErrLogFull) {
			t.Errorf("a full log: %v", err)
		}
		entries, _ := s.Log(t.Context(), "", 9)
		s.must(func(b *Batch) { b.TrimLog(entries[1].Position) })
		s.must(func(b *Batch) { b.TrimLog(entries[0].Position) })
		s.must(grow)
		if log := s.log(); !slices.Equal(log, []string{"c", "d"}) {
			t.Errorf("log = %q", log)
		}
		if _, err := s.Log(t.Context(), entries[0].Position, 9); !errors.Is(err, ErrTrimmed) {
			t.Errorf("a reader who missed an entry: %v", err)
		}
		if rest, err := s.Log(t.Context(), entries[1].Position, 9); err != nil || len(rest) != 2 {
			t.Errorf("a reader who missed none: %d entries, %v", len(rest), err)
		}
	},

	"a lease is renewed by its holder alone, until it runs out": func(t *testing.T, s subject) {
		const short = 300 * time.Millisecond
		s.must(func(b *Batch) { b.Lease("job", "one", long) })
		if _, err := s.commit(func(b *Batch) { b.Lease("job", "two", long) }); !errors.Is(err, ErrConflict) {
			t.Errorf("another holder: %v", err)
		}
		s.must(func(b *Batch) { b.Lease("job", "one", short) })
		s.pass(2 * short)
		s.must(func(b *Batch) { b.Lease("job", "two", long) })
		s.wantValue("job", "two")
	},

	"an announcement wakes a watcher without a write": func(_ *testing.T, s subject) {
		changed, stop := s.Watch("bell")
		defer stop()
		s.must(func(b *Batch) { b.Announce("bell") })
		<-changed
		s.wantValue("bell", "")
	},

	"every watcher of a key hears of a write": func(_ *testing.T, s subject) {
		one, stopOne := s.Watch("k")
		defer stopOne()
		two, stopTwo := s.Watch("k")
		defer stopTwo()
		s.must(func(b *Batch) { b.Put("k", []byte("v"), long) })
		<-one
		<-two
		s.wantValue("k", "v")
	},

	"a closed ledger is unavailable": func(t *testing.T, s subject) {
		if err := s.Close(); err != nil {
			t.Fatal(err)
		}
		_, errGet := s.Get(t.Context(), "k")
		_, errRange := s.Range(t.Context(), "index", Span{Limit: 1})
		_, errCommit := s.commit(func(b *Batch) { b.Put("k", nil, long) })
		for _, err := range []error{errGet, errRange, errCommit} {
			if !errors.Is(err, ErrUnavailable) {
				t.Errorf("got %v", err)
			}
		}
	},
}

func testContract(t *testing.T, open func(*testing.T) subject) {
	for name, check := range contract {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			check(t, open(t))
		})
	}
}
