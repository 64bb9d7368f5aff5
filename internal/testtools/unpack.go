package testtools

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// unpacked is a command that runs from Debian's packages without their being installed.
type unpacked struct {
	command  string
	packages []string
}

// debianRedis describes Redis or Valkey. version is "" or a suffix for apt-get.
func debianRedis(flavour, version string) *unpacked {
	return &unpacked{
		command:  "usr/bin/" + flavour + "-server",
		packages: []string{flavour + "-server" + version, flavour + "-tools" + version, "libatomic1", "libjemalloc2", "liblzf1"},
	}
}

func unpackedFolder(root, name string) string { return filepath.Join(root, ".tools", "debian", name) }

// install fills dir, and last of all writes the script, name, that starts the command with its libraries.
func (u *unpacked) install(dir, name string) error {
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	download := func() error {
		cmd := exec.Command("apt-get", append([]string{"download", "-qq"}, u.packages...)...)
		cmd.Dir = dir
		return run(cmd)
	}
	err := download()
	if err != nil && os.Geteuid() == 0 && run(exec.Command("apt-get", "update", "-qq")) == nil {
		err = download()
	}
	if err != nil {
		return err
	}
	files, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, file := range files {
		if err := run(exec.Command("dpkg", "-x", filepath.Join(dir, file.Name()), dir)); err != nil {
			return err
		}
	}
	const script = "#!/bin/sh\nhere=$(dirname \"$0\")\nLD_LIBRARY_PATH=$(echo \"$here\"/usr/lib/*-linux-*) exec \"$here/%s\" \"$@\"\n"
	return os.WriteFile(filepath.Join(dir, name), fmt.Appendf(nil, script, u.command), 0o755)
}
