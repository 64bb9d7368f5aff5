package policy

import (
	"encoding/json/jsontext"
	"errors"
	"math/big"
	"strings"
	"testing"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/util"
)

// Our conversion gives the value that OPA's own would.
func FuzzJSONToRego(f *testing.F) {
	f.Add(`{"b":[1.50,-0,9007199254740993,"\u00e9\n",null,true,{}],"a":{"":[]}}`)
	f.Add(`{"a":1,"a":2}`)
	f.Add("[1e401]\u0085")
	f.Add("1\f")
	f.Fuzz(func(t *testing.T, text string) {
		got, err := parseJSON([]byte(text))
		if valid := jsontext.Value(text).IsValid(); err != nil || !valid {
			if err == nil || valid && !errors.Is(err, errHugeNumber) {
				t.Fatalf("%q, which is valid: %t, gives %v", text, valid, err)
			}
			return
		}
		var decoded any
		check(t, util.UnmarshalJSON([]byte(text), &decoded))
		if want := ast.MustInterfaceToValue(decoded); got.String() != want.String() {
			t.Fatalf("%q becomes %s, and for OPA %s", text, got, want)
		}
	})
}

// A rule compares a payload's number by its exact value, or nothing is allowed.
func FuzzNumbers(f *testing.F) {
	for _, number := range []string{"5000", "5000.0000000000000000000001", "5e3", "-0.0", "18446744073709551617", "1E-400", "1e999999999"} {
		f.Add(number)
	}
	p := loadRules(f, `allow contains "small" if { input.arguments.json.amount > 0; input.arguments.json.amount <= 5000 }`)
	f.Fuzz(func(t *testing.T, number string) {
		if value := jsontext.Value(number); value.Kind() != '0' || !value.IsValid() || strings.TrimSpace(number) != number {
			t.Skip()
		}
		want := false
		if computable([]byte(number)) {
			exact, _ := new(big.Rat).SetString(number)
			want = exact.Sign() > 0 && exact.Cmp(big.NewRat(5000, 1)) <= 0
		}
		if got := p.Decide(t.Context(), draft(refundView(`{"amount":`+number+`}`))); (got.Verdict == Allow) != want {
			t.Fatalf("%s is decided as %+v", number, got)
		}
	})
}
