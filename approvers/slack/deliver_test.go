package slack

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/approvers/slack/slacktest"
)

func (w *world) channels() (channels []string) {
	for _, m := range w.slack.Messages() {
		channels = append(channels, m.Channel)
	}
	return channels
}

// persist delivers as the gate would, until the card is delivered or given up, or the limit has passed.
func (w *world) persist(id string, limit time.Duration) (last approvers.Delivery, took time.Duration) {
	w.t.Helper()
	for start := w.now(); ; w.pass(last.Again.Sub(w.now())) {
		last, took = w.deliver(id), w.now().Sub(start)
		if last.Err == nil || last.Undeliverable != "" || took > limit {
			return last, took
		}
		if !last.Again.After(w.now()) {
			w.t.Fatalf("after %v, the next try is at %v", last.Err, last.Again)
		}
	}
}

func TestOneMessagePerChannelAndNoCallWithoutAChange(t *testing.T) {
	w := newWorld(t, callbacks)
	id, _ := w.post(asking("default", "finance", "security"))
	equal(t, "channels", w.channels(), general, security)
	w.restart()
	w.must(w.deliver(id).Err)
	w.must(w.deliver(w.propose(ended("withdrawn", "Withdrawn."))).Err)
	if calls := w.slack.Calls(slacktest.AnyMethod); len(calls) != 2 {
		t.Errorf("made %d calls, want the two posts", len(calls))
	}
}

func TestAReissueKeepsItsMessageAndReachesNewGroups(t *testing.T) {
	w := newWorld(t, callbacks)
	id, old := w.post()
	w.change(id, asking("security"), func(c *approvers.Card) { c.Digest = digest("b") })
	w.must(w.deliver(id).Err)
	equal(t, "channels", w.channels(), general, security)
	contains(t, w.slack.Message(old.TS).Text, "bbbbbbbbbbbb")
	w.click(lee, old, "Approve")
	w.told(lee, "Not counted", "reissued")
	w.wantVotes(id, 0)
}

func TestAGroupWithoutAChannelIsUndeliverable(t *testing.T) {
	w := newWorld(t, callbacks)
	contains(t, w.deliver(w.propose(asking("default", "legal"))).Undeliverable, "groups.legal.channel")
	equal(t, "channels", w.channels())
}

func TestAFailingPostIsRetriedThenUndeliverable(t *testing.T) {
	for _, c := range []struct {
		failure slacktest.Failure
		after   time.Duration
		want    []string
	}{
		{slacktest.Failure{Error: "not_in_channel"}, 3 * time.Second, []string{general, "not_in_channel", "/invite"}},
		{slacktest.Failure{Error: "invalid_auth"}, 3 * time.Second, []string{"invalid_auth", "slack.bot_token"}},
		{slacktest.Failure{Error: "internal_error"}, defaultRetryFor, []string{"internal_error"}},
		{slacktest.Failure{Status: http.StatusBadGateway}, defaultRetryFor, []string{"502", "network"}},
	} {
		w := newWorld(t, callbacks)
		w.slack.Break("chat.postMessage", c.failure)
		last, took := w.persist(w.propose(), time.Hour)
		contains(t, last.Undeliverable, c.want...)
		if took != c.after {
			t.Errorf("%v: gave up after %v, want %v", c.failure, took, c.after)
		}
		w.slack.Mend("chat.postMessage")
		w.slack.Fail("chat.postMessage", c.failure, c.failure)
		last, _ = w.persist(w.propose(), time.Hour)
		w.must(last.Err)
		equal(t, "channels", w.channels(), general)
	}
}

func TestAnErrorSaysWhichBlockSlackRefused(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"ok":false,"error":"invalid_blocks","response_metadata":{"messages":["bad /blocks/2",%q]}}`, slacktest.BotToken)
	}))
	defer server.Close()
	w := newWorld(t, callbacks)
	w.config.APIURL = server.URL
	w.restart()
	contains(t, fmt.Sprint(w.deliver(w.propose()).Err), "invalid_blocks (bad /blocks/2; [secret])")
}

func TestARateLimitIsSharedPerChannelAndNeverFatal(t *testing.T) {
	w := newWorld(t, callbacks)
	limit := slacktest.Failure{Status: http.StatusTooManyRequests, RetryAfter: 30 * time.Second}
	w.slack.Fail("chat.postMessage", limit)
	for i := range 3 {
		if got := w.deliver(w.propose()); !got.Again.Equal(w.now().Add(limit.RetryAfter)) || (got.Err != nil) != (i == 0) {
			t.Errorf("card %d: again at %v, error %v; want in 30 s, and one error for the pause", i, got.Again, got.Err)
		}
	}
	w.post(asking("security"))
	if calls := w.slack.Calls("chat.postMessage"); len(calls) != 2 {
		t.Errorf("made %d posts, want one for each channel", len(calls))
	}
	w.pass(limit.RetryAfter)
	w.slack.Break("chat.postMessage", limit)
	id := w.propose()
	if last, _ := w.persist(id, 10*time.Minute); last.Undeliverable != "" {
		t.Fatalf("gave up: %s", last.Undeliverable)
	}
	w.slack.Mend("chat.postMessage")
	w.pass(limit.RetryAfter)
	w.must(w.deliver(id).Err)
	equal(t, "channels", w.channels(), security, general)
}

func TestAFailingUpdateOrFileIsRetriedAndNeverFatal(t *testing.T) {
	for _, method := range []string{"chat.update", slacktest.Upload} {
		w := newWorld(t, callbacks)
		id, m := w.post()
		w.slack.Break(method, slacktest.Failure{Status: http.StatusForbidden})
		w.change(id, withBody(strings.Repeat("x", 100_000)), func(c *approvers.Card) { c.Digest = digest("b") })
		if last, _ := w.persist(id, 10*time.Minute); last.Undeliverable != "" || last.Err == nil {
			t.Fatalf("%s: error %v, undeliverable %q", method, last.Err, last.Undeliverable)
		}
		w.slack.Mend(method)
		w.must(w.deliver(id).Err)
		contains(t, w.slack.Message(m.TS).Text, "bbbbbbbbbbbb")
		if files := w.slack.Files(); len(files) != 1 {
			t.Errorf("%s: %d files, want 1", method, len(files))
		}
	}
}

func TestADeletedMessageReturnsOnlyWhileItsCardIsOpen(t *testing.T) {
	w := newWorld(t, callbacks)
	id, m := w.post()
	w.slack.DeleteMessage(m.TS)
	w.pass(45 * time.Minute)
	w.must(w.deliver(id).Err)
	equal(t, "channels", w.channels(), general)
	again := w.slack.Messages()[0]
	equal(t, "buttons", again.Labels(), m.Labels()...)

	w.slack.DeleteMessage(again.TS)
	w.change(id, ended("expired", "Expired."))
	w.must(w.deliver(id).Err)
	equal(t, "channels", w.channels())
}

func TestOneReminderComesWithAQuarterOfTheTimeLeft(t *testing.T) {
	w := newWorld(t, callbacks)
	id, m := w.post()
	w.pass(time.Minute)
	if got := w.deliver(id).Again; !got.Equal(w.now().Add(44 * time.Minute)) {
		t.Fatalf("again at %v, want 45 minutes after the post", got)
	}
	w.pass(44 * time.Minute)
	for range 2 {
		if got := w.deliver(id); got.Err != nil || !got.Again.IsZero() {
			t.Fatalf("error %v, again at %v; want nothing left to do", got.Err, got.Again)
		}
	}
	equal(t, "channels", w.channels(), general, general)
	reminder := w.slack.Messages()[1]
	contains(t, reminder.Text, "Still waiting", "Open the thread", "Refund $120")
	equal(t, "mentions", reminder.Mentions, oncall)
	if reminder.Thread != m.TS || !reminder.Broadcast {
		t.Error("the reminder is not a reply that shows in the channel")
	}

	w.change(id, ended("expired", "Expired."))
	for range 2 {
		w.must(w.deliver(id).Err)
	}
	spent := w.slack.Message(reminder.TS)
	contains(t, spent.Text, "no longer applies", "Refund $120")
	if spent.Edits != 1 || len(spent.Mentions) > 0 {
		t.Errorf("the spent reminder has %d edits and mentions %v", spent.Edits, spent.Mentions)
	}

	brief := w.propose(func(c *approvers.Card) { c.Deadline = c.Deadline.Add(-time.Hour + 30*time.Second) })
	if got := w.deliver(brief).Again; !got.IsZero() {
		t.Errorf("a 30 s deadline has a reminder at %v", got)
	}
}

func TestAlteredMemoryChoosesNoChannel(t *testing.T) {
	for _, posted := range []string{
		`{`, `null`, `{"v":2,"channels":{"C0GENERAL":{"ts":"1.1"}}}`, `{"v":1,"channels":{"C0GENERAL":null}}`,
		`{"v":1,"channels":{"C0GENERAL":{"ts":"<!channel>"}}}`,
		`{"v":1,"channels":{"C0OTHER":{"ts":"1.1"},"C0SECURITY":{}}}`,
		`{"v":1,"channels":{"C0SECURITY":{"ts":"1.1"}}}`,
	} {
		w := newWorld(t, callbacks)
		w.slack.SetChannel(slacktest.Channel{ID: "C0OTHER", Name: "other"})
		id := w.propose()
		w.posted[id] = []byte(posted)
		w.must(w.deliver(id).Err)
		equal(t, "channels after "+posted, w.channels(), general)
	}
}

func TestTheTokenFollowsNoRedirectAndEntersNoError(t *testing.T) {
	var reached atomic.Bool
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Store(true) }))
	defer elsewhere.Close()
	for name, api := range map[string]http.Handler{
		"redirect": http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect),
		"echo":     http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "bad token ", slacktest.BotToken) }),
	} {
		server := httptest.NewServer(api)
		w := newWorld(t, callbacks)
		w.config.APIURL = server.URL
		w.restart()
		last, _ := w.persist(w.propose(), time.Hour)
		if said := fmt.Sprint(last.Err, last.Undeliverable); last.Undeliverable == "" || strings.Contains(said, slacktest.BotToken) || reached.Load() {
			t.Errorf("%s: said %q; reached the other host: %v", name, said, reached.Load())
		}
		server.Close()
	}

	w := newWorld(t, callbacks)
	_, m := w.post()
	click := w.newClick(dana, m, "Approve")
	click.ResponseURL = elsewhere.URL
	w.send(click)
	w.told(dana, "Counted")
	if reached.Load() {
		t.Error("an answer went to a host that is not Slack")
	}
}
