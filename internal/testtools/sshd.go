package testtools

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"testing"
)

// Run by root, sshd drops its privileges to this user, in an empty folder:
// the first for conda-forge's build, the second for Debian's.
const sshdUser = "sshd"

var sshdFolders = []string{"/var/empty", "/run/sshd"}

// SSHD returns the path of an sshd that this user can run, or ends the test.
func SSHD(t testing.TB) string {
	t.Helper()
	path := Program(t, "sshd")
	if os.Geteuid() == 0 {
		_, missing := user.Lookup(sshdUser)
		for _, folder := range sshdFolders {
			_, err := os.Stat(folder)
			missing = errors.Join(missing, err)
		}
		if missing != nil {
			need(t, fmt.Errorf("as root, sshd needs the user %s and the folders %q", sshdUser, sshdFolders))
		}
	}
	return path
}

func prepareSSHD() error {
	if os.Geteuid() != 0 {
		return nil
	}
	for _, folder := range sshdFolders {
		if err := os.MkdirAll(folder, 0o755); err != nil {
			return err
		}
	}
	if _, err := user.Lookup(sshdUser); err == nil {
		return nil
	}
	return run(exec.Command("useradd", "--system", "--no-create-home", "--home-dir", sshdFolders[0], "--shell", "/usr/sbin/nologin", sshdUser))
}
