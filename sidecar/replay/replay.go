// Package replay decides recorded actions again, under a candidate policy.
//   - It decides with the gate's own code, and sends nothing.
//   - An action whose missing payload could matter is counted apart, never guessed.
//   - Its memory does not grow with the number of actions.
package replay

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"iter"
	"runtime"
	"slices"
	"sync"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors"
	"github.com/countersign-dev/countersign/policy"
	"github.com/countersign-dev/countersign/sidecar/audit"
	"github.com/countersign-dev/countersign/sidecar/gate"
	"github.com/countersign-dev/countersign/sidecar/record"
)

// A Candidate is a policy, and the config under which it would decide.
type Candidate struct {
	Policy *policy.Policy
	Gate   gate.Rehearsal
	Limits executors.Limits
	// Targets is nil if there is no config.
	Targets *executors.Rehearser
}

// ErrNeedsPayload means that the decision could depend on a payload that is not at hand.
var ErrNeedsPayload = errors.New("the decision could depend on the payload, which the records do not hold")

// A Case is a recorded action, ready to be decided again.
type Case struct {
	Action  envelope.Action
	Request *executors.Request
	// Recorded is the decision then, and Was the same without what earlier actions added.
	Recorded, Was Outcome
	// Whole is false if the request lacks its payload.
	Whole bool

	// held is set if policy allowed it and people were asked, look for a pin's or a read-back's
	// read, and waiting if the records end before it does.
	held, look, waiting bool
}

func (k *Case) rehearsed(c Candidate) gate.Rehearsed {
	prepare := func(read policy.Read) (*executors.Request, error) {
		switch target := cmp.Or(read.Target, k.Action.Target.Name); {
		case target == k.Action.Target.Name:
			return executors.Beside(&k.Action, read.Arguments, c.Limits)
		case c.Targets == nil:
			return nil, gate.ErrNoTarget
		default:
			return c.Targets.Prepare(target, read.Arguments)
		}
	}
	return gate.Rehearsed{Rehearsal: c.Gate, Actor: k.Action.Actor, Task: k.Action.TaskID, Request: k.Request, Look: k.look, Prepare: prepare}
}

// GoesStale reports whether the action is waiting, and this decision's pins would end it.
func (k *Case) GoesStale(decision policy.Decision) bool {
	return k.waiting && gate.GoesStale(&k.Action, decision)
}

func ends(claim record.AuditEntry) bool {
	return claim.Kind == record.OutcomeClaim || claim.Kind == record.DecisionClaim && claim.Result != string(record.Approved)
}

// Restore rebuilds a recorded action.
func (c Candidate) Restore(recorded *audit.Action) (*Case, error) {
	k := new(Case)
	err := json.Unmarshal(recorded.Decision.Action, &k.Action)
	if err != nil {
		return nil, fmt.Errorf("its document cannot be read: %w", err)
	}
	if k.Recorded, err = recordedOutcome(recorded.Decision.Claim, k.Action.Approval); err != nil {
		return nil, err
	}
	k.Was, k.look = k.Recorded, gate.WasLook(&recorded.Decision)
	k.waiting = k.Recorded.Verdict == policy.Ask && !slices.ContainsFunc(recorded.Later, ends)
	if k.held = gate.HeldByHistory(k.Recorded.Asks); k.held {
		k.Was = Outcome{Verdict: policy.Allow}
	}
	if k.Request, k.Whole, err = executors.Recorded(&k.Action, recorded.Payload, c.Limits); err != nil && !k.Whole {
		return nil, ErrNeedsPayload
	}
	return k, err
}

// Explain decides a case, and says how. It fails only with [ErrNeedsPayload] or [gate.ErrNoTarget].
func (c Candidate) Explain(ctx context.Context, k *Case) (policy.Decision, *policy.Trace, error) {
	traced, trace := c.Policy.Traced()
	rehearsed := k.rehearsed(c)
	decision := rehearsed.Decide(ctx, traced)
	if !k.Whole {
		// A payload can also raise a doubt, which changes any decision but a denial.
		undoubted := k.Was.Verdict == policy.Allow || k.Action.Approval != nil && len(k.Action.Approval.Warnings) == 0
		if trace.ReadPayload() || len(k.Request.Doubts()) > 0 || !undoubted && decision.Verdict != policy.Deny {
			return policy.Decision{}, nil, ErrNeedsPayload
		}
	}
	decision, err := rehearsed.Pin(ctx, c.Policy, decision)
	return decision, trace, err
}

// ExplainReadBack returns how verify is evaluated before sending, or nil if it is not, and why its read would fail.
func (c Candidate) ExplainReadBack(ctx context.Context, k *Case) (_ *policy.Evaluation, fault error) {
	traced, trace := c.Policy.Traced()
	v, fault := k.rehearsed(c).ReadBack(ctx, traced)
	switch {
	case len(trace.Evaluations) == 0:
		return nil, fault
	case !k.Whole && trace.ReadPayload():
		return nil, ErrNeedsPayload
	case v != nil:
		fault = errors.Join(k.rehearsed(c).Refusal(ctx, c.Policy, v.Read))
	}
	return trace.Evaluations[0], fault
}

func (c Candidate) decide(ctx context.Context, k *Case) (policy.Decision, error) {
	if k.Whole {
		rehearsed := k.rehearsed(c)
		return rehearsed.Pin(ctx, c.Policy, rehearsed.Decide(ctx, c.Policy))
	}
	decision, _, err := c.Explain(ctx, k)
	return decision, err
}

// A batch spares the workers a wake-up for each action.
const (
	mostInBatch      = 256
	mostBytesInBatch = 1 << 20
)

// Run replays the actions on all cores. history must have seen an action's policy before the action is yielded.
func (c Candidate) Run(ctx context.Context, actions iter.Seq2[*audit.Action, error], history *History) (*Report, error) {
	t := newTally(c, history)
	batches := make(chan []*audit.Action, runtime.GOMAXPROCS(0))
	var workers sync.WaitGroup
	for range cap(batches) {
		workers.Go(func() {
			for batch := range batches {
				for _, recorded := range batch {
					t.replay(ctx, recorded)
				}
			}
		})
	}
	err := feed(ctx, actions, batches)
	close(batches)
	workers.Wait()
	if err != nil {
		return nil, err
	}
	return t.report(), nil
}

func feed(ctx context.Context, actions iter.Seq2[*audit.Action, error], batches chan<- []*audit.Action) error {
	var batch []*audit.Action
	var size int
	for action, err := range actions {
		if err := errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		batch, size = append(batch, action), size+len(action.Payload)+len(action.Decision.Action)
		if len(batch) == mostInBatch || size >= mostBytesInBatch {
			batches <- batch
			batch, size = nil, 0
		}
	}
	batches <- batch
	return nil
}
