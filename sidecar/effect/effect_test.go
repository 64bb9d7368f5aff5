package effect

import (
	"encoding/json/jsontext"
	"slices"
	"strings"
	"testing"
)

var result = jsontext.Value(`{"status":200,"json":{"id":9007199254740993,"n":1.50,"big":1e999999999,"nil":null,"a/b":"\u0078",
	"data":[{"amount":5,"charge":"one"},{"amount":7,"charge":"two"}]}}`)

func TestUnmet(t *testing.T) {
	for _, c := range []struct{ pointer, want, unmet string }{
		{"/json/id", "9007199254740993", ""},
		{"/json/id", "9007199254740992", "/json/id is 9007199254740993, not 9007199254740992"},
		{"/json/n", "1.5", ""},
		{"/json/n", `"1.50"`, `/json/n is 1.50, not "1.50"`},
		{"/json/big", "1", "/json/big is 1e999999999, not 1"},
		{"/json/nil", "null", ""},
		{"/json/absent", "null", "/json/absent is missing, not null"},
		{"/json/a~1b", `"x"`, ""},
		{"/json/data/1/charge", `"two"`, ""},
		{"/json/data/01/charge", `"two"`, `/json/data/01/charge is missing, not "two"`},
		{"/json/data/*", `{"charge":"two","amount":7}`, ""},
		{"/json/data/*", `{"amount":5,"charge":"two"}`, `nothing at /json/data/* is {"amount":5,"charge":"two"}`},
		{"/json/data", `[{"amount":5}]`, `/json/data is [{"amount":5,"charge":"one"},{"amount":7,"charge":"two"}], not [{"amount":5}]`},
	} {
		if got := strings.Join(Unmet(result, map[string]jsontext.Value{c.pointer: []byte(c.want)}), ";"); got != c.unmet {
			t.Errorf("%s = %s: got %q, want %q", c.pointer, c.want, got, c.unmet)
		}
	}
}

func TestAPinNoticesEveryChangeButSpelling(t *testing.T) {
	fields, err := Take(result, []string{"/json/id", "/json/data/0", "/json/nil"})
	if err != nil {
		t.Fatal(err)
	}
	pin := Pin{Fields: fields}
	for later, want := range map[string][]string{
		`{"json":{"nil":null,"id":9007199254740993,"data":[{"charge":"\u006fne", "amount":5}]}}`: nil,
		`{"json":{"id":9007199254740992,"data":[{"amount":5,"charge":"one","new":1}]}}`: {
			`/json/data/0 was {"amount":5,"charge":"one"} and is now {"amount":5,"charge":"one","new":1}`,
			"/json/id was 9007199254740993 and is now 9007199254740992",
			"/json/nil was null and is now missing",
		},
	} {
		if got := pin.Moved([]byte(later)); !slices.Equal(got, want) {
			t.Errorf("%s: moved %q", later, got)
		}
	}
	for _, pointer := range []string{"/json/misspelt", "/json/data/*"} {
		if _, err := Take(result, []string{pointer}); err == nil {
			t.Errorf("%s was pinned", pointer)
		}
	}
}

func TestAMissingFieldSaysWhatCameInstead(t *testing.T) {
	for answer, want := range map[string]string{
		`{"status":404,"json":{}}`:       "(the read got HTTP 404)",
		`{"status":200,"body":"<html>"}`: "(the answer is not JSON)",
	} {
		_, err := Take([]byte(answer), []string{"/json/n"})
		unmet := Unmet([]byte(answer), map[string]jsontext.Value{"/json/n": []byte("1")})
		if err == nil || !strings.HasSuffix(err.Error(), want) || !strings.HasSuffix(unmet[0], want) {
			t.Errorf("%s: got %v and %q", answer, err, unmet)
		}
	}
}
