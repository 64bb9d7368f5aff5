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
	reserve int
	log     *slog.Logger
	since   time.Time
	// due is the time after since at which to measure again.
	due atomic.Int64
}

func (d *disk) watch(path string, reserve int, log *slog.Logger) {
	d.folder.Store(&folder{path: path, reserve: reserve, log: log, since: time.Now()})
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

// DiskFull reports whether proposals are refused for want of space.
func (l *Limiter) DiskFull() bool { return l.disk.full() }

// Space returns the free bytes under path, and how many of them limits.disk_reserve keeps.
// Both are 0 for a file system that does not tell its size, which is left to the ledger's own errors.
func Space(path string, setting int) (free, reserve uint64) {
	var stat unix.Statfs_t
	if unix.Statfs(path, &stat) != nil || stat.Blocks == 0 {
		return 0, 0
	}
	block, given := uint64(stat.Bsize), uint64(setting) //nolint:gosec // a size is positive
	return stat.Bavail * block, cmp.Or(given, min(usualReserve, stat.Blocks*block/10))
}

func (d *disk) measure(f *folder) {
	free, reserve := Space(f.path, f.reserve)
	switch low := free < reserve; {
	case d.low.Swap(low) == low:
	case low:
		f.log.Error("the disk is nearly full, so no new action is taken; free space, or shorten times.keep", "folder", f.path, "free", free, "reserve", reserve)
	default:
		f.log.Info("the disk has room again", "folder", f.path, "free", free)
	}
}
