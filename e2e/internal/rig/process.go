package rig

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Patience bounds every wait. Only a failure comes near it.
const Patience = time.Minute

// A Process is a running program and all that it has printed.
type Process struct {
	cmd    *exec.Cmd
	output output
	exited chan struct{}
	exit   error
}

// Start runs cmd. The caller must end it with [Process.Stop] or [Process.Kill].
func Start(cmd *exec.Cmd) (*Process, error) {
	p := &Process{cmd: cmd, exited: make(chan struct{})}
	p.output.grown = make(chan struct{})
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = &p.output, &p.output, dieWithParent()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		p.exit = cmd.Wait()
		close(p.exited)
	}()
	return p, nil
}

// Output returns standard output and standard error so far.
func (p *Process) Output() string {
	text, _ := p.output.read()
	return text
}

// AwaitLine returns the first whole line of output that contains part.
func (p *Process) AwaitLine(part string) (string, error) {
	timeout := time.After(Patience)
	for over := false; ; {
		text, grown := p.output.read()
		for line := range strings.Lines(text) {
			if line, whole := strings.CutSuffix(line, "\n"); whole && strings.Contains(line, part) {
				return line, nil
			}
		}
		if over {
			return "", fmt.Errorf("%s never printed %s:\n%s", p.cmd.Path, part, text)
		}
		select {
		case <-grown:
		case <-p.exited:
			over = true
		case <-timeout:
			over = true
		}
	}
}

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) }

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Wait returns nil if the process exits with status 0. It kills one that outlasts [Patience].
func (p *Process) Wait() error {
	select {
	case <-p.exited:
		return p.exit
	case <-time.After(Patience):
		p.Kill()
		return fmt.Errorf("%s was still running after %s", p.cmd.Path, Patience)
	}
}

// Stop sends SIGTERM and waits.
func (p *Process) Stop() error {
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Kill sends SIGKILL and waits.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

type output struct {
	mu   sync.Mutex
	text strings.Builder
	// grown closes at the next write.
	grown chan struct{}
}

func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	close(o.grown)
	o.grown = make(chan struct{})
	return o.text.Write(data)
}

func (o *output) read() (text string, grown <-chan struct{}) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String(), o.grown
}
