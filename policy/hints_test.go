package policy

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/countersign-dev/countersign/rego"
)

// In these, N is a number, M a method and P a path.
var (
	helperShapes = []string{
		`h_N if { input.arguments.method == "M"; input.arguments.path == "P" }`,
		`h_N if [input.arguments.method, [input.arguments.path]] == ["M", ["P"]]`,
		`h_N if { path := input.arguments.path; path == "P"; not input.arguments.method == "M" }`,
		`h_N if { input.arguments.path == "P" } else if { input.arguments.method == "M" }`,
		"default h_N := true\n" + `h_N := false if input.arguments.path == "P"`,
		`h_N if input.arguments.path == "P"` + "\n" + `h_N if input.arguments.method == "M"`,
		`h_N contains 1 if input.arguments.path == "P"`,
		`h_N[key] := 1 if { key := "k"; input.arguments.path == "P" }`,
		`h_N.inner if input.arguments.path == "P"`,
		`h_N := [1 | input.arguments.path == "P"]`,
		`h_N if { some x in ["P", "/c"]; input.arguments.path == x }`,
		`h_N if { every x in input.arguments.segments { x == "M"; input.arguments.path == "P" } }`,
	}
	callerShapes = []string{`h_N`, `not h_N`, `h_N; input.arguments.method != "M"`, `json.marshal(h_N)`, `h_N; ["M", _] = [input.arguments.method, input.arguments.path]`}
)

func TestHintsChangeNoDecision(t *testing.T) {
	t.Parallel()
	methods, paths := []string{"GET", "POST"}, []string{"/a", "/b", "/c"}
	random := rand.New(rand.NewPCG(3, 4))
	for _, extra := range []string{"", `allow contains "with" if via with h_0 as true` + "\n" + `via if h_0`} {
		rules := []string{extra}
		for i := range 3 * len(helperShapes) * len(callerShapes) {
			shape := helperShapes[i%len(helperShapes)] + "\n" + `allow contains "N" if { ` + callerShapes[i%len(callerShapes)] + ` }`
			rules = append(rules, strings.NewReplacer("N", fmt.Sprint(i), "M", methods[random.IntN(2)], "P", paths[random.IntN(3)]).Replace(shape))
		}
		p := loadRules(t, strings.Join(rules, "\n"))
		// A traced policy uses no index.
		unindexed, _ := p.Traced()
		for i := range len(methods) * len(paths) {
			d := draft(fmt.Sprintf(`{"method":%q,"path":%q,"segments":[]}`, methods[i%2], paths[i%3]))
			if got, want := p.Decide(t.Context(), d), unindexed.Decide(t.Context(), d); got.Verdict != Allow || !reflect.DeepEqual(got, want) {
				t.Errorf("for %s\ngot  %+v\nwant %+v", d.View, got, want)
			}
		}
	}
}

type inputResolver struct{ input ast.Value }

func (r inputResolver) Resolve(ref ast.Ref) (ast.Value, error) {
	value, _ := r.input.Find(ref[1:]) // a missing value is nil
	return value, nil
}

func TestTheIndexSeesThroughHelpersAndArrays(t *testing.T) {
	t.Parallel()
	var rules strings.Builder
	for i := range 20 {
		rules.WriteString(strings.ReplaceAll(`
			inner_N if [input.target.name, input.arguments.path] == ["payments", "/N"]
			outer_N if inner_N
			allow contains "N" if outer_N`, "N", fmt.Sprint(i)))
	}
	index := loadRules(t, rules.String()).compiler.RuleIndex(packagePath.Append(ast.StringTerm(ruleAllow)))
	found, err := index.Lookup(inputResolver{ast.MustParseTerm(`{"target":{"name":"payments"},"arguments":{"path":"/7"}}`).Value})
	check(t, err)
	if len(found.Rules) != 1 || found.Rules[0].Body.String() != "data.countersign.outer_7" {
		t.Errorf("the index offers %v", found.Rules)
	}
}

func TestPathTemplatesAreIndexedOnlyWhileTheLibraryIsAsShipped(t *testing.T) {
	t.Parallel()
	rules := "import data.lib\n"
	for i := range 20 {
		rules += fmt.Sprintf("allow contains found.id if { found := lib.path_params(input.arguments.segments, \"/things-%d/{id}/notes\") }\n", i)
	}
	lib, err := fs.ReadFile(rego.Starter, "lib.rego")
	check(t, err)
	for _, c := range []struct {
		lib, first string
		offered    int
	}{
		{string(lib), "things-7", 1},
		{strings.ReplaceAll(string(lib), "\n", "\r\n"), "things-7", 1},
		{strings.Replace(string(lib), "segment == part", "lower(segment) == part", 1), "THINGS-7", 20},
		{string(lib) + "\n_segment_fits(segment, part) if lower(segment) == part\n", "THINGS-7", 20},
	} {
		p, view := loadFiles(t, files{"p.rego": header + rules, "lib.rego": c.lib}), `{"segments":["`+c.first+`","x1","notes"]}`
		found, err := p.compiler.RuleIndex(packagePath.Append(ast.StringTerm(ruleAllow))).Lookup(inputResolver{ast.MustParseTerm(`{"arguments":` + view + `}`).Value})
		check(t, err)
		if got := p.Decide(t.Context(), draft(view)); len(found.Rules) != c.offered || !reflect.DeepEqual(got.Reasons, []string{"x1"}) {
			t.Errorf("for %s the index offers %d rules, and the decision is %+v", c.first, len(found.Rules), got)
		}
	}
}

func TestAHintHidesNoError(t *testing.T) {
	t.Parallel()
	for _, body := range []string{`to_number(input.arguments.method) > 1; other`, `failing; other`, `x := failing; x; other`, `not failing; other`} {
		rules := `other if input.arguments.path == "/other"
			failing if to_number(input.arguments.method) > 1
			allow contains "all"
			allow contains "unreached" if { input.arguments.path == "/other"; failing }
			deny contains "it" if { ` + body + " }\n"
		for i := range fewestHinted {
			rules += fmt.Sprintf("deny contains \"%d\" if other\n", i)
		}
		if got := loadRules(t, rules).Decide(t.Context(), draft(refundView(smallBody))); got.Verdict != Deny || got.Err == nil {
			t.Errorf("with %s the decision is %+v", body, got)
		}
	}
}
