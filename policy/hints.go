package policy

import (
	"slices"
	"sync"

	"github.com/open-policy-agent/opa/v1/ast"
)

// OPA's index skips a rule only for conditions that stand plainly in its body.
// A hint is a condition that the body implies in another way: through a helper
// rule, a comparison of two arrays or a path template. Hints stay in the bodies only
// while the index is built, so they change which rules are tried and never what one does.

// fewestHinted is the number of definitions from which hints save more than they cost.
const fewestHinted = 8

// A hinter works on compiled rules, in which every operand is a variable or a constant.
type hinter struct {
	compiler        *ast.Compiler
	original        map[*ast.Rule]ast.Body
	implied         map[*ast.Rule]ast.Body
	knowsPathParams func() bool
}

func withHints(compiler *ast.Compiler) *ast.Compiler {
	h := &hinter{compiler: compiler, original: map[*ast.Rule]ast.Body{}, implied: map[*ast.Rule]ast.Body{}}
	h.knowsPathParams = sync.OnceValue(func() bool { return hasShippedPathParams(compiler) })
	return compiler.
		WithStageAfterID(ast.StageCheckDeprecatedBuiltins, ast.CompilerStageDefinition{Name: "AddHints", MetricName: "add_hints", Stage: h.add}).
		WithStageAfterID(ast.StageBuildRuleIndices, ast.CompilerStageDefinition{Name: "RemoveHints", MetricName: "remove_hints", Stage: h.remove})
}

func (h *hinter) add(*ast.Compiler) *ast.Error {
	used := usageOf(h.compiler, contractRules)
	// "with" can make a helper hold whatever its body says.
	if len(used.overrides) > 0 {
		return nil
	}
	definitions := map[string][]*ast.Rule{}
	for rule := range used.rules {
		name := rule.Ref().GroundPrefix().String()
		definitions[name] = append(definitions[name], rule)
	}
	var hinted []*ast.Rule
	for _, rules := range definitions {
		for _, rule := range rules {
			if len(rules) >= fewestHinted && len(h.conditions(rule)) > 0 {
				hinted = append(hinted, rule)
			}
		}
	}
	for _, rule := range hinted {
		h.original[rule] = rule.Body
		rule.Body = slices.Concat(rule.Body, h.implied[rule])
	}
	return nil
}

func (h *hinter) remove(*ast.Compiler) *ast.Error {
	for rule, body := range h.original {
		rule.Body = body
	}
	return nil
}

// conditions returns equalities between a place in the input and a string, which all hold if the rule's body does.
func (h *hinter) conditions(rule *ast.Rule) ast.Body {
	found, done := h.implied[rule]
	if done {
		return found
	}
	places := places{}
	var equate func(a, b *ast.Term)
	equate = func(a, b *ast.Term) {
		place, isInput := places.of(a)
		elements, isArray := a.Value.(*ast.Array)
		switch other := b.Value.(type) {
		case ast.String:
			if isInput {
				found = withConditions(found, ast.Equality.Expr(ast.NewTerm(place), b))
			}
		case ast.Var:
			if isInput {
				places[other] = place
			}
		case *ast.Array:
			for i := 0; isArray && i < min(elements.Len(), other.Len()); i++ {
				equate(elements.Elem(i), other.Elem(i))
			}
		}
	}
	for _, expr := range rule.Body {
		switch term, isTerm := expr.Terms.(*ast.Term); {
		case expr.Negated:
		case isTerm:
			found = withConditions(found, h.ofHelper(term)...)
		case expr.IsEquality():
			equate(expr.Operand(0), expr.Operand(1))
			equate(expr.Operand(1), expr.Operand(0))
		case expr.IsCall() && expr.Operator().Equal(pathParams) && h.knowsPathParams():
			if place, isInput := places.of(expr.Operand(0)); isInput {
				found = withConditions(found, segmentConditions(place, expr.Operand(1))...)
			}
		}
	}
	h.implied[rule] = found
	return found
}

// ofHelper returns the conditions of a rule that has a value only if its one body holds.
func (h *hinter) ofHelper(term *ast.Term) ast.Body {
	ref, isRef := term.Value.(ast.Ref)
	if !isRef || !ref.HasPrefix(ast.DefaultRootRef) || !ref.IsGround() {
		return nil
	}
	rules := rulesAt(h.compiler, ref)
	if len(rules) != 1 {
		return nil
	}
	helper := rules[0]
	if helper.Else != nil || helper.Head.RuleKind() != ast.SingleValue || !helper.Ref().Equal(ref) {
		return nil
	}
	return h.conditions(helper)
}

// places has the variables that stand for a place in the input.
type places map[ast.Var]ast.Ref

func (p places) of(term *ast.Term) (_ ast.Ref, isInput bool) {
	place, _ := term.Value.(ast.Ref)
	if name, isVariable := term.Value.(ast.Var); isVariable {
		place = p[name]
	}
	return place, place.HasPrefix(ast.InputRootRef) && place.IsGround()
}

func withConditions(conditions ast.Body, more ...*ast.Expr) ast.Body {
	for _, condition := range more {
		if !conditions.Contains(condition) {
			conditions = append(conditions, condition)
		}
	}
	return conditions
}
