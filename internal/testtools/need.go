package testtools

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// skippedList names the file from which "make test" prints the skipped tests.
const skippedList = "COUNTERSIGN_SKIPPED_TESTS"

// Program returns the path of a program in the table, or ends the test.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := find(MustRoot(t), name)
	if errors.Is(err, errUnlisted) {
		t.Fatal(err)
	}
	need(t, err)
	return path
}

// Find is [Program] outside a test.
func Find(name string) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	return find(root, name)
}

// Node returns a command that runs a script beside its npm packages, or ends
// the test. project is a folder relative to the checkout.
func Node(t testing.TB, project, script string) *exec.Cmd {
	t.Helper()
	root, node := MustRoot(t), Program(t, "node")
	need(t, checkPackages(root, project))
	cmd := exec.CommandContext(t.Context(), node, script)
	cmd.Dir = filepath.Join(root, project)
	return cmd
}

// MustRoot is [Root] for a test.
func MustRoot(t testing.TB) string {
	t.Helper()
	root, err := Root()
	if err != nil {
		t.Fatal(err)
	}
	return root
}

// Unavailable skips a test that needs what no package gives, such as root. It does so in CI too.
func Unavailable(t testing.TB, what string) {
	t.Helper()
	listSkipped(t, fmt.Errorf("needs %s", what))
	t.Skip("needs " + what)
}

func need(t testing.TB, missing error) {
	t.Helper()
	if missing == nil {
		return
	}
	if os.Getenv("CI") == "true" && !errors.Is(missing, errOptional) {
		t.Fatalf("%v, and CI skips no test", missing)
	}
	listSkipped(t, missing)
	t.Skipf(`%v; "make test" installs what it can`, missing)
}

func listSkipped(t testing.TB, missing error) {
	t.Helper()
	if path := os.Getenv(skippedList); path != "" {
		list, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
		if err != nil {
			t.Fatal(err)
		}
		_, err = fmt.Fprintf(list, "%s: %v\n", t.Name(), missing)
		if err := errors.Join(err, list.Close()); err != nil {
			t.Fatal(err)
		}
	}
}
