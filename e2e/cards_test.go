package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/sidecar/record"
)

// field returns the value of one of the card's fields, or "".
func field(action *harness.Action, name string) string {
	for _, f := range action.Card.Fields {
		if f.Name == name {
			return f.Value
		}
	}
	return ""
}

func TestTheCardAndTheTargetGetEveryByte(t *testing.T) {
	t.Parallel()
	each(t, map[string]string{
		"a long text whose last word matters": strings.Repeat("echo harmless; ", 334) + "shutdown",
		"markup":                              "map<a,b> & <!channel> <https://a.test|b.test> ``` *bold*",
		"invisible characters":                "pay\u202Eevil\u200B\U000E0100" + strings.Repeat("\u00A0", 500) + "\x1b[2K\x1b[1A\r\nend",
		"an emoji":                            "thanks 😀",
	}, func(t *testing.T, text string) {
		s := harness.Start(t)
		p := harness.Request(http.MethodPost, "/v1/notes?draft=1").With("text/plain", text)
		p.Reason = string([]rune(text)[:8])

		action := s.Person("lee").Review(pending(t, s, p)).Is(record.Pending)
		equal(t, "the method on the card", field(action, "Method"), http.MethodPost)
		equal(t, "the URL on the card", field(action, "URL"), s.Target.URL()+p.Arguments.Path)
		equal(t, "the body on the card", field(action, "Body"), text)
		equal(t, "the reason on the card", action.Card.Reason, p.Reason)

		approveAndRun(t, s, action)
		s.Target.ReceivedExactly(p)
	})
}

func TestNoHeaderIsSentThatTheCardDoesNotShow(t *testing.T) {
	t.Parallel()
	s := harness.Start(t)
	p := refund(large)
	p.Arguments.Headers["x-account"] = "acct_1"
	action := approved(t, s, p)
	s.Agent("bot").Await(action).Is(record.Executed)

	var sent []string
	for name, values := range s.Target.Received(1)[0].Header {
		// The card names the credential, and the length follows from the body.
		if name != "Authorization" && name != "Content-Length" {
			sent = append(sent, strings.ToLower(name)+": "+strings.Join(values, ", "))
		}
	}
	slices.Sort(sent)
	equal(t, "the headers on the card", field(action, "Headers"), strings.Join(sent, "\n"))
}
