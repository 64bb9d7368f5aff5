package main

import (
	"encoding/json/v2"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

const outcomeHelp = `Exit codes: 0 ran; 1 error; 2 usage or refused request; 3 ran, with an HTTP error status, a failed command or a tool error;
4 not over yet; 5 denied; 6 not run; 7 may have run; 8 ran, but the result is not whole;
9 ran, but its effect was not found.`

// A result is what a target answered.
type result struct {
	commandResult
	toolResult
	Status     int               `json:"status"`
	Headers    map[string]string `json:"headers"`
	Body       string            `json:"body"`
	BodyBase64 []byte            `json:"body_base64"`
	Truncated  bool              `json:"truncated"`
	Incomplete string            `json:"incomplete"`
}

// resultOf returns nil for an action that no target has answered.
func resultOf(a *wire.Action) *result {
	if a.State != record.Executed {
		return nil
	}
	r := new(result)
	if len(a.Result) == 0 {
		r.Incomplete = "it is not stored"
	} else if err := json.Unmarshal(a.Result, r); err != nil {
		r.Incomplete = "it cannot be read: " + err.Error()
	}
	return r
}

// headline returns a few words, such as "HTTP 200" or "exit 0", or "".
func (r *result) headline() string {
	if r.Status != 0 {
		return fmt.Sprintf("HTTP %d", r.Status)
	}
	if r.IsError {
		return "tool error"
	}
	return r.ending()
}

// visibleText leaves out a final line break, which would otherwise get a mark.
func visibleText(text string) string { return approvers.Visible(strings.TrimSuffix(text, "\n")) }

// shortfall says why the result is not whole, or is "".
func (r *result) shortfall() string {
	switch {
	case r.Truncated:
		return "the result was cut at the sidecar's limits.result"
	case r.Incomplete != "":
		return "the result is incomplete: " + r.Incomplete
	}
	return ""
}

func (r *result) printBody() error {
	return errors.Join(
		passOn(os.Stdout, r.Body+string(r.BodyBase64)+r.Stdout+string(r.StdoutBase64)+r.output()),
		passOn(os.Stderr, r.Stderr+string(r.StderrBase64)))
}

func passOn(to *os.File, data string) (err error) {
	if !isTerminal(to) {
		_, err = to.WriteString(data)
	} else if data != "" {
		_, err = fmt.Fprintln(to, visibleText(data))
	}
	return err
}

func exitOf(a *wire.Action, r *result) exitCode {
	switch {
	case r != nil && (r.Status >= http.StatusBadRequest || r.failed() || r.IsError):
		return exitTargetError
	case !settled(a):
		return exitWaiting
	case r != nil && lacksEffect(a):
		return exitContradicted
	case r != nil && r.shortfall() != "":
		return exitPartial
	case r != nil, tookEffect(a):
		return exitOK
	case lacksEffect(a):
		return exitNotRun
	case a.State == record.Unknown || a.MayHaveRun:
		return exitMayHaveRun
	case a.State == record.Denied:
		return exitDenied
	}
	return exitNotRun
}

func stateLine(a *wire.Action) string {
	line := fmt.Sprintf("action %s: %s", a.ID, stateAndEffect(a))
	if a.Repeat != "" {
		line += " (proposed before)"
	}
	return line
}

func (a *agent) waitHint(id string) string { return "keep waiting with: " + a.command("wait", id) }

// printOutcome tells an agent where its action stands, and returns the exit code for that.
func (a *agent) printOutcome(u *ui, action *wire.Action) error {
	r := resultOf(action)
	exit := exitOf(action, r)
	var err error
	switch {
	case u.json:
		err = u.printJSON(action)
	case r == nil:
		u.note("%s", stateLine(action))
		u.note("%s", action.Next)
		if exit == exitWaiting {
			u.note("hint: %s", a.waitHint(action.ID))
		}
	default:
		line := stateLine(action)
		if headline := r.headline(); headline != "" {
			line += ", " + headline
		}
		u.note("%s", line)
		if shortfall := r.shortfall(); shortfall != "" {
			u.note("warning: %s", shortfall)
		}
		noteEffect(u, action)
		err = r.printBody()
	}
	if err != nil {
		// The exit code must still say whether it ran.
		u.note("error: printing action %s: %v", action.ID, err)
		if exit == exitOK {
			return exitPartial
		}
	}
	return exit
}
