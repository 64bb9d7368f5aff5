package strictjson_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/internal/strictjson"
)

type request struct {
	Method  string            `json:"method"`
	Headers map[string]string `json:"headers,omitempty"`
	Argv    []string          `json:"argv"`
	Body    []byte            `json:"body"`
	Dry     bool              `json:"dry"`
	Retry   *struct {
		Count int `json:"count"`
	} `json:"retry"`
}

func TestAGoodDocument(t *testing.T) {
	var r request
	err := strictjson.Unmarshal([]byte(`{"method":"\ud83d\ude00","retry":{"count":2}}`), &r, "")
	if err != nil || r.Method != "😀" || r.Retry.Count != 2 {
		t.Errorf("got %+v, %v", r, err)
	}
}

func TestAFaultNamesItsPlace(t *testing.T) {
	for document, want := range map[string]string{
		`{"method":"a","method":"b"}`:   `at "/method" (byte 14): duplicate key`,
		`{"headers":{"a":"1","a":"2"}}`: `at "/headers/a" (byte 20): duplicate key`,
		`{"method":"\ud83d and more"}`:  `at "/method" (byte 11): invalid surrogate pair`,
		"{\"method\":\"caf\xe9 noir\"}": `at "/method" (byte 14): invalid UTF-8`,
		`{"Method":"a"}`:                `at "/Method": unknown field; did you mean "method"?`,
		`{"retry":{"backoff":1}}`:       `at "/retry/backoff": unknown field; use one of: count`,
		`{"method":1}`:                  `at "/method": must be a string`,
		`{"body":[]}`:                   `at "/body": must be a string`,
		`{"argv":"ls"}`:                 `at "/argv": must be an array`,
		`{"argv":["ls",1]}`:             `at "/argv/1": must be a string`,
		`{"headers":[]}`:                `at "/headers": must be an object`,
		`{"retry":1}`:                   `at "/retry": must be an object`,
		`{"dry":"yes"}`:                 `at "/dry": must be true or false`,
		`{"retry":{"count":"2"}}`:       `at "/retry/count": must be a number`,
		`{"body":"!!!!"}`:               `at "/body": illegal base64`,
		`[]`:                            `at the top level: must be an object`,
		`{} {}`:                         `at the top level (byte 3): invalid character`,
		``:                              `at the top level (byte 0): unexpected EOF`,
	} {
		if err := strictjson.Unmarshal([]byte(document), new(request), ""); !strings.HasPrefix(fmt.Sprint(err), want) {
			t.Errorf("%s gave %v, want %s", document, err, want)
		}
	}
}

func TestThePlaceStartsAtTheRootAndStaysShort(t *testing.T) {
	err := strictjson.Unmarshal([]byte(`{"`+strings.Repeat("x", 1<<16)+`":1}`), new(request), "/arguments")
	if text := fmt.Sprint(err); !strings.HasPrefix(text, `at "/arguments/xxx`) || len(text) > 400 {
		t.Errorf("got %.500s", text)
	}
}

func TestOtherErrorsPassThrough(t *testing.T) {
	for _, err := range []error{nil, io.ErrClosedPipe} {
		if got := strictjson.Explain(err, ""); !errors.Is(got, err) {
			t.Errorf("%v became %v", err, got)
		}
	}
}
