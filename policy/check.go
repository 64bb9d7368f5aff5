package policy

import (
	"maps"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/countersign-dev/countersign/internal/suggest"
)

// examples show the one form that each contract rule may take.
var examples = map[string]string{
	ruleAllow:      `allow contains "the reason" if { ... }`,
	ruleAsk:        `ask contains {"reason": "the reason"} if { ... }`,
	ruleDeny:       `deny contains "the reason" if { ... }`,
	ruleSummary:    `summary := "a sentence" if { ... }`,
	ruleRepeatable: `repeatable if { ... }`,
	rulePin:        `pin contains {"name": "head", "read": {"method": "GET", "path": "/x"}, "fields": ["/json/sha"]} if { ... }`,
	ruleVerify:     `verify := {"read": {"method": "GET", "path": "/x"}, "expect": {"/json/done": true}} if { ... }`,
	ruleBudget:     `budget contains {"name": "refunds", "amount": 1, "limit": 100, "per": "24h"} if { ... }`,
}

// checkContract checks the source as written, before the compiler rewrites
// its literals.
func (l *loader) checkContract() {
	l.checkPackage()
	for _, rule := range rulesOf(l.modules) {
		if name := nameOf(rule); inContractPackage(rule) && slices.Contains(contractRules, name) {
			l.checkContractRule(name, rule)
		}
	}
}

func (l *loader) checkPackage() {
	var at *ast.Location
	for _, name := range slices.Sorted(maps.Keys(l.modules)) {
		module := l.modules[name]
		if module.Package.Path.Equal(packagePath) {
			return
		}
		if at == nil || slices.ContainsFunc(module.Rules, givesVerdict) {
			at = module.Package.Location
		}
	}
	l.report(at, `no .rego file starts with "package %s", where the rules allow, ask and deny belong`, packageName)
}

func (l *loader) checkContractRule(name string, rule *ast.Rule) {
	wantSet := slices.Contains(setRules, name)
	isSet := rule.Head.RuleKind() == ast.MultiValue
	switch {
	case wantSet && rule.Default:
		l.report(rule.Location, "%s is a set and takes no default (an action that matches no rule goes to people); remove this line, and write rules as: %s", name, examples[name])
		return
	case isSet != wantSet || len(rule.Head.Ref()) > 1 || len(rule.Head.Args) > 0:
		l.report(rule.Location, "%s has the wrong form; write it as: %s", name, examples[name])
		return
	}
	for branch := rule; branch != nil; branch = branch.Else {
		value := branch.Head.Value
		if isSet {
			value = branch.Head.Key
		}
		if err := new(findings).add(name, value); err != nil {
			l.report(branch.Location, "%v", err)
		}
	}
}

// checkUsage finds the slips that Rego answers with silence: a rule that is
// never evaluated, and a reference that is never defined.
func (l *loader) checkUsage(compiler *ast.Compiler, used *usage) {
	unused := slices.DeleteFunc(rulesOf(compiler.Modules), func(rule *ast.Rule) bool {
		return used.rules[rule] || !inContractPackage(rule) && !givesVerdict(rule)
	})
	// The helpers of a misspelt rule are not themselves at fault.
	helpers := map[*ast.Rule]bool{}
	for _, rule := range unused {
		for _, term := range refsIn(rule) {
			if ref := term.Value.(ast.Ref); ref.HasPrefix(ast.DefaultRootRef) {
				for _, helper := range rulesAt(compiler, ref) {
					helpers[helper] = true
				}
			}
		}
	}
	for _, rule := range unused {
		switch name := nameOf(rule); {
		case helpers[rule]:
		case !inContractPackage(rule):
			l.report(rule.Location, `%s in %s would have no effect, since no rule of package %s uses it; change the first line to "package %[3]s", or refer to it from there`, name, rule.Module.Package, packageName)
		case strings.HasPrefix(name, "test_"):
			l.report(rule.Location, "nothing uses the rule %q; tests belong in a file whose name ends in _test.rego", name)
		default:
			l.report(rule.Location, "nothing uses the rule %q, so it would have no effect; refer to it, remove it or rename it: %s", name, suggest.Hint(name, contractRules))
		}
	}

	if len(used.overrides) > 0 {
		return
	}
	for _, term := range usageOf(compiler, decisionRules).inputRefs {
		if ref := term.Value.(ast.Ref); len(ref) > 1 && ref[1].Equal(ast.StringTerm("result")) {
			l.report(term.Location, "input.result exists only for verify: this rule is evaluated before the action runs")
		}
	}
	for _, rule := range rulesOf(compiler.Modules) {
		if used.rules[rule] {
			l.checkInput(rule)
		}
	}
	for _, term := range used.dataRefs {
		if ref := term.Value.(ast.Ref); len(ref) > 1 && !computed(ref[1]) && l.data.Get(ref[1]) == nil {
			l.report(term.Location, "%s is defined by no rule and by no data.json or data.yaml%s", ref.ConstantPrefix(), libHint(ref.String()))
		}
	}
}

// libHint helps someone who copied a rule, but not the helpers that it calls.
func libHint(name string) string {
	if !strings.HasPrefix(strings.TrimPrefix(name, "data."), "lib.") {
		return ""
	}
	return `; helpers need "import data.lib" and must be in lib.rego, which "countersign init" writes`
}

// givesVerdict reports whether a rule's author probably meant it to decide.
func givesVerdict(rule *ast.Rule) bool {
	return slices.ContainsFunc(rule.Ref(), func(step *ast.Term) bool {
		name, _ := step.Value.(ast.String)
		return slices.Contains(verdictRules, string(name))
	})
}
