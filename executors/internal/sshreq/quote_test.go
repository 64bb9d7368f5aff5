package sshreq

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/internal/testtools"
	"github.com/countersign-dev/countersign/internal/testtools/sshtest"
)

// programs are names that a shell could take for something else.
var programs = []string{
	"plain", "-x", "--", "a=b", "PATH=x", "if", "time", "{", "!", "[[", "~", "%1", "=plain", "a b", "a\nb", "*", "#", "é", "it's",
	"internal-sftp", "printf", "kill", "echo", "[",
}

func TestShellsGiveExactlyTheArguments(t *testing.T) {
	bin := t.TempDir()
	for _, name := range programs {
		if err := os.WriteFile(filepath.Join(bin, name), []byte("#!/bin/sh\nprintf '%s\\0' \"${0##*/}\" \"$@\"\n"), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	for _, shell := range []string{"dash", "bash", "zsh", "fish", "tcsh"} {
		t.Run(shell, func(t *testing.T) {
			path, home := testtools.Program(t, shell), t.TempDir()
			random := rand.New(rand.NewPCG(1, 2))
			for i := range 4 * len(programs) {
				argv := append([]string{programs[i%len(programs)]}, sshtest.Words(random)...)
				command := exec.Command(path, "-c", commandFor(argv))
				command.Dir = home
				command.Env = []string{"HOME=" + home, "PATH=" + bin + ":/usr/bin:/bin", "LC_ALL=" + []string{"C", "C.UTF-8"}[i/len(programs)%2]}
				got, err := command.Output()
				want := strings.Join(argv, "\x00") + "\x00"
				if shell == "tcsh" && strings.ContainsAny(want, "\n😀") {
					if err == nil || len(got) > 0 {
						t.Errorf("%q ran, and printed %q", argv, got)
					}
				} else if err != nil || string(got) != want {
					t.Errorf("%q (%v):\n got %q\nwant %q", commandFor(argv), err, got, want)
				}
			}
		})
	}
}

func TestALineBreakStartsNoCommandInCsh(t *testing.T) {
	command := exec.Command(testtools.Program(t, "tcsh"), "-fc", commandFor([]string{"true", "a\necho second\n"}))
	if out, err := command.CombinedOutput(); err == nil || len(out) > 0 {
		t.Errorf("it printed %q, and ended with %v", out, err)
	}
}

func TestNoBackslashFollowsAWideCharacter(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 2000 {
		command := join(sshtest.Words(random))
		for i := 1; i < len(command); i++ {
			if command[i] == '\\' && command[i-1] > 127 {
				t.Fatalf("a double-byte locale could misread %q", command)
			}
		}
	}
}
