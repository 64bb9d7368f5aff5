// Package testtools finds and installs the programs that tests need.
//   - A program on PATH wins over one in the checkout's .tools folder.
//   - A test never installs anything: "make test" does that first.
//   - A test that lacks a program is skipped by name, and fails in CI.
package testtools

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// A program is a command and the packages that provide it.
type program struct{ name, conda, debian string }

var programs = []program{
	{name: "node", conda: "nodejs", debian: "nodejs"},
	{name: "npm", conda: "nodejs", debian: "npm"},
}

// nodeProjects are the folders whose npm packages tests use.
var nodeProjects = []string{"e2e/js"}

// Root returns the checkout that holds the working directory.
func Root() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("no go.mod here or above; run this inside the checkout")
}

func (p program) prefix(root string) string { return filepath.Join(root, ".tools", "conda", p.conda) }

var errUnlisted = errors.New("not in the table of programs in internal/testtools")

func find(root, name string) (string, error) {
	i := slices.IndexFunc(programs, func(p program) bool { return p.name == name })
	if i < 0 {
		return "", fmt.Errorf("%s: %w", name, errUnlisted)
	}
	// Servers are often in an sbin folder, which an ordinary user's PATH lacks.
	for _, dir := range []string{"", filepath.Join(programs[i].prefix(root), "bin"), "/usr/sbin"} {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is neither on PATH nor in .tools", name)
}

// checkPackages returns an error unless a folder's npm packages are as new as its lock file.
func checkPackages(root, project string) error {
	lock, err := os.Stat(filepath.Join(root, project, "package-lock.json"))
	if err != nil {
		return err
	}
	installed, err := os.Stat(filepath.Join(root, project, "node_modules", ".package-lock.json"))
	if err != nil || installed.ModTime().Before(lock.ModTime()) {
		return fmt.Errorf("the npm packages of %s are missing or out of date", project)
	}
	return nil
}
