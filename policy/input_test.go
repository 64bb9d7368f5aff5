package policy

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
)

// readers are the ways in which Rego can reach input. P and Q stand for paths.
var readers = []string{
	`deny contains json.marshal(P)`,
	`deny contains "absent" if not P`,
	`deny contains "equal" if P <= Q`,
	`deny contains "indexed" if P == "a"`,
	`deny contains "member" if P in {"a", 1}`,
	`deny contains "contains" if 1 in P`,
	`deny contains json.marshal(k) if some k, _ in P`,
	`deny contains json.marshal(P[_].a)`,
	`deny contains json.marshal(P[Q])`,
	`deny contains json.marshal([P, Q][_].a)`,
	`deny contains json.marshal(x.a) if x := P`,
	`deny contains json.marshal(x) if { {"a": x} = P }`,
	`deny contains json.marshal(x) if { [_, x] = P }`,
	`deny contains json.marshal([x | x := P.a])`,
	`deny contains json.marshal({k: Q | P[k]})`,
	`deny contains $"value {P}"`,
	`deny contains "every" if every x in P { x != Q }`,
	`deny contains json.marshal(path) if walk(P, [path, _])`,
	`deny contains json.marshal(object.get(input, ["arguments", "json", "a"], 0))`,
	`deny contains json.marshal(input[k].json.a) if k := "arguments"`,
	`deny contains json.marshal(input.target.labels) if P`,
	`deny contains input.target.labels.env if P`,
	"import input.arguments.json.a as alias\ndeny contains json.marshal(alias.b)",
	"f(x) := x.a\ndeny contains json.marshal(f(P))",
	"r := P if { Q } else := input.arguments.json.b\ndeny contains json.marshal(r)",
	"s := P\nr := 1 if { Q } else := s\ndeny contains json.marshal(r)",
	"r[P].x := Q\ndeny contains $\"{r}\"",
	"r[P] contains Q\ndeny contains $\"{r}\"",
	"r := P\ndeny contains x if { x := json.marshal(r) with input.arguments.json.a as Q }",
	"r := P\ndeny contains x if { x := json.marshal(r) with input.arguments.json.a.b as 1 }",
	"r := P\ndeny contains x if { x := json.marshal(r) with input as {\"arguments\": {\"json\": Q}} }",
	"f(_) := 1\ng(_) := P\ndeny contains x if { x := json.marshal(f(1)) with f as g }",
}

type generator struct{ *rand.Rand }

func (g generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g generator) path() string {
	path := "input.arguments.json"
	for range 1 + g.IntN(3) {
		path += g.pick(".a", ".a", ".a", ".b", ".b", `["0"]`, "[0]")
	}
	return path
}

func (g generator) object(depth int) string {
	var fields []string
	for _, name := range []string{g.pick(`"a"`, `"\u0061"`), `"b"`, `"0"`} {
		if g.IntN(5) > 0 {
			fields = append(fields, name+":"+g.value(depth-1))
		}
	}
	return "{" + strings.Join(fields, ",") + "}"
}

func (g generator) value(depth int) string {
	switch kind := g.IntN(5); {
	case depth == 0 || kind == 0:
		return g.pick(`"a"`, `"b"`, "0", "1", "null", "true", "false", "[]")
	case kind == 1:
		return "[" + g.value(depth-1) + "," + g.value(depth-1) + "]"
	}
	return g.object(depth)
}

func TestSelectingInputChangesNoDecision(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(1, 2))}
	for _, reader := range readers {
		matches := 0
		for range 20 {
			rules := header + strings.NewReplacer("P", g.path(), "Q", g.path()).Replace(reader) +
				fmt.Sprintf("\nrepeatable if %s == 1", g.path())
			selective, err := compile("", []source{{"p.rego", []byte(rules)}})
			if err != nil {
				t.Fatalf("%s\n%v", rules, err)
			}
			complete := *selective
			complete.decision = &question{complete.decision.query, everything}
			for range 30 {
				d := draft(`{"json":` + g.object(4) + "}")
				got, want := selective.Decide(t.Context(), d), complete.Decide(t.Context(), d)
				if !reflect.DeepEqual(got, want) {
					t.Fatalf("%s\non %s\ngot  %+v\nwant %+v", rules, d.View, got, want)
				}
				if want.Verdict == Deny && want.Err == nil {
					matches++
				}
			}
		}
		if matches == 0 {
			t.Errorf("never matched: %s", reader)
		}
	}
}

func TestUnreadInputIsNotBuilt(t *testing.T) {
	input, err := inputOf(draft(refundView(smallBody)), loadFiles(t, files{
		"p.rego":   header + `allow contains "a" if input.arguments.json.amount`,
		"lib.rego": "package lib\nunused := input",
	}).decision.reads)
	check(t, err)
	if want := `{"arguments": {"json": {"amount": 1200}}}`; input.String() != want {
		t.Errorf("got %s, want %s", input, want)
	}
}
