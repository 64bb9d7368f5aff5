package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// An exitCode is part of the interface: docs/cli.md lists them. Returned as an
// error, it ends a command that has already said all there is to say.
type exitCode int

const (
	exitOK exitCode = iota
	exitError
	exitRefused
	exitTargetError
	exitWaiting
	exitDenied
	exitNotRun
	exitMayHaveRun
	exitPartial
	exitContradicted

	exitInterrupted exitCode = 130
)

func (c exitCode) Error() string { return fmt.Sprintf("exit status %d", int(c)) }

// The codes of problems that arise here, and not in the sidecar.
const (
	codeError       wire.Code = "error"
	codeUsage       wire.Code = "usage"
	codeUnreachable wire.Code = "unreachable"
	codeNoAnswer    wire.Code = "no_answer"
	codeCancelled   wire.Code = "cancelled"
)

// A failure is an error with its next step. As JSON it is a [wire.Problem],
// which has a title and a status only if the sidecar sent it.
type failure struct {
	Title  string       `json:"title,omitempty"`
	Status int          `json:"status,omitzero"`
	Code   wire.Code    `json:"code"`
	Detail string       `json:"detail"`
	Next   string       `json:"next,omitempty"`
	ID     string       `json:"id,omitempty"`
	State  record.State `json:"state,omitempty"`
	Fields []string     `json:"fields,omitempty"`

	exit exitCode
}

func (f *failure) Error() string { return f.Detail }

func fail(exit exitCode, code wire.Code, hint, format string, args ...any) *failure {
	return &failure{Code: code, Detail: fmt.Sprintf(format, args...), Next: hint, exit: exit}
}

func misuse(hint, format string, args ...any) *failure {
	return fail(exitRefused, codeUsage, hint, format, args...)
}

func (f *failure) about(a *wire.Action) *failure {
	f.ID, f.State = a.ID, a.State
	return f
}

func refusal(p *wire.Problem) *failure {
	f := &failure{p.Title, p.Status, p.Code, p.Detail, p.Next, p.ID, p.State, p.Fields, exitError}
	switch {
	case isBusy(p) && p.State.Consumed():
		f.exit = exitWaiting // only its result was put off
	case p.Status < http.StatusInternalServerError:
		f.exit = exitRefused
	}
	return f
}

// isBusy reports whether the sidecar could not take a request for now. Under
// [wire.Unavailable] it may instead have lost the answer to a write.
func isBusy(p *wire.Problem) bool {
	return p.Status == http.StatusTooManyRequests || p.Status == http.StatusServiceUnavailable && p.Code != wire.Unavailable && p.Code != ""
}

// callersFault reports whether the sidecar would refuse the same request again.
func callersFault(err error) bool {
	p, ok := errors.AsType[*wire.Problem](err)
	return ok && p.Status < http.StatusInternalServerError && !isBusy(p)
}

// turnedDown reports whether the sidecar said that a request started nothing.
func turnedDown(err error) bool {
	p, ok := errors.AsType[*wire.Problem](err)
	return ok && !p.EndedAWait() && (p.Status < http.StatusInternalServerError || isBusy(p))
}

// report prints a command's error, and returns the code to exit with.
func (u *ui) report(err error) exitCode {
	if err == nil {
		return exitOK
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return code
	}
	f, known := errors.AsType[*failure](err)
	switch {
	case known:
	case errors.Is(err, context.Canceled):
		f = fail(exitInterrupted, codeCancelled, "", "interrupted")
	default:
		f = fail(exitError, codeError, "", "%v", err)
	}
	if u.json && u.printJSON(f) == nil {
		return f.exit
	}
	// Faults in a config or a policy come one to a line. The indent keeps any from passing for a hint.
	fmt.Fprintf(os.Stderr, "error: %s\n", strings.ReplaceAll(approvers.Visible(f.Detail), "\n", "\n       "))
	if f.Next != "" {
		u.note("hint: %s", f.Next)
	}
	return f.exit
}
