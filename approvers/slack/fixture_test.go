package slack

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/approvers/slack/slacktest"
	"github.com/countersign-dev/countersign/envelope"
)

const (
	dana, lee, sam, oncall = "U0DANA", "U0LEE", "U0SAM", "U0ONCALL"
	general, security      = "C0GENERAL", "C0SECURITY"
	securityTeam           = "S0SECURITY"
)

// A world is an app between a stand-in for Slack and a desk.
type world struct {
	t       testing.TB
	slack   *slacktest.Server
	desk    *desk
	config  Config
	app     *App
	stop    func()
	elapsed atomic.Int64
	posted  map[string][]byte
	log     lockedBuffer
}

type lockedBuffer struct {
	sync.Mutex
	data bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.data.Write(p)
}

type transport string

const (
	socket    transport = "socket"
	callbacks transport = "http"
)

func onBothTransports(t *testing.T, test func(*testing.T, *world)) {
	for _, over := range []transport{socket, callbacks} {
		t.Run(string(over), func(t *testing.T) { test(t, newWorld(t, over)) })
	}
}

func newWorld(t testing.TB, over transport) *world {
	w := &world{t: t, posted: make(map[string][]byte)}
	w.slack = slacktest.New(slacktest.Options{Now: w.now})
	for _, id := range []string{dana, lee, sam, oncall} {
		w.slack.SetUser(slacktest.User{ID: id})
	}
	w.slack.SetChannel(slacktest.Channel{ID: general, Name: "general"})
	w.slack.SetChannel(slacktest.Channel{ID: security, Name: "security"})
	w.slack.SetUserGroup(slacktest.UserGroup{ID: securityTeam, Handle: "security", Members: []string{sam}})
	w.config = Config{
		BotToken: slacktest.BotToken, APIURL: w.slack.APIURL(), People: map[string]string{"dana": dana, "lee": lee},
		Groups: map[string]Group{
			"default":  {Members: []string{"dana", "lee"}, Channel: general, OnCall: oncall},
			"finance":  {Members: []string{"lee"}, Channel: general},
			"security": {Members: []string{"lee"}, Channel: security, UserGroup: securityTeam},
		},
	}
	if over == socket {
		w.config.AppToken = slacktest.AppToken
	} else {
		w.config.SigningSecret = slacktest.SigningSecret
	}
	w.desk = &desk{directory: approvers.Directory{}, cards: make(map[string]approvers.Card), seen: make(map[string]bool)}
	for name, group := range w.config.Groups {
		w.desk.directory[name] = approvers.Group{Members: group.Members, External: group.UserGroup}
	}
	w.start()
	t.Cleanup(func() {
		w.stop()
		w.slack.Close()
		if violations := w.slack.Violations(); len(violations) > 0 {
			t.Errorf("Slack saw violations: %q", violations)
		}
		for _, secret := range []string{slacktest.BotToken, slacktest.AppToken, slacktest.SigningSecret} {
			if strings.Contains(w.log.data.String(), secret) {
				t.Errorf("the log holds %s", secret)
			}
		}
	})
	return w
}

func (w *world) now() time.Time {
	return time.Date(2030, 5, 6, 12, 0, 0, 0, time.UTC).Add(time.Duration(w.elapsed.Load()))
}

func (w *world) pass(d time.Duration) { w.elapsed.Add(int64(d)) }

func (w *world) start() {
	app := New(w.config, w.desk, w.now, slog.New(slog.NewTextHandler(&w.log, &slog.HandlerOptions{Level: slog.LevelDebug})))
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { app.Run(ctx) })
	server := httptest.NewServer(app)
	w.app, w.stop = app, func() {
		cancel()
		running.Wait()
		server.Close()
	}
	if w.config.AppToken != "" {
		w.await("a connection", func() bool { return w.slack.Connections() == 1 })
	} else {
		w.must(w.slack.SetRequestURL(server.URL + "/slack/interactions"))
	}
}

// restart replaces the app with one that has only the config and the ledger.
func (w *world) restart() {
	w.stop()
	w.await("no connection", func() bool { return w.slack.Connections() == 0 })
	w.start()
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) await(what string, done func() bool) {
	w.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if w.slack.Wait(ctx, done) != nil {
		w.t.Fatalf("waited in vain for %s", what)
	}
}

// settle waits until no click is in hand.
func (w *world) settle() {
	clicks := w.app.clicks
	clicks.mu.Lock()
	defer clicks.mu.Unlock()
	for clicks.inHand > 0 {
		clicks.idle.Wait()
	}
}

func digest(digit string) envelope.Digest {
	return envelope.Digest("sha256:" + strings.Repeat(digit, 64))
}

func sampleCard(id string, now time.Time) approvers.Card {
	return approvers.Card{
		ID: id, Digest: digest("a"), Headline: "Refund $120 to order 7",
		State: "pending", Effect: "unobserved", Open: true, Status: "Waiting for 1 of group default. Not run.",
		Agent: "support-bot", Task: "ticket-9", Surface: "support-prod/http", Reason: "the parcel was lost",
		Target:   envelope.Target{Name: "payments", Address: "https://api.example.com", Credential: "vault:secret/payments#key"},
		Needs:    approvers.Tally{{Group: "default", Quorum: 1, Reasons: []string{"large refund"}, Eligible: []string{"dana", "lee"}}},
		Deadline: envelope.At(now.Add(time.Hour)),
		Fields:   []approvers.Field{{Name: "Request", Value: "POST /v1/refunds"}, {Name: "Body", Value: `{"amount":12000}`}},
	}
}

type edit func(*approvers.Card)

func asking(groups ...string) edit {
	return func(c *approvers.Card) {
		c.Needs = nil
		for _, group := range groups {
			c.Needs = append(c.Needs, approvers.Need{Group: group, Quorum: 1, Reasons: []string{"large refund"}, Eligible: []string{"lee"}})
		}
	}
}

func withBody(body string) edit {
	return func(c *approvers.Card) { c.Fields = []approvers.Field{{Name: "Body", Value: body}} }
}

func ended(state, status string) edit { return func(c *approvers.Card) { end(c, state, status) } }

// propose puts an action on the desk and returns its id.
func (w *world) propose(edits ...edit) string {
	w.desk.mu.Lock()
	id := fmt.Sprintf("01JH%022d", len(w.desk.cards))
	w.desk.cards[id] = sampleCard(id, w.now())
	w.desk.mu.Unlock()
	w.change(id, edits...)
	return id
}

func (w *world) change(id string, edits ...edit) {
	w.desk.mu.Lock()
	defer w.desk.mu.Unlock()
	card := w.desk.cards[id]
	for _, apply := range edits {
		apply(&card)
	}
	w.desk.cards[id] = card
}

func (w *world) card(id string) *approvers.Card {
	w.desk.mu.Lock()
	defer w.desk.mu.Unlock()
	return new(w.desk.cards[id])
}

func (w *world) deliver(id string) approvers.Delivery {
	delivery := w.app.Deliver(context.Background(), w.card(id), w.posted[id])
	w.posted[id] = delivery.Posted
	return delivery
}

// post proposes an action and returns its message.
func (w *world) post(edits ...edit) (string, slacktest.Message) {
	w.t.Helper()
	id := w.propose(edits...)
	w.must(w.deliver(id).Err)
	messages := w.slack.Messages()
	return id, messages[len(messages)-1]
}

func (w *world) click(user string, on slacktest.Surface, label string) {
	w.t.Helper()
	w.must(w.slack.Click(user, on, label))
	w.settle()
}

func (w *world) newClick(user string, on slacktest.Surface, label string) slacktest.Interaction {
	w.t.Helper()
	interaction, err := w.slack.NewClick(user, on, label)
	w.must(err)
	return interaction
}

func (w *world) send(interaction slacktest.Interaction) {
	w.t.Helper()
	w.must(w.slack.Send(interaction))
	w.settle()
}

func (w *world) danasView() slacktest.View {
	w.t.Helper()
	view, open := w.slack.View(dana)
	if !open {
		w.t.Fatalf("dana has no modal open, and was told %v", w.slack.Ephemerals(dana))
	}
	return view
}

// told checks the last private answer that the user got.
func (w *world) told(user string, parts ...string) {
	w.t.Helper()
	answers := w.slack.Ephemerals(user)
	if len(answers) == 0 {
		w.t.Fatalf("%s was told nothing", user)
	}
	contains(w.t, answers[len(answers)-1].Text, parts...)
}

func (w *world) wantVotes(id string, want int) {
	w.t.Helper()
	if votes := w.card(id).Votes; len(votes) != want {
		w.t.Fatalf("votes = %v, want %d", votes, want)
	}
}

// contains checks that text has the parts, in order.
func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	rest := text
	for _, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			t.Fatalf("no %q, or not in its place, in:\n%.3000s", part, text)
		}
	}
}

func equal[T comparable](t testing.TB, what string, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s = %v, want %v", what, got, want)
	}
}
