package main

import (
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/internal/demo"
	"github.com/countersign-dev/countersign/internal/demo/payments"
)

const refundLogged = "POST /v1/refunds " + largeRefund + " (with the key) -> 201"

// tidyShell checks at the test's end that nothing was left in its folder, which is also its TMPDIR.
func tidyShell(t *testing.T) shell {
	sh := newShell(t)
	t.Cleanup(func() { equal(t, entries(t, sh.dir), 0) })
	return sh.with("TMPDIR=" + sh.dir)
}

func TestDemoUnattended(t *testing.T) {
	out := tidyShell(t).run(exitOK, "demo")
	contains(t, out.stdout, "Allowed by policy: HTTP 200", "│ "+largeRefund, "no terminal to ask at",
		"Refused (drift)", "1 ran: HTTP 201", "99 were refused", "Refused (already_used)", "(without the key) -> 401", "never held the key")
	equal(t, strings.Count(out.stdout, refundLogged), 1)
	equal(t, out.stderr, "")
}

func TestDemoAsJSON(t *testing.T) {
	report := decode[demo.Report](t, tidyShell(t).run(exitOK, "demo", "--json").stdout)
	if !report.Approved || len(report.Received) != 3 {
		t.Fatalf("got %+v, want an approval and 3 requests", report)
	}
	equal(t, report.Received[1], payments.Request{Method: "POST", Path: "/v1/refunds", Body: largeRefund, HadKey: true, Status: 201})
}

func TestDemoAtATerminal(t *testing.T) {
	for name, c := range map[string]struct {
		keys, says string
		exit       exitCode
		refunds    int
	}{
		"yes":     {"y\n", "it ran once", exitOK, 1},
		"unclear": {"what?\nYes\n", "it ran once", exitOK, 1},
		"no":      {"no\n", "Denied by dana. Not run.", exitOK, 0},
		"Ctrl-C":  {"\x03", "The demo was stopped", exitInterrupted, 0},
		"Ctrl-D":  {"\x04", "The demo was stopped", exitInterrupted, 0},
	} {
		t.Run(name, func(t *testing.T) {
			out := tidyShell(t).atTerminal("demo").answer(c.keys).exits(c.exit).stdout
			contains(t, out, c.says)
			lacks(t, out, "error:", "no terminal")
			equal(t, strings.Count(out, refundLogged), c.refunds)
		})
	}
}
