package policy

import (
	"cmp"
	jsonv1 "encoding/json"
	"encoding/json/jsontext"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
)

// A Trace holds the evaluations of a traced policy, in order.
type Trace struct{ Evaluations []*Evaluation }

// Traced returns a policy that decides as p does, more slowly, and notes how. It is for one goroutine.
func (p *Policy) Traced() (*Policy, *Trace) {
	traced := *p
	traced.trace = new(Trace)
	return &traced, traced.trace
}

func (t *Trace) begin(d *Draft) topdown.QueryTracer {
	if t == nil {
		return (*tracer)(nil)
	}
	e := &Evaluation{draft: d, bodies: map[uint64]*attempt{}, attempts: map[*ast.Rule]*attempt{}}
	t.Evaluations = append(t.Evaluations, e)
	return (*tracer)(e)
}

// An Evaluation is what the rules did with one input.
type Evaluation struct {
	draft    *Draft
	attempts map[*ast.Rule]*attempt
	// bodies finds an attempt by the evaluator's number for its rule's body.
	bodies    map[uint64]*attempt
	evaluated []*ast.Expr
}

// An attempt is all that one definition of a rule did.
type attempt struct {
	values []*ast.Term
	// failed is the expression that no binding got past.
	failed *ast.Expr
}

type tracer Evaluation

func (t *tracer) Enabled() bool             { return t != nil }
func (*tracer) Config() topdown.TraceConfig { return topdown.TraceConfig{} }

func (t *tracer) TraceEvent(event topdown.Event) {
	switch node := event.Node.(type) {
	case *ast.Rule:
		if t.attempts[node] == nil {
			t.attempts[node] = new(attempt)
		}
		a := t.attempts[node]
		t.bodies[event.QueryID] = a
		if event.Op == topdown.ExitOp && len(node.Head.Args) == 0 {
			if value := event.Plug(cmp.Or(node.Head.Value, node.Head.Key)); !slices.ContainsFunc(a.values, value.Equal) {
				a.values = append(a.values, value)
			}
		}
	case *ast.Expr:
		if event.Op == topdown.EvalOp {
			t.evaluated = append(t.evaluated, node)
		}
		// The furthest expression that was tried also covers one that ends in an error.
		if a := t.bodies[event.QueryID]; a != nil && (a.failed == nil || node.Index > a.failed.Index) {
			a.failed = node
		}
	}
}

// A RuleResult is what one definition of a rule came to.
type RuleResult struct {
	Name  string `json:"name"`
	Place string `json:"place"`
	// Helper is set for a rule that only other rules read.
	Helper bool `json:"helper,omitzero"`
	// Values are in Rego's notation. A rule that fired has at least one.
	Values []string `json:"values,omitempty"`
	// Failed is the first expression that did not hold, in a rule that did not fire.
	Failed *Expression `json:"failed,omitzero"`
}

// An Expression is a piece of a rule as it was written.
type Expression struct {
	Place string `json:"place"`
	Text  string `json:"text"`
}

func placeOf(at *ast.Location) string { return fmt.Sprintf("%s:%d", at.File, at.Row) }

// rules returns those that were evaluated, other than functions, by file and position.
func (e *Evaluation) rules() []*ast.Rule {
	rules := slices.DeleteFunc(slices.Collect(maps.Keys(e.attempts)), func(rule *ast.Rule) bool { return len(rule.Head.Args) > 0 })
	slices.SortFunc(rules, func(a, b *ast.Rule) int { return a.Location.Compare(b.Location) })
	return rules
}

// Rules returns what came of each rule that was evaluated.
func (e *Evaluation) Rules() []RuleResult {
	var results []RuleResult
	for _, rule := range e.rules() {
		a := e.attempts[rule]
		result := RuleResult{Name: nameOf(rule), Place: placeOf(rule.Location), Helper: !inContractPackage(rule) || !slices.Contains(contractRules, nameOf(rule))}
		for _, value := range a.values {
			result.Values = append(result.Values, value.String())
		}
		if len(a.values) == 0 && a.failed != nil {
			at := cmp.Or(a.failed.Location, rule.Location)
			result.Failed = &Expression{placeOf(at), strings.Join(strings.Fields(string(at.Text)), " ")}
		}
		results = append(results, result)
	}
	return results
}

// Input returns all of input, also what no rule reads.
func (e *Evaluation) Input() (jsontext.Value, error) {
	input, err := inputOf(e.draft, everything)
	if err != nil {
		return nil, err
	}
	document, err := ast.JSON(input.Value)
	if err != nil {
		return nil, err
	}
	// OPA holds numbers in the older package's type, which only that package writes as numbers.
	return jsonv1.Marshal(document)
}

// AskPlace returns the file and line of the first rule that asked for this reason, or "".
func (t *Trace) AskPlace(reason string) string {
	key, want := ast.StringTerm("reason"), ast.StringTerm(reason)
	for _, e := range t.Evaluations {
		for _, rule := range e.rules() {
			if inContractPackage(rule) && nameOf(rule) == ruleAsk &&
				slices.ContainsFunc(e.attempts[rule].values, func(ask *ast.Term) bool { return want.Equal(ask.Get(key)) }) {
				return placeOf(rule.Location)
			}
		}
	}
	return ""
}

// withoutPayload are the fields of input.arguments that a payload has no part in.
var withoutPayload = []string{"method", "path", "segments", "headers", "query", "argv", "command", "tool"}

// ReadPayload reports whether an expression was evaluated that could see
// anything of the payload. If none was, every payload gives the same result.
func (t *Trace) ReadPayload() bool {
	for _, e := range t.Evaluations {
		for _, expr := range e.evaluated {
			if slices.ContainsFunc(refsIn(&ast.Rule{Head: ast.NewHead("expression"), Body: ast.Body{expr}}), reachesPayload) {
				return true
			}
		}
	}
	return false
}

func reachesPayload(term *ast.Term) bool {
	ref := term.Value.(ast.Ref)
	if !ref.HasPrefix(ast.InputRootRef) {
		return false
	}
	name := func(step int) string {
		if step >= len(ref) {
			return ""
		}
		text, _ := ref[step].Value.(ast.String)
		return string(text)
	}
	return name(1) == "" || name(1) == "arguments" && !slices.Contains(withoutPayload, name(2))
}
