// Package testtools finds and installs the programs that tests need.
//   - A program on PATH wins over one in the checkout's .tools folder.
//   - A test never installs anything: "make test" does that first.
//   - A test that lacks a program is skipped by name, and fails in CI unless the program is optional.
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
type program struct {
	name, conda, debian string
	// command is set if name stands for one version of it. That comes only from
	// conda-forge, where conda may list several packages.
	command string
	// unpacked is for a server whose Debian package would start a service.
	unpacked *unpacked
	// optional is set if some systems cannot get the program. Its tests are then skipped, even in CI.
	optional bool
}

var programs = []program{
	// Debian's is older than e2e/js/package.json asks for.
	{name: "node", conda: "nodejs"},
	{name: "npm", conda: "nodejs"},
	{name: "vault", conda: "vault", debian: "vault"},
	{name: "redis-server", conda: "redis-server", unpacked: debianRedis("redis", "")},
	{name: "valkey-server", conda: "valkey-server", unpacked: debianRedis("valkey", "")},
	{name: "redis-server-7.0", unpacked: debianRedis("redis", "=5:7.0.*"), optional: true},
	{name: "sshd", conda: "openssh", unpacked: &unpacked{command: "usr/sbin/sshd", packages: []string{"openssh-server", "libwrap0"}}},
	{name: "bash", conda: "bash", debian: "bash"},
	{name: "dash", debian: "dash"},
	{name: "fish", conda: "fish", debian: "fish"},
	{name: "tcsh", conda: "tcsh", debian: "tcsh"},
	{name: "zsh", conda: "zsh", debian: "zsh"},
	{name: "chromium", debian: "chromium"},
	{name: "curl", conda: "curl", debian: "curl"},
	{name: "git", conda: "git", debian: "git"},
	{name: "opa", conda: "opa", optional: true},
	{name: "gh", conda: "gh", debian: "gh"},
	{name: "kubectl", conda: "kubernetes-client", debian: "kubernetes-client"},
	{name: "etcd", conda: "etcd", optional: true},
	{name: "kube-apiserver", conda: "kubernetes-server", optional: true},
	// conda-forge's Prometheus comes without it.
	{name: "promtool", unpacked: &unpacked{command: "usr/bin/promtool", packages: []string{"prometheus"}}, optional: true},
	{name: "nft", debian: "nftables", optional: true},
	{name: "ip", debian: "iproute2", optional: true},
	{name: "docker-compose", conda: "docker-compose", optional: true},
	// Never installed: on a machine without systemd its package would bring all of it.
	{name: "systemd-analyze", optional: true},
	{name: "openssl", conda: "openssl", debian: "openssl"},
	{name: "python3", conda: "python", debian: "python3"},
	{name: "python-3.13", command: "python3", conda: "python=3.13 requests httpx", optional: true},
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

func (p program) prefix(root string) string {
	if p.command != "" {
		return filepath.Join(root, ".tools", "conda", p.name)
	}
	return filepath.Join(root, ".tools", "conda", p.conda)
}

var (
	errUnlisted = errors.New("not in the table of programs in internal/testtools")
	errOptional = errors.New("is not installed, and not every system has it")
)

func find(root, name string) (string, error) {
	i := slices.IndexFunc(programs, func(p program) bool { return p.name == name })
	if i < 0 {
		return "", fmt.Errorf("%s: %w", name, errUnlisted)
	}
	if p := programs[i]; p.command != "" {
		if path, err := exec.LookPath(filepath.Join(p.prefix(root), "bin", p.command)); err == nil {
			return path, nil
		}
	}
	// Servers are often in an sbin folder, which an ordinary user's PATH lacks.
	for _, dir := range []string{"", filepath.Join(programs[i].prefix(root), "bin"), unpackedFolder(root, name), "/usr/sbin"} {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path, nil
		}
	}
	if programs[i].optional {
		return "", fmt.Errorf("%s %w", name, errOptional)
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
