package main

import (
	"context"
	"fmt"
	"time"
)

// measureSoak keeps one sidecar under load through both doors, and reports its memory as it goes.
func (s settings) measureSoak(ctx context.Context) error {
	const reports = 20
	target, err := startTarget(false, nil)
	if err != nil {
		return err
	}
	defer target.close()
	side, err := api.start(ctx, s, target)
	if err != nil {
		return err
	}
	defer side.stop()
	fmt.Printf("%8s %6s %8s %8s %12s %10s %8s\n", "minute", "door", "req/s", "p99 ms", "resident MB", "private MB", "peak MB")
	began := time.Now()
	for i := range reports {
		door := []sidecar{api, proxy}[i%2]
		door.enter(side)
		result, err := side.take(ctx, target, row{connections: 64, bodySize: 90}, s.soak/reports)
		if err != nil {
			return err
		}
		used := usageOf(side.process)
		fmt.Printf("%8.1f %6s %8.0f %8.1f %12d %10d %8d\n", time.Since(began).Minutes(), door.name,
			result.perSecond, 1000*result.p99.Seconds(), used.resident/1e6, used.private/1e6, used.peak/1e6)
	}
	if err := side.reconcile(ctx); err != nil {
		return err
	}
	fmt.Printf("the target and the ledger both count %d actions\n", side.delivered)
	return nil
}
