package policy

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func wantRefusal(t *testing.T, dir string, wants ...string) {
	t.Helper()
	p, err := Load(dir)
	if p != nil || err == nil {
		t.Fatal("the policy loaded")
	}
	for _, want := range wants {
		if !strings.Contains(err.Error(), want) {
			t.Errorf("%q is missing from: %v", want, err)
		}
	}
}

func TestBadRulesFailAtLoad(t *testing.T) {
	for _, c := range []struct{ rule, want string }{
		{`allow := true`, `allow contains "the reason"`},
		{`default allow := false`, "remove this line"},
		{`deny if { input.actor == "bot" }`, `deny contains "the reason"`},
		{`deny[reason] if reason := "r"`, `deny contains "the reason"`},
		{`deny[reason] { reason := "r" }`, `deny contains "the reason"`},
		{`deny.more contains "r"`, "wrong form"},
		{`deny(x) := x`, "wrong form"},
		{`summary contains "s"`, "wrong form"},
		{`summary if true`, "must be a string"},
		{`summary := "s" if { input.actor == "bot" } else := 1`, "must be a string"},
		{`repeatable := "yes"`, "true or false"},
		{`allow contains ""`, "non-empty string"},
		{`deny contains {"msg": input.actor}`, "non-empty string"},
		{`ask contains "r"`, "must be an object"},
		{`ask contains {"group": input.actor}`, `needs the key "reason"`},
		{`ask contains {"reason": input.actor, "quorom": 2}`, `did you mean "quorum"`},
		{`ask contains {"reason": input.actor, "quorum": "2"}`, "whole number"},
		{`ask contains {"reason": "r", "within": "2 days"}`, "positive duration"},
		{`denny contains "r"`, `did you mean "deny"`},
		{`Deny contains "r"`, `did you mean "deny"`},
		{`test_it if true`, "_test.rego"},
		{`deny contains "r" if http.send({"url": input.actor})`, "http.send is not available"},
		{`deny contains "r" if net.lookup_ip_addr(input.actor)`, "is not available"},
		{`deny contains "r" if time.now_ns() > 0`, "is not available"},
		{`deny contains "r" if rand.intn("a", 2) > 0`, "is not available"},
		{`deny contains "r" if opa.runtime().env`, "is not available"},
		{`deny contains "r" if crypto.x509.parse_and_verify_certificates(input.actor)`, "is not available"},
		{`deny contains "r" if { upper("a") with upper as uuid.rfc4122 }`, "uuid"},
		{`deny contains "r" if input.argument.method`, `did you mean "arguments"`},
		{`deny contains "r" if input.target.label.env`, `did you mean "labels"`},
		{`deny contains "r" if input.actor in data.blocked`, "data.blocked is defined by no rule"},
		{`deny contains "r" if input.arguments.metod == "PUT"`, `did you mean "method"`},
		{`deny contains "r" if input.arguments.body.amount > 5000`, `input.arguments.json`},
		{`deny contains "r" if input.arguments.headers["X-Force"]`, `write "x-force"`},
		{`deny contains "r" if { h := input.arguments.headers; h["X-Force"] }`, `write "x-force"`},
		{`deny contains "r" if input.arguments.query.force == "true"`, `write "value" in it`},
		{`deny contains "r" if input.arguments.query.force != "true"`, `array of strings`},
		{`deny contains "r" if input.arguments.query.force == [true]`, `array of strings`},
		{`deny contains "r" if input.arguments.form.amount > 5000`, `lib.form_number`},
		{`deny contains "r" if input.arguments.form.amount[0] > 5000`, `compare it with a string`},
		{`deny contains "r" if input.arguments.query.force in {"1", "true"}`, `array of strings`},
		{`deny contains "r" if "force" in input.arguments.query`, `look up a name`},
		{`deny contains "r" if "admin" in input.arguments.path`, `contains`},
		{`deny contains "r" if input.actor.name == "x"`, `input.actor is a string`},
		{`deny contains "r" if input.arguments.segments.id`, `is an array of strings`},
		{`deny contains "r" if input.target.labels.live == true`, `compare it with a string`},
		{`deny contains "r" if [input.actor, input.arguments.method] == ["bot", "put"]`, `write "PUT"`},
		{`deny contains "r" if [input.actr, 1] == ["bot", 1]`, `did you mean "actor"`},
		{`deny contains "r" if count([1 | input.arguments.graphql.field[_]]) > 0`, `did you mean "fields"`},
		{`deny contains "r" if every s in input.arguments.segmnts { s }`, `did you mean "segments"`},
		{`deny contains "r" if data.lib.is_id(input.actor)`, `"countersign init" writes`},
		{`deny contains "r" if lib.is_id(input.actor)`, `import data.lib`},
		{`deny contains "r" if input.actor in data.lib.admins`, `"countersign init" writes`},
		{`summary := $"by {input.actr}"`, `did you mean "actor"`},
		{`deny contains input.actr`, `did you mean "actor"`},
		{`deny contains "r" if upper(1)`, "invalid argument"},
		{`deny contains "r" if nothing`, "nothing"},
		{`deny contains "r" if )`, "unexpected"},
	} {
		t.Run(c.rule, func(t *testing.T) {
			wantRefusal(t, write(t, t.TempDir(), files{"p.rego": header + c.rule}), "p.rego:2: ", c.want)
		})
	}
}

func TestSoundUsesOfInputLoadAndMatch(t *testing.T) {
	d := draft(`{"method":"POST","path":"/v1/refunds","segments":["v1","refunds"],"headers":{"x-force":["1"]},"query":{"Force":["true"]},
		"doubts":["key_case"],"body":{"length":9},"json":{"Amount":1},"json_lines":[{"a":1}]}`)
	for _, claim := range []string{
		`[input.target.name, input.arguments.method, input.arguments.path] == ["payments", "POST", "/v1/refunds"]`,
		`input.arguments.query.Force == ["true"]`, `"true" in input.arguments.query.Force`, `input.arguments.headers["x-force"][_] == "1"`,
		`["v1", _] = input.arguments.segments`, `input.arguments.body.length < 10`, `input.actor != null`, `"key_case" in input.arguments.doubts`,
		`input.arguments.json.Amount in {1, "1"}`, `input.arguments.json_lines[0].a == 1`, `input.arguments.method in ["POST"]`,
		`some name, values in input.arguments.query; values[0] == "true"; name == "Force"`, `input.target[_] == "payments"`, `"prod" in input.target.labels`,
	} {
		if got := loadRules(t, `deny contains "r" if { `+claim+` }`).Decide(t.Context(), d); got.Verdict != Deny || got.Err != nil {
			t.Errorf("%s: %+v", claim, got)
		}
	}
}

func TestBadFoldersFailAtLoad(t *testing.T) {
	const deny = `deny contains "r"`
	for name, c := range map[string]struct {
		content files
		want    string
	}{
		"empty":             {files{}, `"package countersign"`},
		"only tests":        {files{"p_test.rego": header}, `"package countersign"`},
		"misspelt package":  {files{"a.rego": "package lib", "p.rego": "package countersing\n" + deny}, "p.rego:1"},
		"stray package":     {files{"p.rego": header, "q.rego": "package countersing\n" + deny}, "q.rego:2: deny in package countersing"},
		"subpackage":        {files{"p.rego": header, "q.rego": "package countersign.pay\n" + deny}, "q.rego:2"},
		"rule as a package": {files{"p.rego": header, "q.rego": "package countersign.deny\nr := 1"}, "q.rego:2"},
		"imported, unused":  {files{"p.rego": header + "import data.q\nsummary := q.s", "q.rego": "package q\ns := \"s\"\n" + deny}, "q.rego:3"},
		"empty module":      {files{"p.rego": header, "q.rego": ""}, "q.rego"},
		"empty JSON":        {files{"p.rego": header, "a/data.json": ""}, "empty"},
		"empty YAML":        {files{"p.rego": header, "a/data.yaml": ""}, "empty"},
		"bad YAML":          {files{"p.rego": header, "data.yaml": "a: [1"}, "data.yaml"},
		"repeated JSON key": {files{"p.rego": header, "data.json": `{"a":1,"a":2}`}, "duplicate"},
		"repeated YAML key": {files{"p.rego": header, "data.yaml": "a: 1\na: 2"}, "data.yaml"},
		"data is a list":    {files{"p.rego": header, "data.json": `[]`}, "must be an object"},
		"data twice":        {files{"p.rego": header, "data.json": `{"a":{"b":1}}`, "a/data.json": `{"b":2}`}, "another data file"},
		"data as a verdict": {files{"p.rego": header, "countersign/data.json": `{"deny":["r"]}`}, "write it as a rule"},
		"data over a rule":  {files{"p.rego": header + "x := \"s\"\nsummary := x", "countersign/data.json": `{"x":1}`}, "conflict"},
	} {
		t.Run(name, func(t *testing.T) { wantRefusal(t, write(t, t.TempDir(), c.content), c.want) })
	}

	dir := write(t, t.TempDir(), files{"p.rego": header})
	wantRefusal(t, filepath.Join(dir, "absent"), "absent")
	wantRefusal(t, filepath.Join(dir, "p.rego"), "name the folder")
	check(t, os.Symlink("gone", filepath.Join(dir, "link")))
	wantRefusal(t, dir, "link")
	check(t, os.Symlink(".", filepath.Join(dir, "gone")))
	wantRefusal(t, dir, "a folder that contains it")
}

func TestOnlyTheMisspeltRuleIsBlamed(t *testing.T) {
	_, err := Load(write(t, t.TempDir(), files{"p.rego": header + "helper if input.actor\ndenny contains \"r\" if helper"}))
	if err == nil || !strings.Contains(err.Error(), "denny") || strings.Contains(err.Error(), "helper") {
		t.Errorf("got %v", err)
	}
}

func TestSubfoldersAndData(t *testing.T) {
	p := loadFiles(t, files{
		"p.rego":               header + "deny contains reason if some reason in data.teams[_].deny\ndeny contains data.top",
		"more/q.rego":          header + "# METADATA\n# title: titled\ndeny contains rego.metadata.rule().title",
		"teams/pay.rego":       "package teams.pay\ndeny contains data.limits.pay.reason\nspare := 1",
		"data.json":            `{"top": "from JSON", "limits": {"other": 1}}`,
		"limits/pay/data.yaml": "reason: from YAML",
	})
	if got := p.Decide(t.Context(), draft(`{}`)); !slices.Equal(got.Reasons, []string{"from JSON", "from YAML", "titled"}) {
		t.Errorf("got %+v", got)
	}
}

func TestID(t *testing.T) {
	const rules, data = header + "allow contains `two\nlines` if data.a.on\n", "{\"on\": true}\n"
	manifest := fmt.Sprintf("%x  a.rego\n%x  a/data.json\n", sha256.Sum256([]byte(rules)), sha256.Sum256([]byte(data)))
	id := fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(manifest)))
	windows := func(text string) string { return "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n") }

	for name, content := range map[string]files{
		"clean":        {"a.rego": rules, "a/data.json": data},
		"CRLF and BOM": {"a.rego": windows(rules), "a/data.json": windows(data)},
		"other files": {
			"a.rego": rules, "a/data.json": data, "a_test.rego": "?", ".a.rego.swp": "?", "a.rego~": "?",
			"#a.rego#": "?", ".#a.rego": "?", "a.rego.bak": "?", ".git/b.rego": "?", "README.md": "?", "b.json": "?",
		},
	} {
		p := loadFiles(t, content)
		if got := p.Decide(t.Context(), draft(`{}`)); p.ID() != id || !slices.Equal(got.Reasons, []string{"two\nlines"}) {
			t.Errorf("%s: id %s, decision %+v", name, p.ID(), got)
		}
	}
	for name, content := range map[string]files{
		"other rules": {"a.rego": rules + "#", "a/data.json": data},
		"other data":  {"a.rego": rules, "a/data.json": "{}"},
		"other name":  {"b.rego": rules, "a/data.json": data},
	} {
		if loadFiles(t, content).ID() == id {
			t.Errorf("%s: same id", name)
		}
	}
}
