package audit

import (
	"io"
	"syscall"
	"testing"

	"github.com/countersign-dev/countersign/internal/testtools/redistest"
	"github.com/countersign-dev/countersign/sidecar/ledger"
)

func processorTime() int64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it cannot fail for this process
	return usage.Utime.Nano() + usage.Stime.Nano()
}

// BenchmarkSeal reports this process's CPU for reading, hashing and signing.
func BenchmarkSeal(b *testing.B) {
	for _, store := range []string{"embedded", "Redis"} {
		b.Run(store, func(b *testing.B) {
			w := newWorld(b)
			if store == "Redis" {
				redis := must(ledger.OpenRedis(ledger.RedisConfig{Addresses: []string{redistest.Start(b, redistest.Options{}).Address}}, quiet))
				defer redis.Close()
				w.Ledger, w.sealer.Shared = redis.Ledger("support"), true
			}
			for range b.N {
				w.claim(MostInSeal / 2)
			}
			b.ResetTimer()
			before := processorTime()
			w.seal(0)
			b.ReportMetric(float64(processorTime()-before)/float64(b.N*MostInSeal), "cpu-ns/claim")
		})
	}
}

func BenchmarkExportWithPayloads(b *testing.B) {
	w := newWorld(b)
	w.seal(5000)
	for b.Loop() {
		w.check(w.exporter().Run(b.Context(), io.Discard))
	}
}
