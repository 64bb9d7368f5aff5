package main

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/sidecar/wire"
)

const hostile = "a\x1b[2J\u202e\u200b\u009b\x7f\U000e0100z"

func harmless(t *testing.T, out output) {
	t.Helper()
	lacks(t, out.stdout+out.stderr, "\x1b", "\u202e", "\u200b", "\u009b", "\x7f", "\U000e0100")
}

func marked(t *testing.T, out output) {
	t.Helper()
	harmless(t, out)
	contains(t, out.stdout+out.stderr, "a⟨U+001B⟩[2J⟨U+202E⟩⟨U+200B⟩⟨U+009B⟩⟨U+007F⟩⟨U+E0100⟩z")
}

func TestNothingHiddenReachesATerminal(t *testing.T) {
	s := siteFor(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("X-Note", "a\u202ez")
		_, _ = w.Write(body)
	})
	s.write("policy/policy.rego", "package countersign\n\nask contains {\"reason\": \"always\"}\n\nsummary := input.task_id\n")
	s.serve()
	long := strings.Repeat("word ", 1000) + "last"
	body := hostile + long
	id := s.hold(body, "--task", hostile+strings.Repeat("x", 200), "--reason", hostile).ID

	listed := s.run(exitOK, "list")
	marked(t, listed)
	contains(t, listed.stdout, "x…\n")
	for _, command := range []string{"show", "approve"} {
		out := s.run(exitOK, command, id)
		marked(t, out)
		contains(t, out.stdout, long)
	}

	equal(t, s.run(exitOK, "wait", id).stdout, body)
	marked(t, s.atTerminal("wait", id).exits(exitOK))
	marked(t, s.run(exitOK, "show", id))
	for _, args := range [][]string{{"wait", id}, {"show", id}, {"list", "--all"}} {
		out := s.run(exitOK, append(args, "--json")...)
		harmless(t, out)
		contains(t, out.stdout, `\u202e\u200b\u009b\u007f\udb40\udd00z`)
	}
	equal(t, decode[wire.Action](t, s.run(exitOK, "wait", id, "--json").stdout).Reason, hostile)

	id = s.hold("another").ID
	marked(t, s.run(exitOK, "deny", id, "--reason", hostile))
	marked(t, s.run(exitDenied, "wait", id))
	marked(t, s.run(exitRefused, "approve", id))
	marked(t, s.run(exitRefused, hostile))
}
