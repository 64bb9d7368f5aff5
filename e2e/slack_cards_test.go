package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/approvers/slack/slacktest"
	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/sidecar/record"
)

func note(text string) harness.Proposal {
	return harness.Request(http.MethodPost, "/v1/notes").With("text/plain", text)
}

// script returns a text of about n characters in which no stretch repeats, and whose last word matters.
func script(n int) string {
	var text strings.Builder
	for i := 0; text.Len() < n; i++ {
		fmt.Fprintf(&text, "step%d;", i)
	}
	return text.String() + "shutdown"
}

// readThrough has lee read an action up to the first place that offers Approve. It returns that and all that was read.
func readThrough(t *testing.T, s *harness.Slack, card slacktest.Message) (last slacktest.Surface, pages []slacktest.Reading) {
	t.Helper()
	if slices.Contains(card.Labels(), approveButton) {
		return card, []slacktest.Reading{card.Reading}
	}
	for view := s.Open("lee", card, reviewButton); ; view = s.Open("lee", view, nextButton) {
		equal(t, "the view's submit button", view.Submit, "")
		if pages = append(pages, view.Reading); slices.Contains(view.Labels(), approveButton) {
			return view, pages
		}
	}
}

// boxed joins the code blocks of pages, so that a text that runs over several is whole again.
func boxed(pages []slacktest.Reading) (text string) {
	for _, page := range pages {
		text += strings.Join(page.Preformatted, "")
	}
	return text
}

func literal(t *testing.T, where string, r slacktest.Reading) {
	t.Helper()
	if made := slices.Concat(r.Mentions, r.Links, r.Formatting); len(made) > 0 || r.Folded {
		t.Errorf("in %s Slack would make %q; folded: %v", where, made, r.Folded)
	}
}

func TestACardSaysWhatWillHappenAndWhoDecides(t *testing.T) {
	s := inSlack(t)
	s.SetRules(askTwoOfFinance + "\n" + `summary := "Refund 900 euros"`)
	p := refund(large)
	p.Reason = "the customer asked"
	action, card := posted(t, s.Start(), p)

	headline, _, _ := strings.Cut(card.Text, "\n")
	equal(t, "the first line", headline, "Refund 900 euros")
	harness.Contains(t, card.Notification.Text, headline)
	harness.Contains(t, card.Text, "Agent: bot", "Task: ticket-1", "payments at "+s.Target.URL(), harness.CanaryEnv,
		"Asked because: money", "2 of finance: ", "kim", action.Digest.Short(), "(unverified): "+p.Reason)
	harness.Contains(t, boxed([]slacktest.Reading{card.Reading}), http.MethodPost, s.Target.URL()+p.Arguments.Path, p.Arguments.Body)
	equal(t, "the dates in the reader's time zone", card.Dates, []time.Time{time.Unix(action.Deadline.Time().Unix(), 0)})
	for _, button := range card.Buttons {
		equal(t, "what "+button.Label+" carries", button.Value, action.ID+" "+string(action.Digest))
	}
	literal(t, "the card", card.Reading)
}

func TestEveryByteIsReadBeforeAnyApprove(t *testing.T) {
	t.Parallel()
	type text struct{ sent, shown string }
	same := func(s string) text { return text{s, s} }
	each(t, map[string]text{
		"5,000 characters":       same(script(5000)),
		"40,000 characters":      same(script(40_000)),
		"characters that escape": same(strings.Repeat("&<>a&", 590)),
		"entities":               same("&amp; &lt;b&gt;"),
		"invisible characters": {
			"pay\u202Eevil\u200B\U000E0100" + strings.Repeat("\u00A0", 500) + "\x1b[2Kend",
			"pay⟨U+202E⟩evil⟨U+200B⟩⟨U+E0100⟩⟨U+00A0×500⟩⟨U+001B⟩[2Kend",
		},
	}, func(t *testing.T, c text) {
		s := harness.NewSlack(t, rig.SocketMode).Start()
		action, card := posted(t, s, note(c.sent))

		last, pages := readThrough(t, s, card)
		harness.Contains(t, boxed(pages), c.shown)
		for _, page := range pages {
			literal(t, "a page", page)
		}
		unvoted(t, s, action)

		s.Click("lee", last, approveButton)
		s.Card(action, ranOnce)
		s.Target.ReceivedExactly(note(c.sent))
	})
}

func TestAnAgentsMarkupIsShownAsItWasWritten(t *testing.T) {
	s := inSlack(t)
	const markup = "map<a,b> <!channel> @here <@U0LEE> <https://a.test|b.test> https://c.test ```x``` *bold* :tada: &amp;"
	s.SetRules(askAboutEverything + "\nsummary := input.task_id")
	p := note(markup)
	p.Task, p.Reason = markup, markup
	action, card := posted(t, s.Start(), p)

	harness.Contains(t, card.Text, "Task: "+markup, "(unverified): "+markup)
	equal(t, "whether the body has a box of its own", slices.Contains(card.Preformatted, markup), true)
	harness.Contains(t, card.Notification.Text, markup)
	literal(t, "the card", card.Reading)
	literal(t, "its notification", card.Notification)
	literal(t, "the form", s.Open("lee", card, reasonButton).Reading)

	clickAndRun(t, s, action)
	answer, card := s.Workspace.Ephemerals(rig.SlackUser("lee"))[0], s.Card(action)
	harness.Contains(t, answer.Text, markup)
	literal(t, "the answer", answer.Reading)
	literal(t, "the answer's notification", answer.Notification)
	literal(t, "the last notification", card.Notification)
	equal(t, "the mentions at the end", card.Mentions, []string{rig.SlackUser("lee")})
	s.Target.ReceivedExactly(p)
}

func TestApproveWorksOnlyOnTheLastPage(t *testing.T) {
	onBothTransports(t, func(t *testing.T, s *harness.Slack) {
		p := note(script(15_000))
		action, card := posted(t, s.Start(), p)
		equal(t, "the buttons", card.Labels(), []string{reviewButton, denyButton, reasonButton})
		asApprove := func(on slacktest.Surface, label string) slacktest.Interaction {
			click := s.NewClick("lee", on, label)
			click.Button.ActionID = "approve"
			return click
		}
		says := func(start string) {
			t.Helper()
			s.View("lee", start, func(v slacktest.View) bool { return strings.HasPrefix(v.Text, start) })
		}

		harness.Contains(t, s.Answer(asApprove(card, reviewButton)), notCounted)
		first := s.Open("lee", card, reviewButton)
		second := s.Open("lee", first, nextButton)
		equal(t, "the page before the second", s.Open("lee", second, "Previous").Text, first.Text)
		check(t, s.Workspace.Send(asApprove(first, nextButton)))
		says(notCounted)
		unvoted(t, s, action)

		last, _ := readThrough(t, s, card)
		s.Click("lee", last, approveButton)
		says(counted)
		s.Card(action, ranOnce)
		s.Target.ReceivedExactly(p)
	})
}

func TestWhatSlackCannotHoldComesAsAFileWithNoApprove(t *testing.T) {
	s := inSlack(t).Start()
	p := note(script(200_000))
	action, card := posted(t, s, p)
	equal(t, "the buttons", card.Labels(), []string{denyButton, reasonButton})
	harness.Contains(t, card.Text, "countersign approve "+action.ID)

	s.Until("the file", func() bool { return len(s.Workspace.Files()) > 0 })
	file := s.Workspace.Files()[0]
	equal(t, "where the file is", file.Channel+file.Thread, card.Channel+card.TS)
	harness.Contains(t, string(file.Content), p.Arguments.Body, string(action.Digest))

	click := s.NewClick("lee", card, denyButton)
	click.Button.ActionID = "approve"
	harness.Contains(t, s.Answer(click), notCounted)
	s.Target.Received(0)

	approveAndRun(t, s.Sidecar, action)
	s.Card(action, ranOnce)
	equal(t, "the number of files", len(s.Workspace.Files()), 1)
	s.Target.ReceivedExactly(p)
}

func TestTheOnCallHandleIsTheOnlyMention(t *testing.T) {
	t.Parallel()
	each(t, map[string]string{"a person": rig.SlackUser("sam"), "a user group": "S0ONCALL"}, func(t *testing.T, handle string) {
		s := harness.NewSlack(t, rig.SocketMode)
		s.Config.EditGroup("default", func(g *rig.Group) { g.OnCall = handle })
		action, card := posted(t, s.Start(), refund(large))
		equal(t, "the mentions", card.Mentions, []string{handle})

		harness.Contains(t, s.Press("sam", card, approveButton), notCounted)
		s.Agent("bot").Withdraw(action).Is(record.Withdrawn)
		equal(t, "the mentions once it is over", s.Card(action, "Withdrawn").Mentions, nil)
	})
}
