package mcpconn

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/countersign-dev/countersign/executors/internal/scrub"
)

const (
	// grace is how long a server has to leave after its input closes, and again after SIGTERM.
	grace = time.Second

	longestLogLine    = 1 << 10
	logLinesPerMinute = 200
)

// A Command says how to start a server.
type Command struct {
	Argv []string
	// Env is the whole environment.
	Env []string
	Dir string
	// Scrubber knows the secrets in Env.
	Scrubber *scrub.Scrubber
	// Log gets the server's stderr.
	Log *slog.Logger
}

// A process is a server and whatever it started, as one process group.
type process struct {
	Command
	pid                   int
	stdin, stdout, stderr *os.File
	exited, logged        chan struct{}
	// These may be read once exited and logged are closed.
	status, lastLine string
}

func start(c Command) (*process, error) {
	p := &process{Command: c, exited: make(chan struct{}), logged: make(chan struct{})}
	// The pipes are our own, because those of os/exec have no deadlines.
	stdin, toStdin, inErr := os.Pipe()
	fromStdout, stdout, outErr := os.Pipe()
	fromStderr, stderr, errErr := os.Pipe()
	defer closeAll(stdin, stdout, stderr)
	p.stdin, p.stdout, p.stderr = toStdin, fromStdout, fromStderr
	err := errors.Join(inErr, outErr, errErr)
	if err == nil {
		cmd := exec.Command(c.Argv[0], c.Argv[1:]...) //nolint:gosec,noctx // the command is the operator's, and stop ends it
		// A nil Env would mean ours.
		cmd.Env, cmd.Dir, cmd.SysProcAttr = append([]string{}, c.Env...), c.Dir, childAttributes()
		cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, stderr
		started := make(chan error)
		go p.run(cmd, started)
		err = <-started
	}
	if err != nil {
		closeAll(p.stdin, p.stdout, p.stderr)
		return nil, fmt.Errorf("the server cannot be started: %w", err)
	}
	go p.log()
	return p, nil
}

func closeAll(files ...*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}

func (p *process) run(cmd *exec.Cmd, started chan<- error) {
	// Linux kills the child when the thread that started it ends, not the process.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); err != nil {
		started <- err
		return
	}
	p.pid = cmd.Process.Pid
	started <- nil
	if err := cmd.Wait(); err != nil {
		p.status = err.Error()
	}
	_ = syscall.Kill(-p.pid, syscall.SIGKILL)
	// A descendant that left the group may hold the pipes open.
	_ = p.stdout.SetReadDeadline(time.Now().Add(grace))
	_ = p.stderr.SetReadDeadline(time.Now().Add(grace))
	close(p.exited)
}

// hangUp ends both directions, so that nothing more is written or awaited.
func (p *process) hangUp() { closeAll(p.stdin, p.stdout) }

// stop returns once the server is gone, with the last line that it logged and how it ended.
func (p *process) stop() string {
	closeAll(p.stdin)
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		select {
		case <-p.exited:
		case <-time.After(grace):
			_ = syscall.Kill(-p.pid, signal)
		}
	}
	<-p.exited
	<-p.logged
	closeAll(p.stdout, p.stderr)
	if p.status == "" {
		return p.lastLine
	}
	return cmp.Or(p.lastLine, "nothing") + " (" + p.status + ")"
}

// log scrubs the stream before it is cut into lines, since a secret may have several.
func (p *process) log() {
	defer close(p.logged)
	lines := bufio.NewReader(p.Scrubber.Reader(p.stderr, scrub.Unframed))
	var since time.Time
	var count int
	for err := error(nil); err == nil; {
		var head lineHead
		err = copyLine(&head, lines)
		text := strings.ToValidUTF8(strings.TrimSpace(string(head)), "\uFFFD")
		if text == "" {
			continue
		}
		if p.lastLine = text; time.Since(since) > time.Minute {
			since, count = time.Now(), 0
		}
		if count++; count <= logLinesPerMinute {
			p.Log.Info("MCP server's stderr", "line", text)
		} else if count == logLinesPerMinute+1 {
			p.Log.Warn("the MCP server logs too much; dropping its stderr for up to a minute")
		}
	}
}

// A lineHead keeps the beginning of what is written to it.
type lineHead []byte

func (h *lineHead) Write(p []byte) (int, error) {
	*h = append(*h, p[:min(len(p), longestLogLine-len(*h))]...)
	return len(p), nil
}
