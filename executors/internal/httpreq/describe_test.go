package httpreq

import (
	"slices"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors/internal/protocol"
)

func actionOf(r *Request) *envelope.Action {
	return &envelope.Action{Arguments: r.Arguments(), Target: envelope.Target{Address: "https://api.example.com/base"}}
}

func TestACardShowsAllThatIsSent(t *testing.T) {
	body := "note=" + strings.Repeat("a", 5000) + "&to=a%0Aamount+%3D+1"
	r := prepare(t, call("POST", "/%61?q=a+b", body, "Content-Type", typeForm, "X-Tag", "1", "X-Tag", "2"))
	got, err := Describe(actionOf(r), r.Payload())
	want := []protocol.Field{
		{Name: "Method", Value: "POST"},
		{Name: "URL", Value: "https://api.example.com/base/%61?q=a+b"},
		{Name: "Path, decoded", Value: "/a", Derived: true},
		{Name: "Query, decoded", Value: "q = a b", Derived: true},
		{Name: "Headers", Value: "content-type: " + typeForm + "\nuser-agent: countersign\nx-tag: 1\nx-tag: 2"},
		{Name: "Body", Value: body},
		{Name: "Form, decoded", Value: "note = " + strings.Repeat("a", 5000) + "\n" + `to = "a\namount = 1"`, Derived: true},
	}
	if err != nil || got.Headline != "POST /%61" || !slices.Equal(got.Fields, want) {
		t.Errorf("got %.100v, %v", got, err)
	}
}

func TestACardEndsWithTheMostReadableBody(t *testing.T) {
	for body, want := range map[string]protocol.Field{
		"\xffrm":                              {Name: "Body, as far as it is text", Value: `\xFFrm`},
		"a\x00\u202e":                         {Name: "Body", Value: "a\x00\u202e"},
		`{"\u0061":9007199254740993,"b":1.0}`: {Name: "Body, unescaped", Value: `{"a":9007199254740993,"b":1.0}`, Derived: true},
	} {
		r := prepare(t, post(body))
		if got, err := Describe(actionOf(r), r.Payload()); err != nil || got.Fields[len(got.Fields)-1] != want {
			t.Errorf("%q: got %v, %v", body, got, err)
		}
	}
}

func TestACardIsNeverDrawnFromOtherBytes(t *testing.T) {
	for bound, other := range map[string]string{"a": "b", "b": "", "": "a"} {
		if _, err := Describe(actionOf(prepare(t, post(bound))), []byte(other)); err == nil {
			t.Errorf("%q passed for %q", other, bound)
		}
	}
}
