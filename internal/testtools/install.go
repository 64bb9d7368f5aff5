package testtools

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Install gets whatever is missing. It does all that it can, and returns what it could not.
func Install() error {
	root, err := Root()
	if err != nil {
		return err
	}
	failures := []error{prepareSSHD()}
	for _, p := range programs {
		failures = append(failures, p.install(root))
	}
	for _, project := range nodeProjects {
		failures = append(failures, installPackages(root, project))
	}
	return errors.Join(failures...)
}

func (p program) install(root string) error {
	_, missing := find(root, p.name)
	var failures []error
	for _, source := range []func(string) error{p.fromConda, p.fromDebian} {
		if missing != nil {
			failures = append(failures, source(root))
			_, missing = find(root, p.name)
		}
	}
	if missing == nil || p.optional {
		return nil
	}
	return errors.Join(missing, errors.Join(failures...))
}

func (p program) fromConda(root string) error {
	if p.conda == "" {
		return nil
	}
	create := exec.Command("micromamba", "create", "--yes", "--quiet", "--root-prefix", filepath.Join(root, ".tools", "mamba"),
		"--prefix", p.prefix(root), "--override-channels", "--channel", "conda-forge")
	create.Args = append(create.Args, strings.Fields(p.conda)...)
	return run(create)
}

// fromDebian installs for the whole machine: unpacked elsewhere, most of Debian's
// programs miss files that they expect under /usr.
func (p program) fromDebian(root string) error {
	if p.unpacked != nil {
		return p.unpacked.install(unpackedFolder(root, p.name), p.name)
	}
	if p.debian == "" {
		return nil
	}
	if os.Geteuid() != 0 {
		return fmt.Errorf("on Debian or Ubuntu, run: sudo apt-get install %s", p.debian)
	}
	if err := run(exec.Command("apt-get", "update", "-qq")); err != nil {
		return err
	}
	install := exec.Command("apt-get", "install", "-qq", "--no-remove", "--no-install-recommends", p.debian)
	install.Env = append(os.Environ(), "DEBIAN_FRONTEND=noninteractive")
	return run(install)
}

func installPackages(root, project string) error {
	missing := checkPackages(root, project)
	if missing == nil {
		return nil
	}
	node, noNode := find(root, "node")
	npm, noNPM := find(root, "npm")
	if noNode != nil || noNPM != nil {
		return missing
	}
	install := exec.Command(npm, "ci", "--ignore-scripts", "--no-audit", "--no-fund")
	install.Dir = filepath.Join(root, project)
	// npm is a script that looks for node on PATH.
	install.Env = append(os.Environ(), "PATH="+filepath.Dir(node)+string(os.PathListSeparator)+os.Getenv("PATH"))
	return run(install)
}

func run(cmd *exec.Cmd) error {
	if cmd.Err != nil {
		return cmd.Err
	}
	fmt.Fprintln(os.Stderr, strings.Join(cmd.Args, " "))
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", cmd.Args[0], err)
	}
	return nil
}
