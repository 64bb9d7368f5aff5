// Package policy turns a draft action into a decision, by a folder of Rego.
//   - Deny beats ask, ask beats allow, and no match asks the default group.
//   - Whatever goes wrong in an evaluation denies.
//   - A rule that could never take effect fails at load.
//   - A decision depends only on the draft and on the files that the id covers.
//
// docs/policy.md is the manual.
package policy

import (
	"context"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/metrics"
	"github.com/open-policy-agent/opa/v1/storage"
	"github.com/open-policy-agent/opa/v1/topdown"

	"github.com/countersign-dev/countersign/envelope"
)

const (
	// DefaultGroup is asked when no rule matches, or an ask names no group.
	DefaultGroup = "default"

	evaluationTimeout = time.Second
	// Errors can quote what the agent sent, at any length.
	longestFailure = 500
)

// A Draft is an action before the decision. Policy sees it as input.
type Draft struct {
	TaskID        string
	Actor         string
	ActingSurface string
	Operation     string
	Target        envelope.Target
	// View becomes input.arguments. It is a JSON object that the executor has
	// checked for duplicate keys, invalid UTF-8 and depth.
	View jsontext.Value
	// Result becomes input.result. It is nil until a target has answered.
	Result jsontext.Value
}

// A Verdict says who decides: nobody, people, or the policy against it.
type Verdict string

// The verdicts, weakest first.
const (
	Allow Verdict = "allow"
	Ask   Verdict = "ask"
	Deny  Verdict = "deny"
)

// A Decision is what policy says about one draft.
type Decision struct {
	Verdict Verdict
	// Reasons are the sorted reasons of an Allow or a Deny.
	Reasons []string
	// Asks are what an Ask requires, sorted, with defaults filled in.
	Asks []envelope.Ask
	// Within is the shortest time that an ask gives people, or 0 if none says.
	Within     time.Duration
	Summary    string
	Repeatable bool
	// Pins and Budgets are in a stable order.
	Pins    []Pin
	Budgets []Budget
	// Err is why the policy could not be evaluated. Verdict is then Deny. It
	// wraps the context's error if the caller gave up.
	Err error
}

// A Policy is a compiled folder. It is immutable and safe for concurrent use.
type Policy struct {
	id       string
	compiler *ast.Compiler
	// verification is nil if there is no rule for it.
	decision, verification *question
	store                  storage.Store
	// Nothing writes to the store, so one read transaction serves every call.
	txn     storage.Transaction
	groups  []namedGroup
	timeout time.Duration
	sources []source
	// trace is nil except in a copy made by [Policy.Traced].
	trace *Trace
}

// ID returns "sha256:" and the content hash of the modules and data.
func (p *Policy) ID() string { return p.id }

// Decide evaluates the policy for at most a second.
func (p *Policy) Decide(ctx context.Context, d *Draft) Decision {
	found, err := p.evaluate(ctx, p.decision, d)
	if err != nil {
		reason := fmt.Sprintf("the policy could not be evaluated: %.*s", longestFailure, err)
		return Decision{Verdict: Deny, Reasons: []string{validText(reason)}, Err: err}
	}
	return found.decision()
}

// Verifies reports whether [Policy.Verification] can ever return one.
func (p *Policy) Verifies() bool { return p.verification != nil }

// Verification returns how to check an action's effect, or nil if policy does not say.
func (p *Policy) Verification(ctx context.Context, d *Draft) (*Verification, error) {
	if p.verification == nil {
		return nil, nil
	}
	found, err := p.evaluate(ctx, p.verification, d)
	if err != nil {
		return nil, errors.New(validText(fmt.Sprintf("the rule verify could not be evaluated: %.*s", longestFailure, err)))
	}
	return found.verification, nil
}

func (p *Policy) evaluate(ctx context.Context, q *question, d *Draft) (found *findings, err error) {
	onEvaluator(func() { found, err = p.answer(ctx, q, d) })
	return found, err
}

func (p *Policy) answer(ctx context.Context, q *question, d *Draft) (found *findings, err error) {
	// Some of OPA's builtins panic on operands that they do not expect.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the evaluator failed: %v", cause)
		}
	}()

	input, err := inputOf(d, q.reads)
	if err != nil {
		return nil, err
	}
	stop := &stopper{ctx: ctx}
	timer := time.AfterFunc(p.timeout, stop.Cancel)
	defer timer.Stop()

	var values topdown.QueryResult
	err = topdown.NewQuery(q.query).
		WithCompiler(p.compiler).
		WithStore(p.store).
		WithTransaction(p.txn).
		WithBuiltins(addedBuiltins).
		WithInput(input).
		WithMetrics(metrics.NoOp()).
		WithCancel(stop).
		WithQueryTracer(p.trace.begin(d)).
		// The index would skip rules unseen.
		WithIndexing(p.trace == nil).
		// Otherwise a builtin's error leaves its rule undefined, and a deny vanishes.
		WithStrictBuiltinErrors(true).
		Iter(ctx, func(result topdown.QueryResult) error {
			values = result
			return nil
		})
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case stop.Cancelled():
		return nil, fmt.Errorf("it took longer than %s", p.timeout)
	case err != nil:
		return nil, err
	case values == nil:
		return nil, errors.New("it gave no result")
	}
	return findingsOf(values)
}

// A stopper lets the evaluator poll for the end of its time, so that no
// goroutine has to wait for it.
type stopper struct {
	ctx     context.Context
	expired atomic.Bool
}

func (s *stopper) Cancel()         { s.expired.Store(true) }
func (s *stopper) Cancelled() bool { return s.expired.Load() || s.ctx.Err() != nil }
