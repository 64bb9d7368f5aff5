package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/countersign-dev/countersign/approvers"
)

// ui is how commands talk to whoever runs them.
type ui struct {
	json bool
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// note writes one line of progress.
func (*ui) note(format string, args ...any) {
	fmt.Fprintln(os.Stderr, approvers.VisibleLine(fmt.Sprintf(format, args...)))
}

// print writes data as JSON, or else text, which must be safe on a terminal.
func (u *ui) print(data any, text string) error {
	if u.json {
		return u.printJSON(data)
	}
	_, err := io.WriteString(os.Stdout, text)
	return err
}

// prose returns where to write what a person has to read: not into JSON, and
// not into a pipe while they are being asked about it.
func (u *ui) prose() io.Writer {
	if u.json || isTerminal(os.Stdin) && !isTerminal(os.Stdout) {
		return os.Stderr
	}
	return os.Stdout
}

// errNoInput means that a question was answered with Ctrl-C or Ctrl-D.
var errNoInput = errors.New("no answer was given")

// confirm asks at the terminal until it gets a yes or a no.
func (u *ui) confirm(ctx context.Context, question string) (bool, error) {
	input := bufio.NewReader(os.Stdin)
	for {
		fmt.Fprintf(u.prose(), "%s [y/N] ", question)
		line, err := interruptible(ctx, func() (string, error) { return input.ReadString('\n') })
		if err != nil {
			fmt.Fprintln(u.prose())
			return false, errNoInput
		}
		switch strings.ToLower(strings.TrimSpace(line)) {
		case "y", "yes":
			return true, nil
		case "n", "no", "":
			return false, nil
		}
	}
}

// interruptible abandons a read when ctx ends, since a caught signal does not end it.
func interruptible[T any](ctx context.Context, read func() (T, error)) (T, error) {
	var value, none T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}
