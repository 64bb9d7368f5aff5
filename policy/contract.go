package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"

	"github.com/countersign-dev/countersign/envelope"
)

const (
	packageName = "countersign"

	ruleAllow      = "allow"
	ruleAsk        = "ask"
	ruleDeny       = "deny"
	ruleSummary    = "summary"
	ruleRepeatable = "repeatable"

	noMatchReason = "no policy rule covers this action"
	largestQuorum = 1000
)

var (
	packagePath  = ast.DefaultRootRef.Append(ast.StringTerm(packageName))
	verdictRules = []string{ruleAllow, ruleAsk, ruleDeny}
	setRules     = []string{ruleAllow, ruleAsk, ruleDeny, rulePin, ruleBudget}
	// decisionRules are evaluated before an action runs.
	decisionRules = []string{ruleAllow, ruleAsk, ruleDeny, ruleSummary, ruleRepeatable, rulePin, ruleBudget}
	contractRules = append(slices.Clip(decisionRules), ruleVerify)
)

// findings collects the values of the contract's rules. The same code reads
// literals at load and results at run time, so the two cannot disagree.
type findings struct {
	allows, denies []string
	asks           []envelope.Ask
	within         time.Duration
	summary        string
	repeatable     bool
	pins           []Pin
	budgets        []Budget
	verification   *Verification
}

// findingsOf reads the result of the query, which binds each defined rule's
// name to a collection of its values.
func findingsOf(result topdown.QueryResult) (*findings, error) {
	var f findings
	for _, rule := range contractRules {
		bound := result[ast.Var(rule)]
		if bound == nil {
			continue
		}
		values, ok := bound.Value.(ast.Set)
		if !ok {
			return nil, fmt.Errorf("%s is not a set", rule)
		}
		for _, value := range values.Slice() {
			if err := f.add(rule, value); err != nil {
				if at := value.Location; at != nil && at.File != "" {
					err = fmt.Errorf("%s:%d: %w", at.File, at.Row, err)
				}
				return nil, err
			}
		}
	}
	return &f, nil
}

func (f *findings) decision() Decision {
	d := Decision{Summary: f.summary, Repeatable: f.repeatable, Pins: f.pins, Budgets: f.budgets}
	switch {
	case len(f.denies) > 0:
		d.Verdict, d.Reasons = Deny, f.denies
	case len(f.asks) > 0:
		slices.SortFunc(f.asks, compareAsks)
		d.Verdict, d.Asks, d.Within = Ask, slices.Compact(f.asks), f.within
	case len(f.allows) > 0:
		d.Verdict, d.Reasons = Allow, f.allows
	default:
		d.Verdict, d.Asks = Ask, []envelope.Ask{{Group: DefaultGroup, Quorum: 1, Reason: noMatchReason}}
	}
	slices.Sort(d.Reasons)
	return d
}

func compareAsks(a, b envelope.Ask) int {
	order := cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Reason, b.Reason), cmp.Compare(a.Quorum, b.Quorum))
	switch {
	case order != 0 || a.ExcludeOwner == b.ExcludeOwner:
		return order
	case a.ExcludeOwner:
		return 1
	}
	return -1
}

// add takes one value of a contract rule.
func (f *findings) add(rule string, value *ast.Term) (err error) {
	if computed(value) {
		return nil
	}
	switch rule {
	case ruleAllow:
		reason, err := textOf("a reason in allow", value)
		f.allows = append(f.allows, reason)
		return err
	case ruleDeny:
		reason, err := textOf("a reason in deny", value)
		f.denies = append(f.denies, reason)
		return err
	case ruleAsk:
		return f.addAsk(value)
	case rulePin:
		return f.addPin(value)
	case ruleBudget:
		return f.addBudget(value)
	case ruleVerify:
		return f.setVerification(value)
	case ruleSummary:
		summary, ok := value.Value.(ast.String)
		if !ok {
			return wrongValue(rule, "a string", value)
		}
		f.summary = validText(string(summary))
	case ruleRepeatable:
		f.repeatable, err = boolOf(rule, value)
	}
	return err
}

func (f *findings) addAsk(value *ast.Term) error {
	ask := envelope.Ask{Group: DefaultGroup, Quorum: 1}
	var within time.Duration
	err := readObject("an ask", value, map[string]member{
		"reason":        required(into(&ask.Reason, textOf)),
		"group":         optional(into(&ask.Group, textOf)),
		"quorum":        optional(into(&ask.Quorum, wholeBetween(1, largestQuorum))),
		"exclude_owner": optional(into(&ask.ExcludeOwner, boolOf)),
		"within":        optional(into(&within, durationBetween(time.Millisecond, longestPeriod))),
	})
	if within > 0 && (f.within == 0 || within < f.within) {
		f.within = within
	}
	f.asks = append(f.asks, ask)
	return err
}

// computed reports whether a term of the source gets its value only at run time.
func computed(term *ast.Term) bool {
	switch term.Value.(type) {
	case ast.Var, ast.Ref, ast.Call, *ast.TemplateString:
		return true
	}
	return false
}

func textOf(what string, value *ast.Term) (string, error) {
	text, _ := value.Value.(ast.String)
	if text == "" {
		return "", wrongValue(what, "a non-empty string", value)
	}
	return validText(string(text)), nil
}

func boolOf(what string, value *ast.Term) (bool, error) {
	truth, ok := value.Value.(ast.Boolean)
	if !ok {
		return false, wrongValue(what, "true or false", value)
	}
	return bool(truth), nil
}

func wrongValue(what, want string, got *ast.Term) error {
	return fmt.Errorf("%s must be %s, not %.80s", what, want, got)
}

// validText repairs what builtins such as base64.decode can return: an action
// holds only valid Unicode.
func validText(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }
