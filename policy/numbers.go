package policy

import (
	"bytes"
	"fmt"
	"strconv"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
)

// OPA expands a number to compute with it, in quadratic time, and cannot be
// interrupted while it does. The limits leave room for every float64.
const (
	longestNumber   = 400
	largestExponent = 400
)

var errHugeNumber = fmt.Errorf("more than %d characters, or an exponent beyond %d", longestNumber, largestExponent)

func computable(number []byte) bool {
	if len(number) > longestNumber {
		return false
	}
	e := bytes.IndexAny(number, "eE")
	if e < 0 {
		return true
	}
	exponent, err := strconv.Atoi(string(number[e+1:]))
	return err == nil && -largestExponent <= exponent && exponent <= largestExponent
}

// boundedToNumber stands in for to_number, through which the numbers of a form
// or query arrive. OPA lets a query add builtins, but not replace them.
const boundedToNumber = "bounded_to_number"

var addedBuiltins = map[string]*topdown.Builtin{
	boundedToNumber: {
		Decl: &ast.Builtin{Name: boundedToNumber, Decl: ast.ToNumber.Decl},
		Func: func(call topdown.BuiltinContext, operands []*ast.Term, yield func(*ast.Term) error) error {
			if text, ok := operands[0].Value.(ast.String); ok && len(text) > longestNumber {
				message := "to_number: " + errHugeNumber.Error()
				return topdown.Halt{Err: &topdown.Error{Code: topdown.BuiltinErr, Message: message, Location: call.Location}}
			}
			return topdown.GetBuiltin(ast.ToNumber.Name)(call, operands, yield)
		},
	},
}

// boundToNumber redirects the compiled calls of to_number, unless the policy
// replaces that builtin itself.
func boundToNumber(used *usage) {
	toNumber := ast.ToNumber.Ref()
	for _, with := range used.overrides {
		if with.Target.String() == ast.ToNumber.Name {
			return
		}
	}
	for rule := range used.rules {
		ast.WalkExprs(rule, func(expr *ast.Expr) bool {
			if expr.IsCall() && expr.Operator().Equal(toNumber) {
				expr.SetOperator(ast.RefTerm(ast.VarTerm(boundedToNumber)))
			}
			return false
		})
	}
}
