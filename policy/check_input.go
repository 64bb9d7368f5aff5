package policy

import (
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/types"

	"github.com/countersign-dev/countersign/internal/suggest"
)

var (
	headersRef = ast.MustParseRef("input.arguments.headers")
	bodyRef    = ast.MustParseRef("input.arguments.body")
	methodRef  = ast.MustParseRef("input.arguments.method")

	comparisons = []string{
		ast.Equality.Name, ast.Equal.Name, ast.NotEqual.Name,
		ast.LessThan.Name, ast.LessThanEq.Name, ast.GreaterThan.Name, ast.GreaterThanEq.Name,
	}
)

// An inputCheck holds one compiled body against the shape of input. OPA's own
// checker knows no type for the values of a map, and lets "!=" and ">" take any.
type inputCheck struct {
	*loader
	// aliases are the variables that the body binds to parts of input.
	aliases map[ast.Var]ast.Ref
	at      *ast.Location
}

func (l *loader) checkInput(rule *ast.Rule) {
	ast.WalkBodies(rule, func(body ast.Body) bool {
		c := inputCheck{loader: l, aliases: map[ast.Var]ast.Ref{}}
		for _, expr := range body {
			c.expression(expr)
		}
		return false
	})
}

func (c *inputCheck) expression(expr *ast.Expr) {
	c.at = expr.Location
	terms := expr.Operands()
	if term, alone := expr.Terms.(*ast.Term); alone {
		terms = []*ast.Term{term}
	}
	for _, term := range terms {
		c.typeOf(c.resolve(term))
	}
	if len(terms) < 2 {
		return
	}
	switch operator := expr.Operator().String(); {
	case operator == ast.Member.Name:
		c.membership(terms[0], terms[1])
	case slices.Contains(comparisons, operator):
		c.compare(terms[0], terms[1])
		c.compare(terms[1], terms[0])
	}
	if name, isVar := terms[0].Value.(ast.Var); isVar && expr.IsEquality() && !expr.Negated && c.aliases[name] == nil {
		c.aliases[name] = c.resolve(terms[1])
	}
}

// resolve returns the part of input that term stands for, or nil.
func (c *inputCheck) resolve(term *ast.Term) ast.Ref {
	switch value := term.Value.(type) {
	case ast.Var:
		return c.aliases[value]
	case ast.Ref:
		if value.HasPrefix(ast.InputRootRef) {
			return value
		}
		if head := c.resolve(value[0]); head != nil {
			return head.Concat(value[1:])
		}
	}
	return nil
}

// typeOf reports a reference that leads nowhere. What it cannot tell is [types.A].
func (c *inputCheck) typeOf(ref ast.Ref) types.Type {
	if ref == nil {
		return types.A
	}
	var t types.Type = inputType
	for i := 1; i < len(ref); i++ {
		name, named := ref[i].Value.(ast.String)
		object, isObject := t.(*types.Object)
		_, isArray := t.(*types.Array)
		var remedy string
		switch {
		case isAny(t):
			return t
		case !named && (isObject || isArray):
			t = types.Values(t)
		case !isObject:
			remedy = ref[:i].String() + " is " + describe(t)
		case ref[:i].Equal(headersRef) && string(name) != strings.ToLower(string(name)):
			remedy = `header names are lower-case: write "` + strings.ToLower(string(name)) + `"`
		case object.Select(string(name)) != nil:
			t = object.Select(string(name))
		case ref[:i].Equal(bodyRef):
			remedy = "body has only length and sha256; its content is in input.arguments.json or input.arguments.form"
		default:
			remedy = suggest.Hint(string(name), fieldNames(object))
		}
		if remedy != "" {
			c.report(c.at, "%s does not exist; %s", ref[:i+1], remedy)
			return types.A
		}
	}
	return t
}

// compare reports a literal that the part of input in term can never be like.
func (c *inputCheck) compare(term, literal *ast.Term) {
	if terms, isArray := term.Value.(*ast.Array); isArray {
		if literals, isArray := literal.Value.(*ast.Array); isArray {
			for i := range min(terms.Len(), literals.Len()) {
				c.compare(terms.Elem(i), literals.Elem(i))
			}
		}
		return
	}
	ref := c.resolve(term)
	t := c.typeOf(ref)
	text, _ := literal.Value.(ast.String)
	switch upper := strings.ToUpper(string(text)); {
	case !fits(t, literal):
		c.report(c.at, "%s is %s, so comparing it with %.80s always gives the same answer; %s", ref, describe(t), literal, comparisonRemedy(t))
	case ref.Equal(methodRef) && string(text) != upper:
		c.report(c.at, "%s is never %.80s; methods are upper case: write %q", ref, literal, upper)
	}
}

func (c *inputCheck) membership(element, collection *ast.Term) {
	if literals, ok := collection.Value.(interface{ Foreach(func(*ast.Term)) }); ok {
		literals.Foreach(func(literal *ast.Term) { c.compare(element, literal) })
		return
	}
	ref := c.resolve(collection)
	t := c.typeOf(ref)
	if values := types.Values(t); values == nil || !fits(values, element) {
		c.report(c.at, `%s is %s, so nothing like this is ever "in" it; look up a name with [...], or search a string with contains`, ref, describe(t))
	}
}

// fits reports whether a value of type t could equal term. Comparing with null
// is a common way to ask whether a field is there.
func fits(t types.Type, term *ast.Term) bool {
	if isAny(t) {
		return true
	}
	switch value := term.Value.(type) {
	case ast.String:
		return types.Compare(t, types.S) == 0
	case ast.Number:
		return types.Compare(t, types.N) == 0
	case ast.Boolean, ast.Set:
		return false
	case ast.Object:
		_, isObject := t.(*types.Object)
		return isObject
	case *ast.Array:
		array, isArray := t.(*types.Array)
		return isArray && !value.Until(func(element *ast.Term) bool { return !fits(array.Dynamic(), element) })
	}
	return true
}

func isAny(t types.Type) bool {
	_, ok := t.(types.Any)
	return ok
}

func describe(t types.Type) string {
	switch t.(type) {
	case *types.Object:
		return "an object"
	case *types.Array:
		if t == texts {
			return "an array of strings"
		}
		return "an array"
	}
	return "a " + types.Sprint(t)
}

func comparisonRemedy(t types.Type) string {
	if t == texts {
		return `write "value" in it, or read it with lib.only or lib.form_number`
	}
	return "compare it with " + describe(t)
}
