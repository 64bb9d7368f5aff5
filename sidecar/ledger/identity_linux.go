package ledger

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// fileIdentity has a zero birth time on file systems that keep none.
func fileIdentity(path string) (string, error) {
	var stat unix.Statx_t
	if err := unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_INO|unix.STATX_BTIME, &stat); err != nil {
		return "", fmt.Errorf("statx %s: %w", path, err)
	}
	return fmt.Sprintf("%d/%d.%09d", stat.Ino, stat.Btime.Sec, stat.Btime.Nsec), nil
}
