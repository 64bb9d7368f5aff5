package ledger

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/internal/testtools/redistest"
)

var programs = []string{redistest.Redis, redistest.Redis7, redistest.Valkey}

func standalone(s *redistest.Server) RedisConfig {
	return RedisConfig{Addresses: []string{s.Address}, TLS: s.TLS}
}

func behindSentinel(g *redistest.Group) RedisConfig {
	return RedisConfig{Addresses: g.Addresses(), SentinelMaster: redistest.MasterName, Replicas: 1}
}

func asUser(c RedisConfig) RedisConfig {
	c.Username, c.Password = redistest.Username, redistest.Password
	return c
}

func connect(t testing.TB, c RedisConfig) *Redis {
	t.Helper()
	r, err := OpenRedis(c, quiet)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = r.Close() })
	return r
}

// deployment is the namespace of the tests that have a server to themselves.
const deployment = "shop"

var shop = keyPrefix(deployment)

// openRedis stands for one process.
func openRedis(t *testing.T, c RedisConfig) subject {
	t.Helper()
	return subject{connect(t, c).Ledger(deployment), t, time.Sleep}
}

func eventually(t *testing.T, attempt func() error) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	for err := attempt(); err != nil; err = attempt() {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func (s subject) probe() error { return s.Commit(s.t.Context(), NewBatch()) }

func (s subject) put(key, value string) {
	s.t.Helper()
	s.must(func(b *Batch) { b.Put(key, []byte(value), long) })
}

func (s subject) wantUnavailable(err error, phrase string) {
	s.t.Helper()
	if !errors.Is(err, ErrUnavailable) || !strings.Contains(err.Error(), phrase) {
		s.t.Errorf("got %v, want it unavailable with %q", err, phrase)
	}
}

func TestRedisKeepsTheContract(t *testing.T) {
	t.Parallel()
	program := func(name string) func(*testing.T) RedisConfig {
		return func(t *testing.T) RedisConfig {
			return standalone(redistest.Start(t, redistest.Options{Program: name}))
		}
	}
	for name, start := range map[string]func(*testing.T) RedisConfig{
		"Redis":     program(redistest.Redis),
		"Redis 7.0": program(redistest.Redis7),
		"Valkey":    program(redistest.Valkey),
		"Sentinel":  func(t *testing.T) RedisConfig { return behindSentinel(redistest.StartGroup(t, redistest.Options{})) },
		"Cluster": func(t *testing.T) RedisConfig {
			cluster := redistest.StartCluster(t, redistest.Options{ACL: RedisACL("*")})
			return asUser(RedisConfig{Addresses: cluster.Addresses()[:1], Cluster: true})
		},
		"TLS and least permissions": func(t *testing.T) RedisConfig {
			c := asUser(standalone(redistest.Start(t, redistest.Options{TLS: true, ACL: RedisACL("*")})))
			c.DB = 3
			return c
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := connect(t, start(t))
			if err := r.Check(t.Context()); err != nil {
				t.Fatal(err)
			}
			var namespaces atomic.Int64
			testContract(t, func(t *testing.T) subject {
				l := r.Ledger(fmt.Sprint("n", namespaces.Add(1)))
				t.Cleanup(func() { _ = l.Close() })
				return subject{l, t, time.Sleep}
			})
		})
	}
}
