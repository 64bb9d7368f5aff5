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
	implied         map[*ast.Rule]implied
	knowsPathParams func() bool
}

func withHints(compiler *ast.Compiler) *ast.Compiler {
	h := &hinter{compiler: compiler, original: map[*ast.Rule]ast.Body{}, implied: map[*ast.Rule]implied{}}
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
			if len(rules) >= fewestHinted && len(h.impliedBy(rule).conditions) > 0 {
				hinted = append(hinted, rule)
			}
		}
	}
	for _, rule := range hinted {
		h.original[rule] = rule.Body
		rule.Body = slices.Concat(rule.Body, h.implied[rule].conditions)
	}
	return nil
}

func (h *hinter) remove(*ast.Compiler) *ast.Error {
	for rule, body := range h.original {
		rule.Body = body
	}
	return nil
}

// implied is what can be known of a body without evaluating it.
type implied struct {
	// conditions are equalities between a place in the input and a string. If one
	// is false, so is the body, and it has raised no error on the way.
	conditions ast.Body
	// mayFail is set if the body has an expression that could raise one.
	mayFail bool
}

func (h *hinter) impliedBy(rule *ast.Rule) implied {
	if known, done := h.implied[rule]; done {
		return known
	}
	var found ast.Body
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
	mayFail := false
	for _, expr := range rule.Body {
		switch term, isTerm := expr.Terms.(*ast.Term); {
		case expr.Negated:
			mayFail = true
		case isTerm:
			helper := h.ofHelper(term)
			found, mayFail = withConditions(found, helper.conditions...), helper.mayFail
		case !expr.IsCall() || slices.ContainsFunc(expr.Operands(), evaluatesRules):
			mayFail = true
		case expr.IsEquality():
			equate(expr.Operand(0), expr.Operand(1))
			equate(expr.Operand(1), expr.Operand(0))
		case expr.Operator().Equal(pathParams) && h.knowsPathParams():
			if place, isInput := places.of(expr.Operand(0)); isInput {
				found = withConditions(found, segmentConditions(place, expr.Operand(1))...)
			}
		default:
			mayFail = !slices.Contains(neverFail, expr.Operator().String())
		}
		if mayFail {
			break
		}
	}
	h.implied[rule] = implied{found, mayFail}
	return h.implied[rule]
}

var neverFail = []string{ast.Equal.Name, ast.NotEqual.Name, ast.Member.Name}

func evaluatesRules(operand *ast.Term) (found bool) {
	ast.WalkRefs(operand, func(ref ast.Ref) bool {
		found = found || ref.HasPrefix(ast.DefaultRootRef)
		return found
	})
	return found || ast.ContainsClosures(operand)
}

// ofHelper knows only a rule that is true if its one body holds, and otherwise has no value.
func (h *hinter) ofHelper(term *ast.Term) implied {
	ref, isRef := term.Value.(ast.Ref)
	if !isRef || !ref.HasPrefix(ast.DefaultRootRef) || !ref.IsGround() {
		return implied{mayFail: evaluatesRules(term)}
	}
	if rules := rulesAt(h.compiler, ref); len(rules) == 1 && rules[0].Else == nil && rules[0].Ref().Equal(ref) && ast.InternedTerm(true).Equal(rules[0].Head.Value) {
		return h.impliedBy(rules[0])
	}
	return implied{mayFail: true}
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
