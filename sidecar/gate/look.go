package gate

import (
	"context"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"strings"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors"
	"github.com/countersign-dev/countersign/policy"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// These begin a read's reason, and its denial. [WasLook] finds them in the audit log.
const (
	forPin       = "pin "
	forReadBack  = "read-back of "
	notAutomatic = "policy must allow a pin's or a read-back's read automatically"
)

// A sight is what one read of a target showed.
type sight struct {
	// id is that of the read, which is an action itself.
	id      string
	request *executors.Request
	view    jsontext.Value
}

var (
	// errReadRefused will not pass by itself; errUnread may.
	errReadRefused = errors.New("the read cannot run")
	errUnread      = errors.New("the read gave no usable answer")
)

// look runs a read that policy named for an action. It takes the path of any
// other proposal of that agent, but never goes to people.
func (g *Gate) look(ctx context.Context, of *envelope.Action, target string, arguments jsontext.Value, purpose string) (sight, error) {
	if _, known := g.owners[of.Actor]; !known {
		return sight{}, fmt.Errorf("%w: the agent was removed from the config", errReadRefused)
	}
	request, err := g.boundary.Prepare(target, arguments)
	if err != nil {
		return sight{}, fmt.Errorf("%w: %s", errReadRefused, err.Error())
	}
	p := g.newProposal(of.Actor, &wire.Proposal{TaskID: of.TaskID, Target: target, Reason: purpose}, request, "")
	p.looks, p.intent = true, fingerprint("look", p.intent)
	h, _, err := g.admitPersistently(ctx, p)
	if problem, refused := errors.AsType[*wire.Problem](err); refused && problem.Code == wire.Paused {
		return sight{}, fmt.Errorf("%w: %s", errUnread, problem.Detail)
	}
	if err != nil {
		return sight{}, err
	}
	seen := sight{id: h.id(), request: request}
	switch h.State {
	case record.Denied:
		return seen, fmt.Errorf("%w: %s", errReadRefused, h.Cause.Reason)
	case record.Executed:
		observed := executors.Observe(h.action, h.result)
		if seen.view = observed.View; observed.Unusable != "" {
			return seen, fmt.Errorf("%w: %s", errUnread, observed.Unusable)
		}
		return seen, nil
	}
	return seen, fmt.Errorf("%w: it is %s (%s)", errUnread, h.State, h.Cause.Reason)
}

// onlyAutomatic turns the decision on a read into a denial unless it is an allow.
func (d *draft) onlyAutomatic() {
	if d.decision.Verdict != policy.Ask {
		return
	}
	var reasons []string
	for _, ask := range d.decision.Asks {
		reasons = append(reasons, ask.Reason)
	}
	d.deny(notAutomatic+", but asks people (%s); add an allow rule for it", strings.Join(reasons, "; "))
}

func (d *draft) deny(format string, args ...any) {
	d.decision.Verdict, d.decision.Reasons = policy.Deny, []string{sidecarCause(format, args...).Reason}
}
