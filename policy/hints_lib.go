package policy

import (
	"io/fs"
	"slices"
	"strings"
	"sync"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/countersign-dev/countersign/rego"
)

// lib.path_params is how rules tell paths apart, and no index sees into a function.
// The library is the user's own copy, so its meaning is known only while it is as shipped.

var (
	pathParams = ast.MustParseRef("data.lib.path_params")
	// pathParamsParts are the functions that its result depends on.
	pathParamsParts = []string{"path_params", "_segment_fits", "_is_placeholder"}
)

// textOfParts returns the definitions of [pathParamsParts], word for word.
func textOfParts(rules []*ast.Rule) (texts []string) {
	for _, rule := range rules {
		if rule.Module.Package.Path.Equal(pathParams[:2]) && slices.Contains(pathParamsParts, nameOf(rule)) {
			texts = append(texts, strings.ReplaceAll(string(rule.Location.Text), "\r\n", "\n"))
		}
	}
	return texts
}

var shippedParts = sync.OnceValue(func() []string {
	text, _ := fs.ReadFile(rego.Starter, "lib.rego") // it is embedded
	return textOfParts(ast.MustParseModule(string(text)).Rules)
})

func hasShippedPathParams(compiler *ast.Compiler) bool {
	return slices.Equal(textOfParts(rulesOf(compiler.Modules)), shippedParts())
}

// segmentConditions are what a call of path_params implies for the segments at place.
func segmentConditions(place ast.Ref, template *ast.Term) (conditions ast.Body) {
	text, _ := template.Value.(ast.String)
	for i, part := range strings.Split(string(text), "/")[1:] {
		if !strings.Contains(part, "{") {
			conditions = append(conditions, ast.Equality.Expr(ast.NewTerm(place.Append(ast.InternedTerm(i))), ast.StringTerm(part)))
		}
	}
	return conditions
}
