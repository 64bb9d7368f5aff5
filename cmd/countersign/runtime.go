package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// addSyncThread lets other work go on during the embedded ledger's syncs. Go
// takes a while to notice that a thread is blocked, and a sync is over by then.
func addSyncThread() {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 1)
	}
}

// tuneGC sets how far the heap may grow between collections, unless the operator has chosen.
// Go's default is a share of the live heap. Most of ours is the ledger's buffers and
// payloads, which hold no pointers and cost a collection nothing, so the room
// follows what must be scanned. GOMEMLIMIT still caps it.
func tuneGC() {
	if os.Getenv("GOGC") == "" {
		paceGC([]metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}, {Name: "/gc/scan/total:bytes"}})
	}
}

// paceGC runs again after each collection.
func paceGC(samples []metrics.Sample) {
	metrics.Read(samples)
	live, stacks, scanned := samples[0].Value.Uint64(), samples[1].Value.Uint64(), samples[2].Value.Uint64()
	const leastRoom, lowest, highest = 40 << 20, 30, 300
	// A byte of stack takes longer to scan than one of heap.
	room := max(leastRoom, 2*scanned+3*stacks)
	debug.SetGCPercent(int(min(max(100*room/max(live+stacks, 1), lowest), highest)))
	// An object with a pointer is never packed in with others that could outlive it.
	runtime.AddCleanup(new(*byte), paceGC, samples)
}
