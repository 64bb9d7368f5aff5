package slack

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/approvers/slack/slacktest"
)

func TestOnlyAFreshSignedCallbackIsRead(t *testing.T) {
	w := newWorld(t, callbacks)
	id, m := w.post()
	payload := w.newClick(dana, m, "Approve").Payload()
	good := slacktest.Sign(payload, slacktest.SigningSecret, w.now())
	for name, c := range map[string]struct {
		callback slacktest.Callback
		want     int
	}{
		"another secret": {slacktest.Sign(payload, "guess", w.now()), http.StatusUnauthorized},
		"old":            {slacktest.Sign(payload, slacktest.SigningSecret, w.now().Add(-301*time.Second)), http.StatusUnauthorized},
		"early":          {slacktest.Sign(payload, slacktest.SigningSecret, w.now().Add(301*time.Second)), http.StatusUnauthorized},
		"unsigned":       {slacktest.Callback{Body: good.Body, Timestamp: good.Timestamp}, http.StatusUnauthorized},
		"altered":        {slacktest.Callback{Body: bytes.ReplaceAll(good.Body, []byte(dana), []byte(lee)), Timestamp: good.Timestamp, Signature: good.Signature}, http.StatusUnauthorized},
		"huge":           {slacktest.Callback{Body: make([]byte, longestPayload+1)}, http.StatusRequestEntityTooLarge},
		"not a click":    {slacktest.Sign([]byte(`{"type":"shortcut"}`), slacktest.SigningSecret, w.now()), http.StatusOK},
	} {
		if status, _, err := w.slack.Post(c.callback); err != nil || status != c.want {
			t.Errorf("%s: status %d, error %v; want %d", name, status, err, c.want)
		}
	}
	w.settle()
	w.wantVotes(id, 0)
	_, _, err := w.slack.Post(good)
	w.must(err)
	w.settle()
	w.wantVotes(id, 1)
}

func serve(app *App, c slacktest.Callback) int {
	request := httptest.NewRequest(http.MethodPost, "/slack/interactions", bytes.NewReader(c.Body))
	request.Header.Set("X-Slack-Request-Timestamp", c.Timestamp)
	request.Header.Set("X-Slack-Signature", c.Signature)
	response := httptest.NewRecorder()
	app.ServeHTTP(response, request)
	return response.Code
}

func TestWithoutASecretNoCallbackIsTaken(t *testing.T) {
	w := newWorld(t, socket)
	_, m := w.post()
	if status := serve(w.app, slacktest.Sign(w.newClick(dana, m, "Approve").Payload(), "", w.now())); status != http.StatusNotFound {
		t.Errorf("a callback signed with the empty secret got %d", status)
	}
}

func TestTheSocketComesBack(t *testing.T) {
	w := newWorld(t, socket)
	for _, lose := range []func(){
		func() { w.slack.Disconnect("refresh_requested") },
		w.slack.DropConnections,
		func() {
			w.slack.Fail("apps.connections.open", slacktest.Failure{Error: "invalid_auth"})
			w.slack.DropConnections()
		},
	} {
		id, m := w.post()
		lose()
		w.await("a new connection", func() bool { return w.slack.Connections() == 1 })
		w.click(dana, m, "Approve")
		w.wantVotes(id, 1)
	}
}

func TestStoppingFinishesTheClicksInHand(t *testing.T) {
	onBothTransports(t, func(t *testing.T, w *world) {
		id, m := w.post()
		entered, release := w.stall("Vote")
		w.must(w.slack.Click(dana, m, "Approve"))
		<-entered
		var stopping sync.WaitGroup
		stopping.Go(w.stop)
		release()
		stopping.Wait()
		w.wantVotes(id, 1)
		w.told(dana, "Counted")
		if w.app.receive(w.newClick(lee, m, "Deny").Payload(), nil) {
			t.Error("a click was taken after Run had returned")
		}
	})
}

func BenchmarkClick(b *testing.B) {
	w := newWorld(b, socket)
	for b.Loop() {
		b.StopTimer()
		id := w.propose()
		w.must(w.deliver(id).Err)
		m := w.slack.Message(recall(w.posted[id]).Channels[general].TS)
		b.StartTimer()
		w.click(dana, m, "Approve")
	}
}
