package load

import (
	"cmp"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// usualReserve leaves room for compactions, and for the outcomes and votes of open actions.
	usualReserve = 512 << 20
	measureEvery = 100 * time.Millisecond
)

// A disk knows whether the ledger's file system is nearly full.
type disk struct {
	folder atomic.Pointer[folder]
	low    atomic.Bool
}

type folder struct {
	path    string
	reserve uint64
	log     *slog.Logger
	since   time.Time
	// due is the time after since at which to measure again.
	due atomic.Int64
}

func (d *disk) watch(path string, reserve int, log *slog.Logger) {
	d.folder.Store(&folder{path: path, reserve: uint64(reserve), log: log, since: time.Now()}) //nolint:gosec // a size is positive
}

func (d *disk) full() bool {
	f := d.folder.Load()
	if f.path == "" {
		return false
	}
	if now, due := time.Since(f.since), f.due.Load(); int64(now) >= due && f.due.CompareAndSwap(due, int64(now+measureEvery)) {
		d.measure(f)
	}
	return d.low.Load()
}

// measure leaves a file system that does not tell its size to the ledger's own errors.
func (d *disk) measure(f *folder) {
	var stat unix.Statfs_t
	known := unix.Statfs(f.path, &stat) == nil && stat.Blocks > 0
	block := uint64(stat.Bsize) //nolint:gosec // a size is positive
	free, reserve := stat.Bavail*block, cmp.Or(f.reserve, min(usualReserve, stat.Blocks*block/10))
	switch low := known && free < reserve; {
	case d.low.Swap(low) == low:
	case low:
		f.log.Error("the disk is nearly full, so no new action is taken; free space, or shorten times.keep", "folder", f.path, "free", free, "reserve", reserve)
	default:
		f.log.Info("the disk has room again", "folder", f.path, "free", free)
	}
}
