package policy

import (
	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/countersign-dev/countersign/envelope"
)

// A Mention is something that a rule spells out, with its file and line.
type Mention[T any] struct {
	Value T
	Place string
}

// Mentions are what a policy expects of a config. Computed values are not among them.
type Mentions struct {
	Targets, Labels []Mention[string]
	// Asks have a group and a quorum.
	Asks []Mention[envelope.Ask]
}

var (
	targetNameRef = ast.MustParseRef("input.target.name")
	labelsRef     = ast.MustParseRef("input.target.labels")
)

// Mentions names places as lying in dir.
func (p *Policy) Mentions(dir string) Mentions {
	// The compiler moves literals into variables, so the modules are parsed again.
	l := &loader{dir: dir, modules: map[string]*ast.Module{}}
	capabilities := deterministicCapabilities()
	for _, s := range p.sources {
		if isModule(s.name) {
			l.addModule(s, capabilities)
		}
	}
	var m Mentions
	note := func(list *[]Mention[string], term *ast.Term) {
		if text, ok := term.Value.(ast.String); ok {
			*list = append(*list, Mention[string]{string(text), l.place(term.Location)})
		}
	}
	for _, rule := range rulesOf(l.modules) {
		ast.WalkRefs(rule, func(ref ast.Ref) bool {
			if len(ref) > len(labelsRef) && ref.HasPrefix(labelsRef) {
				note(&m.Labels, ref[len(labelsRef)])
			}
			return false
		})
		ast.WalkExprs(rule, func(expr *ast.Expr) bool {
			for _, name := range comparedWith(targetNameRef, expr) {
				note(&m.Targets, name)
			}
			return false
		})
		if ask, ok := literalAsk(rule); ok {
			m.Asks = append(m.Asks, Mention[envelope.Ask]{ask, l.place(rule.Location)})
		}
	}
	return m
}

// comparedWith returns the terms that expr compares ref with, by ==, =, != or in.
func comparedWith(ref ast.Ref, expr *ast.Expr) (terms []*ast.Term) {
	operands := expr.Operands()
	if len(operands) != 2 {
		return nil
	}
	switch expr.Operator().String() {
	case ast.Equal.Name, ast.Equality.Name, ast.NotEqual.Name:
		for i, operand := range operands {
			if ref.Equal(operand.Value) {
				terms = append(terms, operands[1-i])
			}
		}
	case ast.Member.Name:
		if list, ok := operands[1].Value.(interface{ Foreach(func(*ast.Term)) }); ok && ref.Equal(operands[0].Value) {
			list.Foreach(func(item *ast.Term) { terms = append(terms, item) })
		}
	}
	return terms
}

func literalAsk(rule *ast.Rule) (ask envelope.Ask, ok bool) {
	if !inContractPackage(rule) || nameOf(rule) != ruleAsk && nameOf(rule) != ruleBudget {
		return ask, false
	}
	object := assigned(rule.Head.Key, rule.Body)
	if _, ok := object.Value.(ast.Object); !ok {
		return ask, false
	}
	field := func(name string, absent *ast.Term) ast.Value {
		if value := object.Get(ast.StringTerm(name)); value != nil {
			return assigned(value, rule.Body).Value
		}
		return absent.Value
	}
	group, named := field("group", ast.StringTerm(DefaultGroup)).(ast.String)
	number, _ := field("quorum", ast.IntNumberTerm(1)).(ast.Number)
	quorum, counted := number.Int()
	return envelope.Ask{Group: string(group), Quorum: quorum}, named && counted
}
