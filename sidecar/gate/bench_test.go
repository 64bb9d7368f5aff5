package gate

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

func numbered(path string, n int64) *wire.Proposal {
	return &wire.Proposal{TaskID: "task", Target: "api", Arguments: fmt.Appendf(nil, `{"method":"POST","path":%q,"body":"{\"n\":%d}"}`, path, n)}
}

func BenchmarkAutomatic(b *testing.B) {
	w := buildWorld(b)
	w.start()
	var n atomic.Int64
	b.SetParallelism(32)
	b.ReportAllocs()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			w.propose(numbered("/small", n.Add(1)), "", record.Executed)
		}
	})
}

func BenchmarkApproved(b *testing.B) {
	w := buildWorld(b)
	w.start()
	for n := int64(0); b.Loop(); n++ {
		action := w.propose(numbered("/large", n), "", record.Pending)
		if err := w.vote("ana", action, approvers.Approve); err != nil {
			b.Fatal(err)
		}
		w.read(action.ID, forever, record.Executed)
	}
}

// BenchmarkEffects times automatic writes under one more rule each, until the effect is known.
func BenchmarkEffects(b *testing.B) {
	for _, c := range []struct{ name, rules string }{
		{"plain", ""}, {"pinned", pinsState}, {"verified", verifiesState},
		{"budgeted", `budget contains {"name": "count", "amount": 1, "limit": 1000000000, "per": "1h"}`},
	} {
		b.Run(c.name, func(b *testing.B) {
			w := buildWorld(b)
			w.resource(readsAllowed+c.rules, func() {}).n.Store(1)
			w.start()
			var n atomic.Int64
			b.SetParallelism(32)
			b.ReportAllocs()
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					action, err := w.Propose(b.Context(), "bot", numbered("/small", n.Add(1)), "", forever)
					w.expect(action, err, record.Executed)
				}
			})
		})
	}
}
