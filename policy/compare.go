package policy

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
)

// Guards reports whether the policy has a rule for a pin, a budget or a read-back.
func (p *Policy) Guards() bool {
	return p.Verifies() || defines(p.compiler, rulePin) || defines(p.compiler, ruleBudget)
}

// ResultRules stands for all that verify depends on, or is "" if it cannot read input.result.
// Two policies with the same value plan the same read-back after any answer.
func (p *Policy) ResultRules() string {
	if !p.Verifies() {
		return ""
	}
	if key, _ := p.verification.reads.field("result"); key == nil {
		return ""
	}
	used := usageOf(p.compiler, []string{ruleVerify})
	var parts []string
	for rule := range used.rules {
		// The compiled form numbers its variables across the module, so it moves with unrelated edits.
		words := []string{fmt.Sprintf("%s %s", rule.Module.Package.Path, rule.Location.Text)}
		for _, term := range refsIn(rule) {
			if ref := term.Value.(ast.Ref); ast.RootDocumentNames.Contains(ref[0]) {
				words = append(words, ref.ConstantPrefix().String())
			}
		}
		parts = append(parts, strings.Join(words, " "))
	}
	for _, s := range p.sources {
		if len(used.dataRefs) > 0 && !isModule(s.name) {
			parts = append(parts, s.name+" "+string(s.text))
		}
	}
	slices.Sort(parts)
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(parts, "\x00"))))
}
