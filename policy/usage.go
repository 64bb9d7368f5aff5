package policy

import (
	"maps"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
)

// usage is everything that a decision can touch, starting from some of the contract's rules.
type usage struct {
	rules     map[*ast.Rule]bool
	inputRefs []*ast.Term
	// dataRefs are the references to data that lead to no rule.
	dataRefs []*ast.Term
	// overrides can give input, data or a function another shape.
	overrides []*ast.With
}

func usageOf(compiler *ast.Compiler, roots []string) *usage {
	u := &usage{rules: map[*ast.Rule]bool{}}
	var visit func(rules []*ast.Rule)
	visit = func(rules []*ast.Rule) {
		for _, rule := range rules {
			if u.rules[rule] {
				continue
			}
			u.rules[rule] = true
			ast.WalkWiths(rule, func(with *ast.With) bool {
				u.overrides = append(u.overrides, with)
				return false
			})
			for _, term := range refsIn(rule) {
				switch ref := term.Value.(ast.Ref); {
				case ref.HasPrefix(ast.InputRootRef):
					u.inputRefs = append(u.inputRefs, term)
				case ref.HasPrefix(ast.DefaultRootRef):
					targets := rulesAt(compiler, ref)
					if len(targets) == 0 {
						u.dataRefs = append(u.dataRefs, term)
					}
					visit(targets)
				}
			}
		}
	}
	for _, rule := range rulesOf(compiler.Modules) {
		if inContractPackage(rule) && slices.Contains(roots, nameOf(rule)) {
			visit([]*ast.Rule{rule})
		}
	}
	return u
}

// refsIn returns the references of a compiled rule and its else branches.
func refsIn(rule *ast.Rule) []*ast.Term {
	var refs []*ast.Term
	var visit func(term *ast.Term) bool
	visit = func(term *ast.Term) bool {
		switch value := term.Value.(type) {
		case ast.Ref:
			refs = append(refs, term)
			for _, step := range value[1:] {
				ast.WalkTerms(step, visit)
			}
			if _, named := value[0].Value.(ast.Var); !named {
				ast.WalkTerms(value[0], visit)
			}
			return true
		case ast.Var:
			if ast.RootDocumentNames.Contains(term) {
				refs = append(refs, ast.RefTerm(term).SetLocation(term.Location))
			}
		}
		return false
	}
	ast.WalkTerms(rule, visit)
	for _, step := range rule.Head.Ref()[1:] {
		ast.WalkTerms(step, visit)
	}
	return refs
}

// rulesAt returns every rule that ref could evaluate.
func rulesAt(compiler *ast.Compiler, ref ast.Ref) []*ast.Rule {
	return compiler.GetRulesDynamicWithOpts(ref, ast.RulesOptions{IncludeHiddenModules: true})
}

// rulesOf returns all rules, by file name and then by position.
func rulesOf(modules map[string]*ast.Module) []*ast.Rule {
	var rules []*ast.Rule
	for _, name := range slices.Sorted(maps.Keys(modules)) {
		rules = append(rules, modules[name].Rules...)
	}
	return rules
}

func nameOf(rule *ast.Rule) string { return rule.Head.Ref()[0].String() }

func inContractPackage(rule *ast.Rule) bool { return rule.Module.Package.Path.Equal(packagePath) }
