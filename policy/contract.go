package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/internal/suggest"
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
	packagePath   = ast.DefaultRootRef.Append(ast.StringTerm(packageName))
	verdictRules  = []string{ruleAllow, ruleAsk, ruleDeny}
	contractRules = []string{ruleAllow, ruleAsk, ruleDeny, ruleSummary, ruleRepeatable}
	reservedRules = []string{"pin", "verify", "budget"}
	askKeys       = []string{"reason", "group", "quorum", "within", "exclude_owner"}
)

// findings collects the values of the contract's rules. The same code reads
// literals at load and results at run time, so the two cannot disagree.
type findings struct {
	allows, denies []string
	asks           []envelope.Ask
	within         time.Duration
	summary        string
	repeatable     bool
}

// decisionOf reads the result of the query, which binds each defined rule's
// name to a collection of its values.
func decisionOf(result topdown.QueryResult) (Decision, error) {
	var f findings
	for _, rule := range contractRules {
		bound := result[ast.Var(rule)]
		if bound == nil {
			continue
		}
		values, ok := bound.Value.(ast.Set)
		if !ok {
			return Decision{}, fmt.Errorf("%s is not a set", rule)
		}
		for _, value := range values.Slice() {
			if err := f.add(rule, value); err != nil {
				if at := value.Location; at != nil && at.File != "" {
					err = fmt.Errorf("%s:%d: %w", at.File, at.Row, err)
				}
				return Decision{}, err
			}
		}
	}
	return f.decision(), nil
}

func (f *findings) decision() Decision {
	d := Decision{Summary: f.summary, Repeatable: f.repeatable}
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
	fields, ok := value.Value.(ast.Object)
	if !ok {
		return wrongValue("an ask", `an object such as {"reason": "large refund"}`, value)
	}
	ask := envelope.Ask{Group: DefaultGroup, Quorum: 1}
	mayHaveReason := false
	err := fields.Iter(func(key, field *ast.Term) error {
		if computed(key) {
			mayHaveReason = true
			return nil
		}
		name, ok := key.Value.(ast.String)
		if !ok || !slices.Contains(askKeys, string(name)) {
			return fmt.Errorf("an ask has the unknown key %.80s; %s", key, suggest.Hint(string(name), askKeys))
		}
		mayHaveReason = mayHaveReason || name == "reason"
		if computed(field) {
			return nil
		}
		return f.setAskField(&ask, string(name), field)
	})
	if err != nil {
		return err
	}
	if !mayHaveReason {
		return errors.New(`an ask needs a "reason" to show to the approvers`)
	}
	f.asks = append(f.asks, ask)
	return nil
}

func (f *findings) setAskField(ask *envelope.Ask, name string, field *ast.Term) (err error) {
	switch name {
	case "reason":
		ask.Reason, err = textOf("an ask's reason", field)
	case "group":
		ask.Group, err = textOf("an ask's group", field)
	case "exclude_owner":
		ask.ExcludeOwner, err = boolOf("an ask's exclude_owner", field)
	case "quorum":
		number, _ := field.Value.(ast.Number)
		quorum, ok := number.Int()
		if !ok || quorum < 1 || quorum > largestQuorum {
			return wrongValue("an ask's quorum", fmt.Sprintf("a whole number from 1 to %d", largestQuorum), field)
		}
		ask.Quorum = quorum
	case "within":
		text, _ := field.Value.(ast.String)
		within, err := time.ParseDuration(string(text))
		if err != nil || within <= 0 {
			return wrongValue("an ask's within", `a positive duration such as "30m" or "48h"`, field)
		}
		if f.within == 0 || within < f.within {
			f.within = within
		}
	}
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
