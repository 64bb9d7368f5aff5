package main

import (
	"context"
	"encoding/json/v2"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
)

// hangLimit only turns a hang into a failure.
const hangLimit = 2 * time.Minute

const testVersion = "v0.0.0-test"

var binary string

func TestMain(m *testing.M) {
	// No fuzz target runs the binary, and building it would use up a short run.
	if slices.Contains(os.Args, "-test.fuzzworker") {
		os.Exit(m.Run())
	}
	dir, err := os.MkdirTemp("", "countersign-cli-")
	if err != nil {
		panic(err)
	}
	binary = filepath.Join(dir, programName)
	code := 1
	// As the binary ships, so that it shares the compiled packages of "make build".
	compile := exec.Command("go", "build", "-trimpath", "-ldflags", "-X main.version="+testVersion, "-o", binary, ".")
	compile.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := compile.CombinedOutput(); err != nil {
		fmt.Fprintf(os.Stderr, "building the binary: %v\n%s", err, out)
	} else {
		code = m.Run()
	}
	os.RemoveAll(dir)
	os.Exit(code)
}

// A stream collects a process's output, and can be waited on.
type stream struct {
	mu      sync.Mutex
	text    strings.Builder
	changed chan struct{}
}

func newStream() *stream { return &stream{changed: make(chan struct{}, 1)} }

func (s *stream) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.text.Write(data)
	select {
	case s.changed <- struct{}{}:
	default:
	}
	return len(data), nil
}

func (s *stream) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

// A shell is a folder and an environment in which to run the binary.
type shell struct {
	t     *testing.T
	dir   string
	env   []string
	stdin string
}

func newShell(t *testing.T) shell {
	t.Parallel()
	return shell{t: t, dir: t.TempDir(), env: []string{"PATH=" + filepath.Dir(binary), "TMPDIR=" + t.TempDir()}}
}

func (s shell) with(env ...string) shell {
	s.env = slices.Concat(s.env, env)
	return s
}

func (s shell) reading(stdin string) shell {
	s.stdin = stdin
	return s
}

func (s shell) read(name string) string {
	s.t.Helper()
	data, err := os.ReadFile(filepath.Join(s.dir, name))
	must(s.t, err)
	return string(data)
}

func (s shell) write(name, text string) {
	s.t.Helper()
	must(s.t, os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o600))
}

// A process is a command that was started. At a terminal, stdout has all of its output.
type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr *stream
	keyboard       io.Writer
	done           chan struct{}
}

func (s shell) prepare(path string, args ...string) *process {
	ctx, cancel := context.WithTimeout(s.t.Context(), hangLimit)
	s.t.Cleanup(cancel)
	p := &process{t: s.t, cmd: exec.CommandContext(ctx, path, args...), stdout: newStream(), stderr: newStream(), done: make(chan struct{})}
	p.cmd.Args[0], p.cmd.Dir, p.cmd.Env = filepath.Base(path), s.dir, s.env
	return p
}

func (s shell) launch(p *process) *process {
	s.t.Helper()
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = strings.NewReader(s.stdin), p.stdout, p.stderr
	must(s.t, p.cmd.Start())
	p.reap(func() {})
	return p
}

func (p *process) reap(drain func()) {
	go func() {
		defer close(p.done)
		drain()
		_ = p.cmd.Wait() // exits checks the code
	}()
	p.t.Cleanup(func() { <-p.done })
}

func (s shell) start(args ...string) *process { return s.launch(s.prepare(binary, args...)) }

// typed starts a command line that the binary printed.
func (s shell) typed(line string) *process { return s.launch(s.prepare("/bin/sh", "-c", "exec "+line)) }

func (s shell) atTerminal(args ...string) *process {
	s.t.Helper()
	p := s.prepare(binary, args...)
	terminal, err := pty.Start(p.cmd)
	must(s.t, err)
	p.keyboard = terminal
	s.t.Cleanup(func() { terminal.Close() })
	// The copy ends with an error once the process has closed its side.
	p.reap(func() { _, _ = io.Copy(p.stdout, terminal) })
	return p
}

func (s shell) run(want exitCode, args ...string) output {
	s.t.Helper()
	return s.start(args...).exits(want)
}

func (p *process) await(on *stream, text string) *process {
	p.t.Helper()
	for !strings.Contains(on.String(), text) {
		select {
		case <-on.changed:
		case <-p.done:
			if !strings.Contains(on.String(), text) {
				p.t.Fatalf("%q ended without printing %q:\n%s%s", p.cmd.Args, text, p.stdout, p.stderr)
			}
		}
	}
	return p
}

func (p *process) answer(keys string) *process {
	p.t.Helper()
	p.await(p.stdout, "[y/N]")
	_, err := io.WriteString(p.keyboard, keys)
	must(p.t, err)
	return p
}

func (p *process) signal(signal syscall.Signal) *process {
	p.t.Helper()
	must(p.t, p.cmd.Process.Signal(signal))
	return p
}

type output struct{ stdout, stderr string }

// killed is the code of a process that a signal ended.
const killed exitCode = -1

func (p *process) exits(want exitCode) output {
	p.t.Helper()
	<-p.done
	if got := p.cmd.ProcessState.ExitCode(); got != int(want) {
		p.t.Fatalf("%q exited with %d, want %d:\n%s%s", p.cmd.Args, got, int(want), p.stdout, p.stderr)
	}
	return output{p.stdout.String(), p.stderr.String()}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func lacks(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("want no %q in:\n%q", part, text)
		}
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return value
}

func find(t *testing.T, pattern, text string) string {
	t.Helper()
	found := regexp.MustCompile(pattern).FindString(text)
	if found == "" {
		t.Fatalf("want %s in:\n%s", pattern, text)
	}
	return found
}
