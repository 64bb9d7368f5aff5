package policy

import (
	"fmt"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/countersign-dev/countersign/internal/suggest"
)

// An UnknownGroup is a group that an ask names and the config lacks.
type UnknownGroup struct {
	Name string
	// Err gives the file, the line and the remedy.
	Err error
}

// A namedGroup is a group's name, and the first place that spells it out.
type namedGroup struct{ name, place string }

// UnknownGroups returns, once each, the groups that asks name as literals and
// that are not in known. A computed name is known only when an action is decided.
func (p *Policy) UnknownGroups(known []string) []UnknownGroup {
	var unknown []UnknownGroup
	for _, g := range p.groups {
		if !slices.Contains(known, g.name) {
			err := fmt.Errorf("%s: the config has no group %q; %s", g.place, g.name, suggest.Hint(g.name, known))
			unknown = append(unknown, UnknownGroup{g.name, err})
		}
	}
	return unknown
}

func (l *loader) namedGroups() []namedGroup {
	var groups []namedGroup
	for _, rule := range rulesOf(l.modules) {
		if !inContractPackage(rule) || nameOf(rule) != ruleAsk && nameOf(rule) != ruleBudget {
			continue
		}
		ask, ok := assigned(rule.Head.Key, rule.Body).Value.(ast.Object)
		if !ok || ask.Get(ast.StringTerm("group")) == nil {
			continue
		}
		group := assigned(ask.Get(ast.StringTerm("group")), rule.Body)
		name, ok := group.Value.(ast.String)
		if ok && !slices.ContainsFunc(groups, func(g namedGroup) bool { return g.name == string(name) }) {
			groups = append(groups, namedGroup{string(name), l.place(group.Location)})
		}
	}
	return groups
}

// assigned returns what body assigns to term, or else term.
func assigned(term *ast.Term, body ast.Body) *ast.Term {
	for _, expr := range body {
		if expr.IsAssignment() && expr.Operand(0).Equal(term) {
			return expr.Operand(1)
		}
	}
	return term
}
