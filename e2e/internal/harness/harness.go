// Package harness runs the built binary against a target that records what it receives.
//   - Every answer of the API must be one that openapi.yaml describes.
//   - No credential may appear in an answer, the metrics, the log or the data folder.
//   - A count of calls must still hold once the sidecar has stopped.
//   - A data race in the sidecar, or an unclean exit, fails the test.
package harness

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/internal/testtools"
)

var binary string

// Main builds the binary and runs the tests. Call it from TestMain.
func Main(m *testing.M) int {
	dir, err := os.MkdirTemp("", "countersign-")
	if err == nil {
		defer os.RemoveAll(dir)
		binary, err = Build(dir)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return m.Run()
}

// Build is [rig.Build], with the race detector if the test has it.
func Build(dir string, flags ...string) (string, error) {
	return rig.Build(dir, append(flags, buildFlags...)...)
}

// Binary returns the path of what [Main] built.
func Binary() string { return binary }

// trackSources ties the cached result of "go test" to the binary's sources.
// The cache sees only what is imported, or opened while a test runs.
func trackSources(t *testing.T) {
	for _, dir := range []string{"cmd", "sidecar"} {
		err := filepath.WalkDir(filepath.Join(testtools.MustRoot(t), dir), func(_ string, _ fs.DirEntry, err error) error { return err })
		check(t, err)
	}
}

// Eventually waits until done reports true.
func Eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(rig.Patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %s for %s", rig.Patience, what)
		}
	}
}

// Contains fails the test unless text has each of the parts.
func Contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%.200q is missing from %.2000q", part, text)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
