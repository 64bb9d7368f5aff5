package sshreq

import (
	"encoding/json/jsontext"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors/internal/protocol"
)

var limits = protocol.Limits{Payload: 10}

func prepare(t *testing.T, arguments string) *Request {
	t.Helper()
	r, err := Prepare(jsontext.Value(arguments), limits)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}

func TestTheDigestCoversArgvCommandAndStdin(t *testing.T) {
	r := prepare(t, `{"stdin":"a","argv":["tee","it's <\u2028>",""]}`)
	const want = `{"argv":["tee","it's <` + "\u2028" + `>",""],"command":"exec tee 'it'\\''s <` + "\u2028" + `>' ''",` +
		`"stdin":{"length":1,"sha256":"ca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb"}`
	equal(t, "the arguments", string(r.Arguments()), want+"}")
	equal(t, "the view", string(r.View()), want+`,"doubts":[]}`)
	canonical := r.Arguments().Clone()
	equal(t, "canonicalising", canonical.Canonicalize(), nil)
	equal(t, "the canonical form", string(canonical), want+"}")
	equal(t, "the same in base64", prepare(t, `{"stdin_base64":"YQ==","argv":["tee","it's <\u2028>",""]}`), r)

	restored, err := Restore(jsontext.Value(strings.Replace(want+"}", "exec tee", "exec rm", 1)), []byte("a"), limits)
	equal(t, "restoring", err, nil)
	equal(t, "a request restored from an altered command", restored, r)
}

func TestRefusals(t *testing.T) {
	for arguments, want := range map[string]string{
		``:                             `missing; send an object such as {"argv"`,
		`{}`:                           `"/arguments/argv": missing`,
		`{"argv":[]}`:                  `"/arguments/argv": missing`,
		`{"argv":"ls -l"}`:             `must be an array`,
		`{"argv":[""]}`:                `"/arguments/argv/0": the program's name is empty`,
		`{"argv":["ls",null]}`:         `"/arguments/argv/1": must be a string`,
		`{"argv":["ls",1]}`:            `"/arguments/argv/1": must be a string`,
		`{"argv":["ls","a\u0000"]}`:    `"/arguments/argv/1": no program can be given a NUL`,
		`{"argv":["ls","\ud800"]}`:     `/arguments/argv/1`,
		`{"argv":["ls"],"command":""}`: `unknown field`,
		`{"argv":["ls"],"stdin":"a","stdin_base64":"YQ=="}`:          `stdin is given too`,
		`{"argv":["ls"],"stdin":"12345678901"}`:                      `11 bytes is over the limit of 10`,
		`{"argv":["` + strings.Repeat("'", LongestCommand/2) + `"]}`: `over the limit of 65536; send long text as stdin`,
	} {
		family := protocol.ErrInvalid
		if strings.Contains(want, "over the limit") {
			family = protocol.ErrTooLarge
		}
		if _, err := Prepare(jsontext.Value(arguments), limits); !errors.Is(err, family) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s: got %v, want %q", arguments, err, want)
		}
	}
}

func TestDoubts(t *testing.T) {
	for line, want := range map[string][]string{
		"kubectl get pods": nil, "sh -c id": nil, "grep eval": nil, "tee out <": nil, "sudo tee -i out <": nil, "sudo -u app tee out <": nil,
		"eval id": {shellBuiltin}, ". script": {shellBuiltin}, "exec sh <": {shellBuiltin, stdinScript},
		"bash <": {stdinScript}, "/usr/bin/python3.12 - <": {stdinScript}, "kubectl exec -i web -- sh <": {stdinScript},
		"sudo -u app -i <": {stdinScript}, "xargs <": {stdinScript}, "awk --file=/dev/stdin <": {stdinScript},
	} {
		words, stdin, _ := strings.Cut(line, " <")
		if words != line {
			stdin = "id"
		}
		r, err := build(strings.Fields(words), []byte(stdin), limits)
		equal(t, line, err, nil)
		equal(t, line, r.view().Doubts, want)
		equal(t, "the sentences for "+line, len(r.Doubts()), len(want))
		equal(t, "a second view of "+line, r.Unread() != nil, want != nil)
	}
	equal(t, "the second view", string(prepare(t, `{"argv":["eval","id"]}`).Unread()), `{"argv":[],"command":"","doubts":["shell_builtin"]}`)
}

func TestDescribe(t *testing.T) {
	long := strings.Repeat("x", 5000)
	r := prepare(t, `{"argv":["tee","`+long+`","it's\n3: last",""],"stdin_base64":"aWT/"}`)
	a := &envelope.Action{Arguments: r.Arguments()}
	got, err := Describe(a, r.Payload())
	equal(t, "the error", err, nil)
	equal(t, "the card", got, protocol.Description{Headline: "tee " + long[:96] + "…", Fields: []protocol.Field{
		{Name: "Command", Value: stopCsh + "exec tee " + long + ` 'it'\''s` + "\n3: last' ''"},
		{Name: "Arguments, unquoted", Value: "0: tee\n1: " + long + "\n2: it's\n | 3: last\n3 is empty", Derived: true},
		{Name: "Stdin (binary)", Value: "3 bytes, sha256:" + r.digested.Stdin.SHA256},
		{Name: "Stdin, as far as it is text", Value: `id\xFF`},
	}})
	equal(t, "the headline", Headline(a), got.Headline)
	_, err = Describe(a, []byte("other"))
	equal(t, "the error for another payload", err, protocol.ErrOtherPayload)
}
