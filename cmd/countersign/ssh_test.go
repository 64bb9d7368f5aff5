package main

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/countersign-dev/countersign/internal/testtools"
	"github.com/countersign-dev/countersign/internal/testtools/sshtest"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

const sshRules = `package countersign

allow contains "any command" if input.target.name == "web-1"

ask contains {"reason": "it writes"} if input.arguments.argv[0] == "tee"

deny contains "no reboots" if input.arguments.argv[0] == "no-reboot"
`

func sshSite(t *testing.T, moreRules ...string) (*site, *sshtest.Server) {
	s := initSite(newShell(t), testtools.FreeAddress(t))
	key := sshtest.NewKey(t, ssh.KeyAlgoED25519)
	host := sshtest.Start(t, sshtest.Options{AuthorizedKey: key.Public})
	s.write("web.key", key.Private)
	s.write("policy/policy.rego", sshRules+strings.Join(moreRules, "\n"))
	s.edit("countersign.yaml", "\ntargets:\n", fmt.Sprintf("\ntargets:\n  web-1:\n    ssh: {address: %q, user: %q, host_key: [%q], auth: {key: \"file:web.key\"}}\n",
		host.Address, host.User, host.HostKey))
	return s.serve(), host
}

func TestSSHPassesOutputAndExitCodeOn(t *testing.T) {
	s, _ := sshSite(t)
	equal(t, s.run(exitOK, "ssh", "web-1", "--", "printf", "%s|", "a b; echo x", "", "it's", "a,b", "--json", "--", "-n"), output{"a b; echo x||it's|a,b|--json|--|-n|", ""})
	equal(t, s.run(exitOK, "ssh", "web-1", "echo", "-n", "--help", "--json"), output{"--help --json", ""})
	equal(t, s.run(7, "ssh", "web-1", "--reason", "why", "--", "sh", "-c", `printf '\377\033'; printf err >&2; exit 7`), output{"\xff\x1b", "err"})
	contains(t, s.run(128+9, "ssh", "web-1", "--", "sh", "-c", "kill -KILL $$").stderr, "signal KILL")
	equal(t, s.reading("in\x00\xff").run(exitOK, "ssh", "web-1", "--", "cat").stdout, "in\x00\xff")
	equal(t, s.reading("in").run(exitOK, "ssh", "-n", "web-1", "--", "cat").stdout, "")
	contains(t, s.run(exitOK, "ssh", "web-1", "--", "head", "-c", "2000000", "/dev/zero").stderr, "the result was cut")
	lacks(t, s.atTerminal("ssh", "web-1", "--", "printf", `\033[2J`).exits(exitOK).stdout, "\x1b")

	id := decode[wire.Action](t, s.run(4, "ssh", "--json", "web-1", "--", "sh", "-c", "echo out; echo err >&2; exit 4").stdout).ID
	equal(t, s.run(exitTargetError, "wait", id), output{"out\n", "action " + id + ": executed, exit 4\nerr\n"})
	contains(t, s.run(exitOK, "show", id).stdout, "exec sh -c 'echo out; echo err >&2; exit 4'", "│ exit 4\n  Stdout:\n  │ out\n  Stderr:\n  │ err\n")
}

func TestSSHExits255ForWhatIsNotTheCommands(t *testing.T) {
	s, host := sshSite(t)
	for want, args := range map[string][]string{
		"no reboots":                 {"web-1", "--", "no-reboot"},
		"web-1 -- sh -c 'ls | wc'":   {"web-1", "--", "ls | wc"},
		`did you mean "web-1"`:       {"web1", "--", "true"},
		"not valid UTF-8":            {"web-1", "--", "echo", "\xff"},
		"see countersign ssh --help": {"web-1"},
		"no interactive shell":       {"web-1", "--"},
		"unknown flag -t":            {"-t", "web-1", "--", "true"},
	} {
		got := s.run(exitNotCommand, append([]string{"ssh"}, args...)...)
		contains(t, got.stderr, want)
		equal(t, got.stdout, "")
	}
	equal(t, host.Commands(), 0)
	contains(t, s.run(exitNotCommand, "ssh", "web-1", "--", "sh", "-c", "kill -KILL $PPID").stderr, ": unknown", "may have run")
	s.stop()
	contains(t, s.run(exitNotCommand, "ssh", "web-1", "--", "true").stderr, "hint: ")
}

func TestSSHWaitsForPeopleUntilInterrupted(t *testing.T) {
	s, host := sshSite(t)
	held := func(stdin string) (*process, string) {
		p := s.reading(stdin).start("ssh", "web-1", "--", "tee", "-a", host.Path("file"))
		contains(t, p.await(p.stderr, "pending; waiting").stderr.String(), "it writes")
		return p, find(t, idPattern, p.stderr.String())
	}
	p, id := held("first\n")
	contains(t, p.signal(syscall.SIGINT).exits(exitNotCommand).stderr, id+": withdrawn")
	s.run(exitNotRun, "wait", id)

	p, id = held("second\n")
	s.run(exitOK, "approve", id)
	equal(t, p.exits(exitOK).stdout, "second\n")
	equal(t, host.Read("file"), "second\n")
}

func TestAWaitSaysWhyAnApprovedCommandIsNotSent(t *testing.T) {
	s, _ := sshSite(t)
	held := s.reading("").start("ssh", "web-1", "--", "tee")
	id := find(t, idPattern, held.await(held.stderr, "pending; waiting").stderr.String())
	s.write("web.key", "no key")
	approving := s.start("approve", id)
	approving.await(approving.stdout, "cannot be sent yet")
	p := s.start("wait", id)
	contains(t, p.await(p.stderr, "; waiting until ").stderr.String(), "approved, but not sent yet", "not an Ed25519")
}

func TestSSHSaysWhenItWaitsForStdin(t *testing.T) {
	s, host := sshSite(t)
	idle := func(flags ...string) (*process, *os.File) {
		read, write, err := os.Pipe()
		must(t, err)
		t.Cleanup(func() { write.Close() })
		defer read.Close()
		p := s.prepare(binary, append(append([]string{"ssh"}, flags...), "web-1", "--", "cat")...)
		p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = read, p.stdout, p.stderr
		must(t, p.cmd.Start())
		p.reap(func() {})
		return p, write
	}
	p, _ := idle("--stdin-wait", "1ms")
	contains(t, p.exits(exitNotCommand).stderr, "not run: stdin stayed open and silent", "give -n")
	equal(t, host.Commands(), 0)

	p, write := idle("--stdin-wait", "0")
	p.await(p.stderr, "waiting for stdin to end")
	_, err := strings.NewReader("late").WriteTo(write)
	must(t, err)
	must(t, write.Close())
	equal(t, p.exits(exitOK).stdout, "late")
}
