package ledger

import (
	"fmt"

	"golang.org/x/sys/unix"
)

func fileIdentity(path string) (string, error) {
	var stat unix.Stat_t
	if err := unix.Stat(path, &stat); err != nil {
		return "", fmt.Errorf("stat %s: %w", path, err)
	}
	return fmt.Sprintf("%d/%d.%09d", stat.Ino, stat.Btim.Sec, stat.Btim.Nsec), nil
}
