package slacktest_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slack-go/slack"

	"github.com/countersign-dev/countersign/approvers/slack/slacktest"
)

const (
	channel = "C1"
	dana    = "U1"
	buttons = `[{"type":"actions","elements":[{"type":"button","text":{"type":"plain_text","text":"Yes"},"action_id":"yes","value":"42"}]}]`
)

// A workspace is the stand-in, with a real Slack library as its app.
type workspace struct {
	*slacktest.Server
	t       *testing.T
	api     *slack.Client
	skipped atomic.Int64
}

func start(t *testing.T, options slacktest.Options) *workspace {
	w, began := &workspace{t: t}, time.Now()
	options.Now = func() time.Time { return began.Add(time.Duration(w.skipped.Load())) }
	w.Server = slacktest.New(options)
	t.Cleanup(w.Close)
	w.SetChannel(slacktest.Channel{ID: channel})
	w.SetUser(slacktest.User{ID: dana})
	w.api = w.client(slacktest.BotToken)
	return w
}

func (w *workspace) client(token string) *slack.Client {
	return slack.New(token, slack.OptionAPIURL(w.APIURL()), slack.OptionAppLevelToken(slacktest.AppToken))
}

func (w *workspace) skip(d time.Duration) { w.skipped.Add(int64(d)) }

// call sends JSON that no library has tidied, and returns Slack's error.
func (w *workspace) call(method, body string) string {
	w.t.Helper()
	w.send(w.APIURL()+method, body)
	calls := w.Calls(method)
	return calls[len(calls)-1].Error
}

func (w *workspace) send(url, body string) (status int) {
	w.t.Helper()
	request, err := http.NewRequestWithContext(w.t.Context(), http.MethodPost, url, strings.NewReader(body))
	must(w.t, err)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Authorization", "Bearer "+slacktest.BotToken)
	response, err := http.DefaultClient.Do(request)
	must(w.t, err)
	defer response.Body.Close()
	return response.StatusCode
}

// post sends a message with these JSON fields, which must be accepted.
func (w *workspace) post(fields string) slacktest.Message {
	w.t.Helper()
	if refused := w.call("chat.postMessage", `{"channel":"C1",`+fields+`}`); refused != "" {
		w.t.Fatal(refused, w.Violations())
	}
	messages := w.Messages()
	return messages[len(messages)-1]
}

func (w *workspace) click() slacktest.Interaction {
	w.t.Helper()
	click, err := w.NewClick(dana, w.post(`"blocks":`+buttons), "Yes")
	must(w.t, err)
	return click
}

func (w *workspace) open(trigger, view string) string {
	w.t.Helper()
	return w.call("views.open", `{"trigger_id":"`+trigger+`","view":`+view+`}`)
}

func (w *workspace) serve(app http.HandlerFunc) {
	server := httptest.NewServer(app)
	w.t.Cleanup(server.Close)
	must(w.t, w.SetRequestURL(server.URL))
}

func (w *workspace) await(done func() bool) {
	w.t.Helper()
	ctx, cancel := context.WithTimeout(w.t.Context(), time.Minute)
	defer cancel()
	must(w.t, w.Wait(ctx, done))
}

func (w *workspace) violated(part string) {
	w.t.Helper()
	if all := strings.Join(w.Violations(), "\n"); !strings.Contains(all, part) {
		w.t.Errorf("no violation has %q: %q", part, all)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func refused(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got error %v, want %q", err, part)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, want %#v", got, want)
	}
}
