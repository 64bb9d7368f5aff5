package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/prometheus/procfs"

	"github.com/countersign-dev/countersign/e2e/internal/rig"
)

const footprintRow = "Footprint"

// usage is what a process has taken. It is zero on a system without /proc.
type usage struct {
	cpu time.Duration
	// These are bytes. resident counts the binary's own pages, and private does not.
	resident, peak, private int
}

func usageOf(p *rig.Process) usage {
	process, err := procfs.NewProc(p.PID())
	if err != nil {
		return usage{}
	}
	stat, _ := process.Stat()
	status, _ := process.NewStatus()
	return usage{time.Duration(stat.CPUTime() * float64(time.Second)), int(status.VmRSS), int(status.VmHWM), int(status.RssAnon)}
}

func (s settings) measureFootprint() error {
	target, err := startTarget(false, nil)
	if err != nil {
		return err
	}
	defer target.close()
	var starts, idle, private []float64
	for range s.rounds {
		began := time.Now()
		process, _, err := s.serve(configFor(target))
		if err != nil {
			return err
		}
		starts = append(starts, 1000*time.Since(began).Seconds())
		time.Sleep(s.duration)
		used := usageOf(process)
		idle, private = append(idle, float64(used.resident)/1e6), append(private, float64(used.private)/1e6)
		process.Kill()
	}
	syncs, err := s.timeSyncs()
	if err != nil {
		return err
	}
	slices.Sort(starts)
	slices.Sort(idle)
	slices.Sort(private)
	fmt.Printf("\n%s\n  start to ready %.0f ms; idle %.0f MB resident, %.0f of them private; one fsync on this disk %.3f ms\n", footprintRow, median(starts), median(idle), median(private), median(syncs))
	return nil
}

// timeSyncs returns the milliseconds, sorted, that it takes to append a record to a file and sync it.
func (s settings) timeSyncs() (took []float64, err error) {
	file, err := os.CreateTemp(s.dir, "fsync-")
	if err != nil {
		return nil, err
	}
	defer file.Close()
	record := make([]byte, 2<<10)
	for range 200 {
		began := time.Now()
		_, err := file.Write(record)
		if err := errors.Join(err, file.Sync()); err != nil {
			return nil, err
		}
		took = append(took, 1000*time.Since(began).Seconds())
	}
	slices.Sort(took)
	return took, nil
}
