// Package replay decides recorded actions again, under a candidate policy.
//   - It decides with the gate's own code, and sends nothing.
//   - An action whose missing payload could matter is counted apart, never guessed.
//   - Its memory does not grow with the number of actions.
package replay

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"runtime"
	"sync"

	"github.com/go-json-experiment/json"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors"
	"github.com/countersign-dev/countersign/policy"
	"github.com/countersign-dev/countersign/sidecar/audit"
	"github.com/countersign-dev/countersign/sidecar/gate"
)

// A Candidate is a policy, and the config under which it would decide.
type Candidate struct {
	Policy *policy.Policy
	Gate   gate.Rehearsal
	Limits executors.Limits
}

// ErrNeedsPayload means that the decision could depend on a payload that is not at hand.
var ErrNeedsPayload = errors.New("the decision could depend on the payload, which the records do not hold")

// A Case is a recorded action, ready to be decided again.
type Case struct {
	Action  envelope.Action
	Request *executors.Request
	// Was is what policy decided then.
	Was Outcome
	// Whole is false if the request lacks its payload.
	Whole bool
}

// Restore rebuilds a recorded action.
func (c Candidate) Restore(recorded *audit.Action) (*Case, error) {
	k := new(Case)
	err := json.Unmarshal(recorded.Decision.Action, &k.Action)
	if err != nil {
		return nil, fmt.Errorf("its document cannot be read: %w", err)
	}
	if k.Was, err = recordedOutcome(recorded.Decision.Claim, k.Action.Approval); err != nil {
		return nil, err
	}
	if k.Request, k.Whole, err = executors.Recorded(&k.Action, recorded.Payload, c.Limits); err != nil && !k.Whole {
		return nil, ErrNeedsPayload
	}
	return k, err
}

// Explain decides a case, and says how. It fails only with [ErrNeedsPayload].
func (c Candidate) Explain(ctx context.Context, k *Case) (policy.Decision, *policy.Trace, error) {
	traced, trace := c.Policy.Traced()
	decision := c.Gate.Decide(ctx, traced, k.Action.Actor, k.Action.TaskID, k.Request)
	if k.Whole {
		return decision, trace, nil
	}
	// A payload can also raise a doubt, which changes any decision but a denial.
	undoubted := k.Was.Verdict == policy.Allow || k.Action.Approval != nil && len(k.Action.Approval.Warnings) == 0
	if trace.ReadPayload() || len(k.Request.Doubts()) > 0 || !undoubted && decision.Verdict != policy.Deny {
		return policy.Decision{}, nil, ErrNeedsPayload
	}
	return decision, trace, nil
}

func (c Candidate) decide(ctx context.Context, k *Case) (policy.Decision, error) {
	if k.Whole {
		return c.Gate.Decide(ctx, c.Policy, k.Action.Actor, k.Action.TaskID, k.Request), nil
	}
	decision, _, err := c.Explain(ctx, k)
	return decision, err
}

// A batch spares the workers a wake-up for each action.
const (
	mostInBatch      = 256
	mostBytesInBatch = 1 << 20
)

// Run replays the actions on all cores.
func (c Candidate) Run(ctx context.Context, actions iter.Seq2[*audit.Action, error]) (*Report, error) {
	t := newTally(c)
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
