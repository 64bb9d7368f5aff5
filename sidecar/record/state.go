package record

import (
	"fmt"
	"slices"

	"github.com/countersign-dev/countersign/internal/suggest"
)

// A State says where an action stands, and whether it ran.
type State string

// docs/lifecycle.md explains each state.
const (
	Pending       State = "pending"
	Approved      State = "approved"
	Running       State = "running"
	Executed      State = "executed"
	Unknown       State = "unknown"
	Failed        State = "failed"
	Denied        State = "denied"
	Expired       State = "expired"
	Unclaimed     State = "unclaimed"
	Withdrawn     State = "withdrawn"
	Undeliverable State = "undeliverable"
	Stale         State = "stale"

	// unborn is a record that has been built and not decided.
	unborn State = ""
)

// States returns every state.
func States() []State {
	return []State{Pending, Approved, Running, Executed, Unknown, Failed, Denied, Expired, Unclaimed, Withdrawn, Undeliverable, Stale}
}

// ParseState returns the state with this name.
func ParseState(name string) (State, error) {
	var names []string
	for _, state := range States() {
		if name == string(state) {
			return state, nil
		}
		names = append(names, string(state))
	}
	return "", fmt.Errorf("unknown state %.64q; %s", name, suggest.Hint(name, names))
}

// successors is the whole state machine.
var successors = map[State][]State{
	unborn:   {Pending, Running, Failed, Denied},
	Pending:  {Pending, Approved, Denied, Expired, Withdrawn, Undeliverable, Stale},
	Approved: {Running, Unknown, Failed, Unclaimed, Withdrawn, Stale},
	Running:  {Executed, Unknown, Failed},
	// The attempt's owner may learn the outcome after others gave up on it.
	Unknown: {Executed, Failed},
}

func (s State) leadsTo(next State) bool { return slices.Contains(successors[s], next) }

// Waiting reports whether the action has not started and still can.
func (s State) Waiting() bool { return s == Pending || s == Approved }

// Over reports whether nothing more will be done for the action.
func (s State) Over() bool { return !s.Waiting() && s != Running }

// Consumed reports whether the action reached the target, or may have.
func (s State) Consumed() bool { return s == Running || s == Executed || s == Unknown }

// Run says when an approved action runs.
type Run string

const (
	// OnApproval runs it as soon as it is approved.
	OnApproval Run = "on_approval"
	// OnRequest runs it only while the agent waits for it or presents it again.
	OnRequest Run = "on_request"
)
