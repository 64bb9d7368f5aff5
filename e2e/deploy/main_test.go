package deploy

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/internal/testtools"
)

// binaryEnv hands the binary to the copy of this test that runs in a network namespace.
const binaryEnv = "COUNTERSIGN_TEST_BINARY"

var binary = os.Getenv(binaryEnv)

func TestMain(m *testing.M) {
	if binary == "" {
		dir, err := os.MkdirTemp("", "countersign-")
		exitOn(err)
		defer os.RemoveAll(dir)
		// Other users run it.
		exitOn(os.Chmod(dir, 0o755))
		exitOn(os.Setenv("CGO_ENABLED", "0"))
		binary, err = rig.Build(dir, "-trimpath", "-ldflags=-s -w")
		exitOn(err)
	}
	m.Run()
}

func exitOn(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// exampleTarget is the target in every config, and must never be called.
const exampleTarget = "https://api.example.com"

// shipped returns the path of a file in deploy/.
func shipped(name string) string { return filepath.Join("..", "..", "deploy", name) }

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	check(t, err)
	return string(text)
}

func write(t *testing.T, path, text string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, []byte(text), 0o644))
}

// edit replaces each text in a file with the one after it. Each must be there.
func edit(t *testing.T, path string, pairs ...string) {
	t.Helper()
	text := read(t, path)
	for i := 0; i < len(pairs); i += 2 {
		if !strings.Contains(text, pairs[i]) {
			t.Fatalf("%s does not have %q", path, pairs[i])
		}
	}
	write(t, path, strings.NewReplacer(pairs...).Replace(text))
}

// output returns the standard output of a command that must succeed.
func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var complaints strings.Builder
	cmd.Stderr = &complaints
	text, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, text, &complaints)
	}
	return string(text)
}

// refusal returns all that a command prints, which must fail.
func refusal(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	text, err := cmd.CombinedOutput()
	if err == nil {
		t.Fatalf("%s succeeded:\n%s", cmd, text)
	}
	return string(text)
}

// serve starts a server, and returns once it has printed ready.
func serve(t *testing.T, cmd *exec.Cmd, ready string) *rig.Process {
	t.Helper()
	process, err := rig.Start(cmd)
	check(t, err)
	t.Cleanup(func() {
		process.Kill()
		if t.Failed() {
			t.Logf("%s:\n%s", cmd, process.Output())
		}
	})
	_, err = process.AwaitLine(ready)
	check(t, err)
	return process
}

// withPrograms returns a PATH setting under which a script finds these programs.
func withPrograms(t *testing.T, names ...string) string {
	t.Helper()
	path := os.Getenv("PATH")
	for _, name := range names {
		path = filepath.Dir(testtools.Program(t, name)) + string(os.PathListSeparator) + path
	}
	return "PATH=" + path
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
