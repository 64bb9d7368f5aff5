package ledger

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/internal/testtools/redistest"
)

func TestARepeatAfterALostReplyAppliesOnceAndWaitsForReplicas(t *testing.T) {
	t.Parallel()
	for _, program := range programs {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			options := redistest.Options{Program: program}
			master, replica := redistest.Start(t, options), redistest.Start(t, options)
			replica.Follow(master)
			proxy := redistest.StartProxy(t, master)
			s := openRedis(t, RedisConfig{Addresses: []string{proxy.Address}, Replicas: 1})
			b := claim(s.incarnation(), "nonce")
			b.Add("count", 1, 9, long)

			replica.Freeze()
			proxy.LoseReplyTo("nonce")
			s.wantUnavailable(s.Commit(t.Context(), b), "EOF")
			s.wantValue("nonce", "spent")
			// The repeat goes on a new connection, where WAIT alone would succeed.
			s.wantUnavailable(s.Commit(t.Context(), b), "0 of 1")
			s.wantUnavailable(s.probe(), "too few Redis replicas")

			replica.Thaw()
			eventually(t, func() error { return s.Commit(t.Context(), b) })
			s.wantValue("count", "1")
			if claims := replica.Client().XLen(t.Context(), shop+"log").Val(); claims != 1 {
				t.Errorf("the replica has %d claims", claims)
			}
		})
	}
}

func TestALostReplyIsNotResent(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, redistest.Options{})
	proxy := redistest.StartProxy(t, server)
	s := openRedis(t, RedisConfig{Addresses: []string{proxy.Address}})
	s.incarnation()
	proxy.LoseReplyTo("k:count")
	_, err := s.commit(func(b *Batch) { b.Add("count", 1, 9, long) })
	s.wantUnavailable(err, "EOF")
	s.wantValue("count", "1")
}

// storm makes every kind of call from a hundred callers, and wants each to fail.
func (s subject) storm() {
	calls := []func() error{
		s.probe,
		func() error { _, err := s.Get(s.t.Context(), "k"); return err },
		func() error { _, err := s.Range(s.t.Context(), "index", Span{Limit: 1}); return err },
		func() error { _, err := s.Log(s.t.Context(), "", 1); return err },
		func() error { _, err := s.Incarnation(s.t.Context()); return err },
	}
	var all sync.WaitGroup
	for i := range 100 {
		all.Go(func() { s.wantUnavailable(calls[i%len(calls)](), "") })
	}
	all.Wait()
}

func TestServiceResumesWhenRedisDoes(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, redistest.Options{AOF: "always"})
	server.Kill()
	r := connect(t, standalone(server))
	s := subject{Ledger: r.Ledger(deployment), t: t}
	s.wantUnavailable(r.Check(t.Context()), "refused")
	server.Restart()
	eventually(t, s.probe)
	s.put("k", "v")

	for _, outage := range [][2]func(){{server.Kill, server.Restart}, {server.Freeze, server.Thaw}} {
		outage[0]()
		s.storm()
		outage[1]()
		eventually(t, func() error { _, err := s.Get(t.Context(), "k"); return errors.Join(err, s.probe()) })
		s.wantValue("k", "v")
	}
}

func TestAFrozenSentinelIsPassedOver(t *testing.T) {
	t.Parallel()
	group := redistest.StartGroup(t, redistest.Options{})
	c := behindSentinel(group)
	c.Addresses = c.Addresses[:1]
	s := openRedis(t, c)
	old := s.incarnation()
	group.Sentinels[0].Freeze()
	group.Failover()
	group.Settle()
	s.wantRefused(old)
}

func TestAFullRedisWritesNothingAndCanBeRead(t *testing.T) {
	t.Parallel()
	for _, program := range programs {
		server := redistest.Start(t, redistest.Options{Program: program})
		s := openRedis(t, standalone(server))
		s.put("k", "v")
		incarnation := s.incarnation()

		server.Do("config", "set", "maxmemory", 1)
		b := claim(incarnation, "nonce")
		b.Delete("k")
		s.wantUnavailable(s.Commit(t.Context(), b), "out of memory")
		s.wantUnavailable(s.probe(), "out of memory")
		s.wantValue("k", "v")
		s.wantValue("nonce", "")
		if now, err := s.Incarnation(t.Context()); now != incarnation {
			t.Errorf("%s: incarnation %q (%v), want %q", program, now, err, incarnation)
		}
	}
}

func TestABatchThatFillsRedisIsWhole(t *testing.T) {
	t.Parallel()
	const size = 1 << 20
	for _, program := range programs {
		server := redistest.Start(t, redistest.Options{Program: program})
		s := openRedis(t, standalone(server))
		// The first limit that lets the script begin leaves no room for its first put.
		for limit, err := size, ErrUnavailable; err != nil; limit += size / 4 {
			server.Do("config", "set", "maxmemory", limit)
			_, err = s.commit(func(b *Batch) { b.Put("large", make([]byte, size), long); b.Put("last", nil, long) })
			keys := server.Client().Exists(t.Context(), shop+"k:large", shop+"k:last").Val()
			if keys == 1 || (keys == 2) != (err == nil) || limit > 64*size {
				t.Fatalf("%s with %d bytes: %d keys of 2 (%v)", program, limit, keys, err)
			}
		}
	}
}

func TestAKeyOfTheWrongTypeSplitsNoBatch(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, redistest.Options{})
	s := openRedis(t, standalone(server))
	for _, key := range []string{"i:index", "log", "k:guarded"} {
		server.Do("sadd", shop+key, "foreign")
		b := claim("", "nonce")
		b.Put("record", []byte("v"), long)
		b.Require("guarded", Absent)
		b.Insert("index", "m")
		if err := s.Commit(t.Context(), b); err == nil {
			t.Errorf("%s: the batch was applied", key)
		}
		s.wantValue("nonce", "")
		s.wantValue("record", "")
		server.Do("del", shop+key)
	}
}

func TestEveryKeyButTheLogExpires(t *testing.T) {
	t.Parallel()
	const years = 10 * 365 * 24 * time.Hour
	server := redistest.Start(t, redistest.Options{})
	s := openRedis(t, standalone(server))
	lives := func() map[string]time.Duration {
		lives := make(map[string]time.Duration)
		for _, key := range server.Client().Keys(t.Context(), "*").Val() {
			lives[strings.TrimPrefix(key, shop)] = server.Client().TTL(t.Context(), key).Val()
		}
		return lives
	}
	if _, err := s.Incarnation(t.Context()); err != nil || lives()["meta"] <= 0 {
		t.Errorf("a namespace that was only asked about: %v, %v", lives(), err)
	}
	s.must(func(b *Batch) { b.Put("lasting", nil, years) })
	b := claim("", "nonce")
	b.Lease("lease", "me", long)
	b.Add("count", 1, 9, long)
	b.Insert("index", "m")
	if err := s.Commit(t.Context(), b); err != nil {
		t.Fatal(err)
	}
	got := lives()
	for key, life := range got {
		if (life < 0) != (key == "log") || slices.Contains([]string{"meta", "i:index"}, key) && life < years {
			t.Errorf("%s lives for %v", key, life)
		}
	}
	if len(got) != 7 {
		t.Errorf("keys: %v", got)
	}
}

func TestAGroupIsBoundedInBytes(t *testing.T) {
	queue := make(chan *commit, 9)
	for i := range cap(queue) {
		b := NewBatch()
		b.Put(fmt.Sprint(i), make([]byte, maxGroupBytes/4), long)
		queue <- &commit{batch: b}
	}
	for _, want := range []int{4, 4, 1} {
		if got := len(gather(queue, <-queue, nil)); got != want {
			t.Errorf("a group of %d, want %d", got, want)
		}
	}
}

func TestAConnectionThatRedisClosedWhileIdleCostsNoCall(t *testing.T) {
	t.Parallel()
	for _, secure := range []bool{false, true} {
		server := redistest.Start(t, redistest.Options{TLS: secure, ACL: RedisACL(deployment)})
		s := openRedis(t, asUser(standalone(server)))
		// Writes and reads each leave a connection of their own.
		s.put("key", "value")
		s.wantValue("key", "value")
		if closed, err := server.Do("client", "kill", "user", redistest.Username).Int(); closed == 0 {
			t.Fatalf("nothing was closed: %v", err)
		}
		s.wantValue("key", "value")
		s.put("key", "later")
	}
}

func TestOnlyAKeyThatNoLedgerWroteIsCalledDamaged(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, redistest.Options{})
	s := openRedis(t, standalone(server))
	server.Do("lpush", shop+"k:key", "x")
	if _, err := s.Get(t.Context(), "key"); !errors.Is(err, ErrDamaged) || !errors.Is(err, ErrUnavailable) {
		t.Errorf("a list in a key's place: %v", err)
	}
	server.Do("set", shop+"k:key", "x")
	if _, err := s.Get(t.Context(), "key"); !errors.Is(err, ErrDamaged) || !errors.Is(err, ErrUnavailable) {
		t.Errorf("a value without a version: %v", err)
	}
	server.Kill()
	if _, err := s.Get(t.Context(), "key"); errors.Is(err, ErrDamaged) || !errors.Is(err, ErrUnavailable) {
		t.Errorf("an outage: %v", err)
	}
}
