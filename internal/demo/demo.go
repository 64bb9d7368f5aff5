// Package demo shows the promise on the real code path.
//   - Every line reports what was observed, after checking it.
//   - What the target received comes from the target's own log.
//   - Anything that differs from the promise ends the demo with [ErrBroken].
package demo

import (
	"bytes"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/internal/demo/payments"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// ErrBroken means that the sidecar did not do what it promises.
var ErrBroken = errors.New("the demo did not go as promised")

// Ask puts a question to whoever is watching, until ctx ends.
type Ask func(ctx context.Context, question string) (yes bool, err error)

// A Report is how a demo ended.
type Report struct {
	Approved bool `json:"approved"`
	// Received is the payments API's log.
	Received []payments.Request `json:"received"`
}

// A tour is one run of the demo.
type tour struct {
	*stage
	out   io.Writer
	ask   Ask
	steps int
	// inBrowser is set if the decision was made in the console.
	inBrowser bool
	// promised is what the API should have received so far.
	promised []payments.Request

	heardMu sync.Mutex
	// heard holds every answer that the agent was given.
	heard [][]byte
}

// Run plays the demo on out. If ask is nil, it approves by itself.
func Run(ctx context.Context, out io.Writer, ask Ask) (report Report, err error) {
	err = onStage(func(s *stage) (err error) {
		t := &tour{stage: s, out: out, ask: ask}
		report.Approved, err = t.play(ctx)
		report.Received = s.received()
		if err == nil {
			t.linger(ctx)
		}
		return err
	})
	return report, err
}

func (t *tour) play(ctx context.Context) (approved bool, err error) {
	fmt.Fprintf(t.out, "An agent, %s, works with a payments API. Countersign stands between them\nand holds the API's key. All three are running on this machine now.\n", agentName)
	if err := t.read(ctx); err != nil {
		return false, err
	}
	held, err := t.hold(ctx)
	if err != nil {
		return false, err
	}
	if approved, err = t.decide(ctx, held); err != nil {
		return false, err
	}
	steps, moral := []func(context.Context, string) error{t.insist}, "The refund was denied, and nothing of it was sent."
	if approved {
		steps, moral = []func(context.Context, string) error{t.alter, t.race, t.replay, t.bypass}, "What ran is exactly what was approved, and it ran once."
	}
	for _, step := range steps {
		if err := step(ctx, held.ID); err != nil {
			return approved, err
		}
	}
	return approved, t.conclude(moral)
}

func (t *tour) conclude(moral string) error {
	fmt.Fprint(t.out, "\nThe payments API's own log:\n")
	for _, request := range t.received() {
		fmt.Fprintf(t.out, "   %s\n", request)
	}
	if err := t.checkLog(); err != nil {
		return err
	}
	if slices.ContainsFunc(t.heard, func(answer []byte) bool { return bytes.Contains(answer, []byte(t.apiKey)) }) {
		return fmt.Errorf("%w: the API's key was in an answer to the agent", ErrBroken)
	}
	fmt.Fprintf(t.out, "\n%s\nThe agent never held the key: it was in none of the %d answers that it got.\n", moral, len(t.heard))
	return nil
}

func (t *tour) step(title string) {
	t.steps++
	fmt.Fprintf(t.out, "\n%d. %s\n", t.steps, title)
}

func (t *tour) say(format string, args ...any) {
	fmt.Fprintf(t.out, "   %s\n", approvers.VisibleLine(fmt.Sprintf(format, args...)))
}

// quote sets off text that is already safe on a terminal.
func (t *tour) quote(text string) {
	fmt.Fprintln(t.out)
	for line := range strings.Lines(text) {
		fmt.Fprintln(t.out, strings.TrimRight("      "+line, " \n"))
	}
	fmt.Fprintln(t.out)
}

// checkLog compares the API's log with the promise, after adding to that.
func (t *tour) checkLog(more ...payments.Request) error {
	t.promised = append(t.promised, more...)
	if received := t.received(); !slices.Equal(received, t.promised) {
		return fmt.Errorf("%w: the API received %v, and should have received %v", ErrBroken, received, t.promised)
	}
	return nil
}

// An answer is what the sidecar told the agent: an action or a refusal.
type answer struct {
	Action  *wire.Action
	Refusal *wire.Problem
}

func (a answer) String() string {
	if a.Refusal != nil {
		return fmt.Sprintf("the refusal %s (%s)", a.Refusal.Code, a.Refusal.Detail)
	}
	return fmt.Sprintf("an action that is %s (%s)", a.Action.State, a.Action.Next)
}

// hear takes the results of one of the agent's calls.
func (t *tour) hear(action *wire.Action, err error) (answer, error) {
	refusal, refused := errors.AsType[*wire.Problem](err)
	if err != nil && !refused {
		return answer{}, err
	}
	a := answer{action, refusal}
	text, err := json.Marshal(a)
	t.keep(text)
	return a, err
}

func (t *tour) keep(heard []byte) {
	t.heardMu.Lock()
	defer t.heardMu.Unlock()
	t.heard = append(t.heard, heard)
}

func unexpected(want string, got answer) error {
	return fmt.Errorf("%w: expected %s, and got %s", ErrBroken, want, got)
}
