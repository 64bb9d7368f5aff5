package policy

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/envelope"
)

func TestDecisions(t *testing.T) {
	noMatch := Decision{Verdict: Ask, Asks: []envelope.Ask{{Group: DefaultGroup, Quorum: 1, Reason: noMatchReason}}}
	for name, c := range map[string]struct {
		rules string
		want  Decision
	}{
		"no rules": {"", noMatch},
		"no match": {`allow contains "a" if input.actor == "other"; summary := "s" if input.actor == "other"`, noMatch},
		"allow":    {`allow contains "b"; allow contains "a"`, Decision{Verdict: Allow, Reasons: []string{"a", "b"}}},
		"ask beats allow": {
			`allow contains "a"; ask contains {"reason": "r"}`,
			Decision{Verdict: Ask, Asks: []envelope.Ask{{Group: DefaultGroup, Quorum: 1, Reason: "r"}}},
		},
		"deny beats both": {
			`allow contains "a"; ask contains {"reason": "r", "within": "1h"}; deny contains "d"`,
			Decision{Verdict: Deny, Reasons: []string{"d"}},
		},
		"several asks": {
			`ask contains {"reason": "z", "group": "security", "within": "2h", "exclude_owner": true}
			ask contains {"reason": "y", "group": "finance", "quorum": 2, "within": "30m"}
			ask contains {"reason": "x"}
			ask contains {"reason": "x", "group": "default", "quorum": 1}`,
			Decision{Verdict: Ask, Within: 30 * time.Minute, Asks: []envelope.Ask{
				{Group: DefaultGroup, Quorum: 1, Reason: "x"},
				{Group: "finance", Quorum: 2, Reason: "y"},
				{Group: "security", Quorum: 1, Reason: "z", ExcludeOwner: true},
			}},
		},
		"summary and repeatable": {
			`allow contains "a"; summary := $"by {input.actor}"; default repeatable := false; repeatable if input.actor == "bot"`,
			Decision{Verdict: Allow, Reasons: []string{"a"}, Summary: "by bot", Repeatable: true},
		},
		"invalid text": {`deny contains base64.decode("/w==")`, Decision{Verdict: Deny, Reasons: []string{"\uFFFD"}}},
	} {
		t.Run(name, func(t *testing.T) {
			got := loadRules(t, strings.ReplaceAll(c.rules, "; ", "\n")).Decide(t.Context(), draft(`{}`))
			if !reflect.DeepEqual(got, c.want) {
				t.Errorf("got %+v, want %+v", got, c.want)
			}
		})
	}
}

func TestInput(t *testing.T) {
	p := loadRules(t, `allow contains json.marshal(input)`)
	const want = `{"acting_surface":"test/http","actor":"bot","arguments":{"é":["a\n",null,true,false,1.50,{}]},"operation":"http.request","target":%s,"task_id":"task-1"}`
	d := draft(` {"\u00e9": ["a\n", null, true, false, 1.50, {}]} `)
	sent := string(d.View)
	for target, wantTarget := range map[*envelope.Target]string{
		{Name: "n", Address: "a"}: `{"address":"a","labels":{},"name":"n"}`,
		{Name: "n", Address: "a", Credential: "c", User: "u", Trust: "t", Labels: map[string]string{"k": "v"}}: `{"address":"a","credential":"c","labels":{"k":"v"},"name":"n","trust":"t","user":"u"}`,
	} {
		d.Target = *target
		if got := p.Decide(t.Context(), d); got.Reasons[0] != fmt.Sprintf(want, wantTarget) {
			t.Errorf("input is %s", got.Reasons[0])
		}
	}
	if string(d.View) != sent {
		t.Errorf("the view was changed to %s", d.View)
	}
}

func wantFailure(t *testing.T, got Decision, want string) {
	t.Helper()
	if got.Verdict != Deny || got.Err == nil || len(got.Reasons) != 1 || !strings.Contains(got.Reasons[0], want) {
		t.Errorf("got %+v, want a failure that mentions %q", got, want)
	} else if len(got.Reasons[0]) > 2*longestFailure {
		t.Errorf("the reason has %d bytes", len(got.Reasons[0]))
	}
}

func TestFailuresDeny(t *testing.T) {
	const v = "input.arguments.json"
	for _, c := range []struct{ rules, value, want string }{
		{`deny contains "d" if to_number(` + v + `) > 1`, `"many"`, "evaluated: p.rego:2"},
		{`deny contains "d" if regex.match(` + v + `, "")`, `"(` + strings.Repeat("x", 1e5) + `"`, "regex.match"},
		{`deny contains "d" if to_number(` + v + `) > 1`, `"1e999999999"`, "to_number"},
		{`deny contains "d" if to_number(` + v + `) > 1`, `"1e-99999999"`, "to_number"},
		{`deny contains "d" if to_number(` + v + `) + 1 > 1`, `"0.` + strings.Repeat("1", 1e7) + `"`, "p.rego:2: eval_builtin_error: to_number: more than 400"},
		{`deny contains "d" if json.unmarshal(` + v + `) > 1`, `"1e999999999"`, "too big"},
		{`deny contains "d" if ` + v + ` > 1`, `1e999999999`, "the number at /json"},
		{`deny contains "d" if ` + v + ` > 1`, `-1E-999999999`, "the number at /json"},
		{`deny contains "d" if ` + v + ` > 1`, `1e99999999999999999999`, "the number at /json"},
		{`deny contains "d" if sum(` + v + `) > 1`, `[1,` + strings.Repeat("9", 1e6) + `]`, "the number at /json/1"},
		{`deny contains "d" if ` + v, `[1,`, "input.arguments"},
		{`deny contains "d" if ` + v, `1} {`, "text follows"},
		{"summary := \"a\"\nsummary := " + v, `"b"`, "conflicting values"},
		{`summary := ` + v, `1`, "summary must be a string"},
		{`repeatable := ` + v, `"yes"`, "true or false"},
		{`deny contains ` + v, `""`, "non-empty string"},
		{`allow contains ` + v, `true`, "non-empty string"},
		{`ask contains ` + v, `"r"`, "must be an object"},
		{`ask contains ` + v, `{}`, `needs the key "reason"`},
		{`ask contains ` + v, `{"reason":"r","quorom":2}`, `did you mean "quorum"`},
		{`ask contains ` + v, `{"reason":"r","quorum":0}`, "whole number"},
		{`ask contains ` + v, `{"reason":"r","quorum":1.5}`, "whole number"},
		{`ask contains ` + v, `{"reason":"r","quorum":"2"}`, "whole number"},
		{`ask contains ` + v, `{"reason":"r","group":null}`, "group"},
		{`ask contains ` + v, `{"reason":"r","within":"-1h"}`, "positive duration"},
		{`ask contains ` + v, `{"reason":"r","exclude_owner":1}`, "true or false"},
	} {
		t.Run(c.want, func(t *testing.T) {
			p := loadRules(t, c.rules+"\nallow contains \"a\"")
			wantFailure(t, p.Decide(t.Context(), draft(`{"json":`+c.value+`}`)), c.want)
		})
	}
}

func TestOnlyWhatIsBuiltCountsTowardTheLimit(t *testing.T) {
	p := loadRules(t, `allow contains "a" if input.arguments.json.amount`)
	list := func(objects int) string { return "[" + strings.Repeat(`{"a":0},`, objects) + "0]" }
	wantFailure(t, p.Decide(t.Context(), draft(refundView(`{"amount":`+list(mostTerms/3)+`}`))), "more than 300000 names and values")
	for _, body := range []string{`{"amount":` + list(mostTerms/3-10) + `}`, `{"amount":1,"other":` + list(mostTerms) + `}`} {
		if got := p.Decide(t.Context(), draft(refundView(body))); got.Verdict != Allow {
			t.Errorf("%.20s: %+v", body, got)
		}
	}
}

const endless = `allow contains "a" if {
	digits := numbers.range(1, 1000)
	digits[_] + digits[_] + digits[_] + digits[_] < 0
}`

func TestTimeoutDenies(t *testing.T) {
	p := loadRules(t, endless)
	p.timeout = time.Millisecond
	wantFailure(t, p.Decide(t.Context(), draft(`{}`)), "longer than 1ms")
}

func TestCancellationDenies(t *testing.T) {
	p := loadRules(t, endless)
	p.timeout = time.Hour
	ctx, cancel := context.WithCancel(t.Context())
	go cancel()
	if got := p.Decide(ctx, draft(`{}`)); got.Verdict != Deny || !errors.Is(got.Err, context.Canceled) {
		t.Errorf("got %+v", got)
	}
}

func TestNumbersAreExact(t *testing.T) {
	const view = `{"even":9007199254740992,"odd":9007199254740993,"round":21000000,"text":"9007199254740993","float":9007199254740993.0,"long":123456789012345678901234567891}`
	for _, claim := range []string{
		`a.odd != a.even`, `a.odd > a.even`, `a.odd - a.even == 1`, `a.float == a.odd`, `a.float != a.even`,
		`a.long > 123456789012345678901234567890`,
		`a.odd in {9007199254740993}`, `not a.odd in {9007199254740992}`, `count({a.odd, a.even}) == 2`,
		`not {9007199254740992: true}[a.odd]`,
		`to_number(a.text) == a.odd`, `to_number(a.text) != a.even`, `to_number(a.text) == 7 with to_number as 7`,
		`sprintf("%v %d %v", [a.odd, a.odd, a.round]) == "9007199254740993 9007199254740993 21000000"`,
		`$"{a.float} {a.round}" == "9007199254740993.0 21000000"`,
		`json.marshal(a.long) == "123456789012345678901234567891"`,
		`a.odd in data.json_ids`, `not a.even in data.json_ids`, `a.odd in data.yaml_ids`, `not a.even in data.yaml_ids`,
		// The manual warns of this one.
		`sprintf("%v", [a.float]) == "9.007199254740992e+15"`,
	} {
		p := loadFiles(t, files{
			"p.rego":    header + "import input.arguments.json as a\nallow contains \"holds\" if " + claim,
			"data.json": `{"json_ids": [9007199254740993]}`,
			"data.yaml": `yaml_ids: [9007199254740993]`,
		})
		if got := p.Decide(t.Context(), draft(refundView(view))); got.Verdict != Allow {
			t.Errorf("%s: %+v", claim, got)
		}
	}
}

func TestRuleIndexKeepsNumbersApart(t *testing.T) {
	p := loadRules(t, `allow contains "even" if input.arguments.json.id == 9007199254740992
		allow contains "odd" if input.arguments.json.id == 9007199254740993
		allow contains "hundred" if input.arguments.json.id == 100`)
	for id, want := range map[string]string{"9007199254740992": "even", "9007199254740993": "odd", "1e2": "hundred", "100.0": "hundred"} {
		if got := p.Decide(t.Context(), draft(refundView(`{"id":`+id+`}`))); !slices.Equal(got.Reasons, []string{want}) {
			t.Errorf("%s: got %+v, want %s", id, got, want)
		}
	}
}

func TestStarterDecidesConcurrently(t *testing.T) {
	p := loadStarter(t)
	var group sync.WaitGroup
	for worker := range 8 {
		group.Go(func() {
			for i := range 100 {
				amount, want := 4600+worker*100+i, Allow
				if amount > 5000 {
					want = Ask
				}
				got := p.Decide(t.Context(), draft(refundView(fmt.Sprintf(`{"amount":%d}`, amount))))
				if got.Verdict != want || got.Summary != fmt.Sprintf("Refund %d cents", amount) {
					t.Errorf("%d: %+v", amount, got)
				}
			}
		})
	}
	group.Wait()
}

// Rego's own tests cannot keep a number's spelling, or leave input unbuilt.
func TestStarterAsksAboutOddBodies(t *testing.T) {
	p := loadStarter(t)
	want := []envelope.Ask{{Group: DefaultGroup, Quorum: 1, Reason: "large or full refund"}}
	for _, body := range []string{
		`{"amount":null}`, `{"amount":true}`, `{"amount":-1}`, `{"amount":-0}`, `{"amount":"12"}`, `{"amount":12.5}`,
		`{"amount":100.0}`, `{"amount":500000e-2}`, `{"amount":9007199254740993}`, `{}`, `[{"amount":1}]`, `null`, `"amount"`,
	} {
		if got := p.Decide(t.Context(), draft(refundView(body))); !slices.Equal(got.Asks, want) || got.Summary == "" {
			t.Errorf("%s: %+v", body, got)
		}
	}
}

func TestWhatAnAgentSendsCannotSlipPastADenial(t *testing.T) {
	for name, c := range map[string]struct{ condition, view string }{
		"a backslash before a glob's delimiter": {`glob.match("*.exe", [], input.arguments.json.file)`, `{"json":{"file":"setup\\.exe"}}`},
		"a repeated member":                     {`not object.subset(input.arguments.json.signed, {"legal", "security"})`, `{"json":{"signed":["legal","legal"]}}`},
		"a long fraction":                       {`input.arguments.json.amount > 5000.10`, `{"json":{"amount":5000.1000000000000000000010}}`},
		"keys that share a hash": {
			`asked := {pair: true | some pair in input.arguments.json.pairs}; asked[["db", "drop"]]`,
			`{"json":{"pairs":[["drop","db"],["db","drop"],["drop","db"]]}}`,
		},
	} {
		p := loadRules(t, `allow contains "all"`+"\n"+`deny contains "it" if { `+c.condition+` }`)
		if got := p.Decide(t.Context(), draft(c.view)); got.Verdict != Deny || got.Err != nil {
			t.Errorf("%s: the decision is %+v", name, got)
		}
	}
}
