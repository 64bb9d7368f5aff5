package policy

import (
	"encoding/json/jsontext"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/envelope"
)

func TestPinsAndBudgetsComeWithTheDecision(t *testing.T) {
	d := loadRules(t, `
pin contains {"name": "charge", "read": {"path": sprintf("/c/%d", [input.arguments.json.id]), "method": "GET"}, "fields": {"/json/b", "/json/a"}, "if_match": false}

budget contains {"name": "refunds", "amount": input.arguments.json.amount, "limit": 10000, "per": "24h", "group": "finance"}
`).Decide(t.Context(), draft(refundView(`{"id":9007199254740993,"amount":250}`)))
	pin := Pin{"charge", Read{Arguments: jsontext.Value(`{"method":"GET","path":"/c/9007199254740993"}`)}, []string{"/json/a", "/json/b"}, new(false)}
	budget := Budget{"refunds", 250, 10000, 24 * time.Hour, envelope.Ask{Group: "finance", Quorum: 1}}
	if !reflect.DeepEqual(d.Pins, []Pin{pin}) || !reflect.DeepEqual(d.Budgets, []Budget{budget}) {
		t.Errorf("got %+v", d)
	}
}

func TestAnOddAmountDeniesRatherThanEscapingItsBudget(t *testing.T) {
	p := loadRules(t, `
allow contains "all" if input.actor == "bot"

budget contains {"name": "refunds", "amount": input.arguments.json.amount, "limit": 100, "per": "1h"}
`)
	for _, amount := range []string{"-5", "null", `"5"`, "0.5", "9007199254740992"} {
		if d := p.Decide(t.Context(), draft(refundView(`{"amount":`+amount+`}`))); d.Verdict != Deny || !strings.Contains(d.Reasons[0], "amount") {
			t.Errorf("%s: %+v", amount, d)
		}
	}
}

func TestVerifySeesTheResultOnlyIfThereIsOne(t *testing.T) {
	p := loadRules(t, `
verify := {"read": {"path": "/one"}, "expect": {"/json/id": input.result.json.id}, "within": "1m"} if {
	input.result.status == 200
} else := {"read": {"path": "/all"}, "expect": {"/json/found": true}} if {
	not input.result
}
`)
	for result, want := range map[string]*Verification{
		`{"status":200,"json":{"id":9007199254740993}}`: {Read{"", []byte(`{"path":"/one"}`)}, map[string]jsontext.Value{"/json/id": []byte("9007199254740993")}, time.Minute},
		`{"status":400}`: nil,
		``:               {Read{"", []byte(`{"path":"/all"}`)}, map[string]jsontext.Value{"/json/found": []byte("true")}, usualReadBack},
	} {
		d := draft(refundView(`{}`))
		if result != "" {
			d.Result = []byte(result)
		}
		if got, err := p.Verification(t.Context(), d); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", result, got, err)
		}
	}
}

func TestSlipsInEffectRulesFailAtLoad(t *testing.T) {
	const read = `"read": {"method": "GET", "path": "/x"}`
	for rule, want := range map[string]string{
		`pin := {"name": "n"}`: "wrong form",
		`pin contains {"name": "n", ` + read + `, "field": ["/a"]}`:           `did you mean "fields"`,
		`pin contains {"name": "n", ` + read + `, "fields": ["json.sha"]}`:    "a JSON pointer",
		`pin contains {"name": "n", ` + read + `, "fields": []}`:              "a list such as",
		`pin contains {"name": "n", "read": "/x", "fields": ["/json/a"]}`:     "arguments as in a proposal",
		`verify := {` + read + `, "expect": {"/merged": true}}`:               `its JSON is "/json/merged"`,
		`verify := {` + read + `, "expect": {"/headers/ETag": "1"}}`:          "lower case",
		`verify := {` + read + `}`:                                            `needs the key "expect"`,
		`verify := {` + read + `, "expect": {}}`:                              "an object such as",
		`budget contains {"name": "n", "amount": 1, "limit": 5, "per": "1d"}`: "duration",
		`deny contains "r" if input.result.status == 500`:                     "only for verify",
	} {
		if _, err := Load(write(t, t.TempDir(), files{"p.rego": header + rule})); err == nil || !strings.Contains(err.Error(), "p.rego:2: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", rule, err, want)
		}
	}
}
