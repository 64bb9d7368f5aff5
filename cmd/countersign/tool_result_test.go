package main

import (
	"testing"

	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

func TestAToolsResultGivesOutputAndExitCode(t *testing.T) {
	for document, want := range map[string]struct {
		output string
		exit   exitCode
	}{
		`{"content":[{"type":"text","text":"a\n"},{"type":"image","data":"AA=="}]}`: {"a\n" + `{"type":"image","data":"AA=="}` + "\n", exitOK},
		`{"content":[],"structuredContent":{"id":9007199254740993}}`:                {`{"id":9007199254740993}` + "\n", exitOK},
		`{"content":[{"type":"text","text":"no"}],"isError":true}`:                  {"no\n", exitTargetError},
		`{"content":[],"truncated":true}`:                                           {"", exitPartial},
	} {
		action := &wire.Action{State: record.Executed, Result: []byte(document)}
		if r := resultOf(action); r.output() != want.output || exitOf(action, r) != want.exit {
			t.Errorf("%s gives %q and exit %d", document, r.output(), exitOf(action, r))
		}
	}
}
