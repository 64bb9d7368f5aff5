package main

import (
	"context"
	"fmt"
	"time"

	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

const (
	longPoll = 25 * time.Second
	// retryPause also paces the polls of a draining sidecar, which answers at once.
	retryPause = 250 * time.Millisecond
)

type waitCmd struct {
	idArg
	Timeout *time.Duration `placeholder:"DURATION" help:"Give up after this long; 0 only reads the state. By default it waits until the action is over, and its effect is read back."`
	agentFlags
}

func (*waitCmd) Help() string {
	return "It keeps waiting while the sidecar restarts. Ending the wait does not withdraw the action.\n\n" + outcomeHelp
}

func (c *waitCmd) Run(ctx context.Context, u *ui) error {
	var until time.Time
	if c.Timeout != nil {
		if *c.Timeout < 0 {
			return misuse("give 0 to return at once", "--timeout cannot be negative")
		}
		until = time.Now().Add(*c.Timeout)
	}
	a, err := c.connect()
	if err != nil {
		return err
	}
	w := &watch{agent: a, ui: u, id: c.ID, until: until}
	// The first read does not wait, so that the state is shown at once.
	w.poll(ctx, 0)
	return w.finish(ctx)
}

// follow waits for an action that was just proposed, and prints its outcome.
func (a *agent) follow(ctx context.Context, u *ui, action *wire.Action, until time.Time) error {
	w := &watch{agent: a, ui: u, id: action.ID, until: until, last: action}
	return w.finish(ctx)
}

// A watch follows one action across polls and outages.
type watch struct {
	agent *agent
	ui    *ui
	id    string
	// until is zero for a wait without end.
	until time.Time
	// last is the latest answer, and err why the latest poll had none.
	last *wire.Action
	err  error
	// told is the latest line of progress.
	told string
}

func (w *watch) finish(ctx context.Context) error {
	action, err := w.await(ctx)
	if err != nil {
		return err
	}
	return w.agent.printOutcome(w.ui, action)
}

// await returns the action as it stands when the wait ends.
func (w *watch) await(ctx context.Context) (*wire.Action, error) {
	for polled := false; w.worthPolling(ctx); polled = true {
		w.tell()
		if polled || w.err != nil {
			pause(ctx, w.left(retryPause))
		}
		if w.err != nil {
			w.poll(ctx, 0)
		} else {
			w.poll(ctx, w.left(longPoll))
		}
	}
	switch {
	case w.err == nil:
		return w.last, nil
	case w.last == nil:
		return nil, w.agent.explain(w.err)
	}
	// It may have been approved since it was last seen, so that state is not reported as current.
	f := fail(exitWaiting, codeNoAnswer, w.agent.waitHint(w.id), "stopped waiting for action %s, which was last seen %s and may still run: %v", w.id, w.last.State, cause(w.err))
	if callersFault(w.err) {
		f = fail(exitMayHaveRun, codeNoAnswer, "check the target before you propose it again", "action %s can no longer be read, and may have run: %v", w.id, w.err)
	}
	f.ID = w.id
	return nil, f
}

func (w *watch) worthPolling(ctx context.Context) bool {
	if w.err == nil && settled(w.last) {
		return false
	}
	if w.last == nil && tlsHint(w.err) != "" {
		return false
	}
	return ctx.Err() == nil && !callersFault(w.err) && w.left(longPoll) > 0
}

// left returns how much of d lies before the wait's end.
func (w *watch) left(d time.Duration) time.Duration {
	if w.until.IsZero() {
		return d
	}
	return max(min(d, time.Until(w.until)), 0)
}

func (w *watch) poll(ctx context.Context, wait time.Duration) {
	limited, cancel := context.WithTimeout(ctx, wait+answerTimeout)
	defer cancel()
	action, err := w.agent.Read(limited, w.id, wait)
	if w.err = err; err != nil {
		return
	}
	if w.last != nil {
		action.Repeat = w.last.Repeat
	}
	w.last = action
}

func (w *watch) tell() {
	var line string
	switch {
	case w.err != nil:
		line = "no answer from the sidecar at " + w.agent.address + "; trying again"
	case w.last.State == record.Approved && w.last.Cause.Reason != "":
		line = fmt.Sprintf("%s, but not sent yet (%s); waiting until %s", stateLine(w.last), w.last.Cause.Reason, w.last.Deadline)
	default:
		line = stateLine(w.last) + "; waiting"
	}
	if line != w.told {
		w.ui.note("%s", line)
		w.told = line
	}
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
