package slack

import (
	"strings"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/approvers"
)

func TestACardReadsInOrderAndPingsOnlyTheOnCall(t *testing.T) {
	w := newWorld(t, callbacks)
	id, m := w.post(func(c *approvers.Card) { c.Warnings = []string{"a twin may have run"} })
	contains(t, m.Text, "Refund $120 to order 7", "Waiting for 1", "Warning: a twin", "Agent: support-bot", "Task: ticket-9", "Target: payments at",
		"Credential: vault:", "Asked because: large refund", "Who may approve: 1 of default: dana, lee", "Decide by", "Digest: aaaaaaaaaaaa", id,
		"(unverified): the parcel was lost", "POST /v1/refunds", `{"amount":12000}`)
	equal(t, "mentions", m.Mentions, oncall)
	equal(t, "buttons", m.Labels(), "Approve", "Deny", "Deny with reason")
	if len(m.Dates) != 1 || !m.Dates[0].Equal(w.now().Add(time.Hour)) {
		t.Errorf("dates = %v, want the deadline", m.Dates)
	}
	for _, button := range m.Buttons {
		equal(t, "button value", strings.Fields(button.Value), id, string(digest("a")))
	}
}

func TestWordsAreLiteral(t *testing.T) {
	const markup = "map<a,b> <!channel> <@U0LEE> <https://a.test|b.test> https://c.test ``` *b* &amp; @here"
	w := newWorld(t, callbacks)
	id, posted := w.post(withBody(markup+"\u202e\u200b\U000E0100"+strings.Repeat("\u00a0", 500)+"\x1b[2J"),
		func(c *approvers.Card) { c.Headline, c.Reason, c.Task = markup, markup, markup })
	contains(t, posted.Text, markup, markup, markup, markup+"⟨U+202E⟩⟨U+200B⟩⟨U+E0100⟩⟨U+00A0×500⟩⟨U+001B⟩[2J")

	w.click(dana, posted, "Deny with reason")
	w.must(w.slack.Submit(dana, w.danasView(), "Deny", markup))
	w.must(w.deliver(id).Err)
	w.click(lee, posted, "Approve")
	for i, m := range append(w.slack.Ephemerals(lee), posted, w.slack.Message(posted.TS)) {
		contains(t, m.Text, markup)
		equal(t, "mentions of markup", m.Mentions, [][]string{nil, {oncall}, {dana}}[i]...)
		for _, active := range [][]string{m.Links, m.Formatting, m.Unfurls, m.Notification.Mentions, m.Notification.Links, m.Notification.Formatting} {
			equal(t, "what Slack made of the markup", active)
		}
	}
	contains(t, posted.Notification.Text, markup)
}

func TestACardFollowsItsRecordToTheEffect(t *testing.T) {
	w := newWorld(t, callbacks)
	id, m := w.post()
	w.click(dana, m, "Approve")
	for _, step := range []struct{ state, status, effect, want string }{
		{"approved", "Approved, and waiting for the agent to come back for it.", "unobserved", "Approved by dana @" + dana},
		{"running", "Running.", "unobserved", "Running."},
		{"executed", "Ran once; the target answered HTTP 200.", "unobserved", "Effect: unobserved"},
		{"executed", "Ran once; the target answered HTTP 200.", "contradicted", "contradicted"},
		{"executed", "Ran once; the target answered HTTP 200.", "confirmed", "Effect: confirmed"},
	} {
		w.change(id, ended(step.state, step.status), func(c *approvers.Card) { c.Effect = step.effect })
		w.must(w.deliver(id).Err)
		now := w.slack.Message(m.TS)
		contains(t, now.Text, step.status, `{"amount":12000}`)
		contains(t, now.Text, step.want)
		equal(t, "buttons", now.Labels())
	}
}

func TestALongCommandIsReadToItsEndBeforeApprove(t *testing.T) {
	onBothTransports(t, func(t *testing.T, w *world) {
		id, m := w.post(withBody(strings.Repeat("echo abcd && ", 400) + "reboot"))
		equal(t, "buttons", m.Labels(), "Review", "Deny", "Deny with reason")
		w.click(dana, m, "Review")
		equal(t, "buttons of page 1", w.danasView().Labels(), "Next", "Deny", "Deny with reason")
		w.click(dana, w.danasView(), "Next")
		w.click(dana, w.danasView(), "Previous")
		contains(t, w.danasView().Title, "page 1 of 2")
		// Both clicks of a double click are made on the same page, and must not skip one.
		first := w.danasView()
		w.click(dana, first, "Next")
		w.click(dana, first, "Next")
		contains(t, w.danasView().Text, "reboot", "That is all", "Refund $120")
		w.wantVotes(id, 0)
		w.click(dana, w.danasView(), "Approve")
		w.wantVotes(id, 1)
		contains(t, w.danasView().Text, "Counted. You gave")
	})
}

func TestNoVoteTakesThePlaceOfNext(t *testing.T) {
	w := newWorld(t, callbacks)
	_, m := w.post(withBody(strings.Repeat("x", 14_000)))
	w.click(dana, m, "Review")
	w.click(dana, w.danasView(), "Next")
	w.click(dana, w.danasView(), "Next")
	last := w.danasView()
	equal(t, "buttons", last.Labels(), "Previous", "Approve", "Deny", "Deny with reason")
	if last.Buttons[0].BlockID == last.Buttons[1].BlockID {
		t.Error("Approve is in the row that turns pages")
	}
}

func TestApproveIsRefusedWhereItShouldNotExist(t *testing.T) {
	w := newWorld(t, callbacks)
	for name, change := range map[string]edit{
		"pages":      withBody(strings.Repeat("x", 20_000)),
		"file":       withBody(strings.Repeat("x", 200_000)),
		"unreadable": func(c *approvers.Card) { c.Unreadable = true },
	} {
		id, m := w.post(change)
		if labels := m.Labels(); labels[0] == "Approve" {
			t.Errorf("%s: buttons = %v", name, labels)
		}
		click := w.newClick(dana, m, "Deny")
		click.Button.ActionID = string(approve)
		w.send(click)
		w.told(dana, "Not counted")
		w.wantVotes(id, 0)
	}

	id, m := w.post(withBody(strings.Repeat("x", 20_000)))
	w.click(dana, m, "Review")
	click := w.newClick(dana, w.danasView(), "Next")
	click.Button.ActionID = string(approve)
	w.send(click)
	contains(t, w.danasView().Text, "only where all of it has been shown")
	w.wantVotes(id, 0)
}

func TestAHugeActionIsAFileAndCommands(t *testing.T) {
	w := newWorld(t, callbacks)
	body := strings.Repeat("0123456789", 20_000) + "the end"
	id, m := w.post(withBody(body))
	equal(t, "buttons", m.Labels(), "Deny", "Deny with reason")
	contains(t, m.Text, "countersign show "+id, "countersign approve "+id+" --digest aaaaaaaaaaaa")
	w.must(w.deliver(id).Err)
	files := w.slack.Files()
	if len(files) != 1 || files[0].Channel != general || files[0].Thread != m.TS {
		t.Fatalf("got %d files, want one in the card's thread", len(files))
	}
	contains(t, string(files[0].Content), "Refund $120", body)
}

func BenchmarkDraw(b *testing.B) {
	w := newWorld(b, callbacks)
	for _, size := range []struct {
		name  string
		bytes int
	}{{"small", 100}, {"5KB", 5000}, {"50KB", 50_000}, {"10MiB", 10 << 20}} {
		card := w.card(w.propose(withBody(strings.Repeat("0123456789", size.bytes/10))))
		b.Run(size.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				encode(w.app.drawCard(card, layOut(card), general))
			}
		})
	}
}

func BenchmarkFile(b *testing.B) {
	for name, size := range map[string]int{"1MiB": 1 << 20, "10MiB": 10 << 20} {
		card := sampleCard("01JH", time.Now())
		withBody(strings.Repeat("0123456789", size/10))(&card)
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(size))
			for b.Loop() {
				card.Text(time.UTC)
			}
		})
	}
}
