package ledger

import (
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/countersign-dev/countersign/internal/testtools/redistest"
)

// benchRedis also reports what each operation costs the server, in CPU and in memory.
func benchRedis(b *testing.B, run func(*namespace)) {
	server := redistest.Start(b, redistest.Options{})
	n := connect(b, standalone(server)).open(deployment)
	read := func(name string) float64 {
		value, _ := strconv.ParseFloat(server.Info(name), 64)
		return value
	}
	cpu, memory := read("used_cpu_user")+read("used_cpu_sys"), read("used_memory")
	b.ReportAllocs()
	b.ResetTimer()
	run(n)
	b.ReportMetric((read("used_cpu_user")+read("used_cpu_sys")-cpu)*1e6/float64(b.N), "redis-µs/op")
	b.ReportMetric((read("used_memory")-memory)/float64(b.N), "redis-B/op")
}

// automaticAction makes the two commits of an action that policy allows.
func automaticAction(b *testing.B, n *namespace, incarnation, id string) {
	record, entry := [1200]byte{}, [400]byte{}
	attempt, outcome := NewBatch(), NewBatch()
	attempt.RequireIncarnation(incarnation)
	attempt.RequireLogBelow(1 << 30)
	attempt.Require("nonce/"+id, Absent)
	attempt.Put("nonce/"+id, []byte("owner"), long)
	attempt.Require("intent/"+id, Absent)
	attempt.Put("action/"+id, record[:], long)
	attempt.Append(entry[:])
	attempt.Append(entry[:])
	attempt.Insert("auto/running", id)
	attempt.Insert("due", id)

	outcome.RequireIncarnation(incarnation)
	outcome.Require("action/"+id, attempt.Version())
	outcome.Put("action/"+id, record[:], long)
	outcome.Append(entry[:])
	outcome.Remove("auto/running", id)
	outcome.Insert("auto/executed", id)
	outcome.Remove("due", id)
	for _, batch := range []*Batch{attempt, outcome} {
		if err := n.Commit(b.Context(), batch); err != nil {
			b.Error(err)
		}
	}
}

func BenchmarkRedisAction(b *testing.B) {
	for _, callers := range []int{1, 64} {
		b.Run(fmt.Sprint(callers, " callers"), func(b *testing.B) {
			benchRedis(b, func(n *namespace) {
				incarnation, _ := n.Incarnation(b.Context())
				var next atomic.Int64
				var all sync.WaitGroup
				for range callers {
					all.Go(func() {
						for i := next.Add(1); i <= int64(b.N); i = next.Add(1) {
							automaticAction(b, n, incarnation, fmt.Sprintf("%026d", i))
						}
					})
				}
				all.Wait()
			})
		})
	}
}

func BenchmarkRedisLargeValue(b *testing.B) {
	value := make([]byte, 10<<20)
	b.SetBytes(int64(len(value)))
	benchRedis(b, func(n *namespace) {
		for range b.N {
			batch := NewBatch()
			batch.Put("payload", value, long)
			err := n.Commit(b.Context(), batch)
			if _, errGet := n.Get(b.Context(), "payload"); err != nil || errGet != nil {
				b.Fatal(err, errGet)
			}
		}
	})
}

func BenchmarkRedisPollOf10000(b *testing.B) {
	benchRedis(b, func(n *namespace) {
		for i := range 10_000 {
			n.Watch(fmt.Sprintf("action/%026d", i))
		}
		var versions map[string]string
		for range b.N {
			var err error
			if versions, err = n.poll(versions); err != nil {
				b.Fatal(err)
			}
		}
	})
}
