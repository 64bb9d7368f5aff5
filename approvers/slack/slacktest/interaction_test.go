package slacktest_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"github.com/slack-go/slack"
	"github.com/slack-go/slack/socketmode"

	"github.com/countersign-dev/countersign/approvers/slack/slacktest"
)

// verifying is an app that checks signatures and acknowledges with what answer returns.
func verifying(answer func(slack.InteractionCallback) string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		verifier, err := slack.NewSecretsVerifier(r.Header, slacktest.SigningSecret)
		var callback slack.InteractionCallback
		if err == nil {
			r.Body = io.NopCloser(io.TeeReader(r.Body, &verifier))
			callback, err = slack.InteractionCallbackParse(r)
		}
		if err != nil || verifier.Ensure() != nil {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		_, _ = io.WriteString(w, answer(callback))
	}
}

func TestOnlyARealCallbackVerifies(t *testing.T) {
	w, got := start(t, slacktest.Options{}), make(chan slack.InteractionCallback, 3)
	w.serve(verifying(func(c slack.InteractionCallback) string { got <- c; return "" }))
	w.SetUser(slacktest.User{ID: dana, Kind: slacktest.Stranger})
	click := w.click()
	must(t, w.Send(click))
	c := <-got
	equal(t, []string{c.User.ID, c.User.TeamID, c.Team.ID, c.Container.MessageTs, c.ActionCallback.BlockActions[0].Value},
		[]string{dana, slacktest.OtherTeamID, slacktest.TeamID, click.Message.TS, "42"})

	for _, callback := range []slacktest.Callback{
		slacktest.Sign(click.Payload(), "guess", time.Now()),
		slacktest.Sign(click.Payload(), slacktest.SigningSecret, time.Now().Add(-time.Hour)),
	} {
		status, _, err := w.Post(callback)
		must(t, err)
		equal(t, status, http.StatusUnauthorized)
	}
	refused(t, w.Click(dana, *click.Message, "No"), "no button")
	refused(t, w.SetRequestURL("https://app.invalid/slack"), "not on loopback")
}

func TestATriggerOpensOneViewForThreeSeconds(t *testing.T) {
	w, view := start(t, slacktest.Options{}), modal(titled, section("a"))
	first, second := w.click().TriggerID, w.click().TriggerID
	equal(t, w.open(first, view), "")
	equal(t, w.open(first, view), "exchanged_trigger_id")
	w.skip(3*time.Second + 1)
	equal(t, w.open(second, view), "expired_trigger_id")

	shown, _ := w.View(dana)
	update := `{"view_id":"` + shown.ID + `","hash":"` + shown.Hash + `","view":` + modal(titled, section("b")) + `}`
	equal(t, w.call("views.update", update), "")
	equal(t, w.call("views.update", update), "hash_conflict")
	shown, _ = w.View(dana)
	equal(t, shown.Text, "b")
}

func TestASubmissionCarriesWhatWasTypedAndObeysTheAnswer(t *testing.T) {
	w := start(t, slacktest.Options{})
	w.serve(verifying(func(c slack.InteractionCallback) string {
		return map[string]string{
			"m bad":  `{"response_action":"errors","errors":{"why":"say more"}}`,
			"m next": `{"response_action":"update","view":` + modal(titled+`,"submit":`+plain("Done"), section("thanks")) + `}`,
		}[c.View.PrivateMetadata+" "+c.View.State.Values["why"]["text"].Value]
	}))
	equal(t, w.open(w.click().TriggerID, modal(titled+`,"private_metadata":"m","submit":`+plain("Send"), input)), "")
	view, _ := w.View(dana)
	refused(t, w.Submit(dana, view, "Send"), "does not accept")

	must(t, w.Submit(dana, view, "Send", "bad"))
	view, _ = w.View(dana)
	equal(t, view.Errors, map[string]string{"why": "say more"})
	must(t, w.Submit(dana, view, "Send", "next"))
	view, _ = w.View(dana)
	equal(t, view.Text, "thanks")
	must(t, w.Submit(dana, view, "Done"))
	_, open := w.View(dana)
	equal(t, open, false)
}

func TestAResponseURLHasFiveUsesInThirtyMinutes(t *testing.T) {
	w := start(t, slacktest.Options{})
	first, second := w.click(), w.click()
	for range 5 {
		equal(t, w.send(first.ResponseURL, `{"text":"noted","replace_original":false}`), http.StatusOK)
	}
	equal(t, w.send(first.ResponseURL, `{"text":"noted"}`), http.StatusNotFound)
	w.violated("used_url")
	equal(t, len(w.Ephemerals(dana)), 5)

	w.send(second.ResponseURL, `{"text":"replaced"}`)
	equal(t, w.Message(second.Message.TS).Text, "replaced")
	w.skip(31 * time.Minute)
	w.send(second.ResponseURL, `{"text":"late"}`)
	w.violated("expired_url")
}

func TestASocketClientIsClickedAcrossReconnections(t *testing.T) {
	w := start(t, slacktest.Options{})
	equal(t, w.Send(w.click()), slacktest.ErrNotConnected)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	client, values := socketmode.New(w.api), make(chan string, 1)
	go func() { _ = client.RunContext(ctx) }()
	go func() {
		for {
			select {
			case event := <-client.Events:
				if c, ok := event.Data.(slack.InteractionCallback); ok {
					values <- c.ActionCallback.BlockActions[0].Value
					_ = client.Ack(*event.Request)
				}
			case <-ctx.Done():
				return
			}
		}
	}()
	for _, interrupt := range []func(){func() {}, w.DropConnections, func() { w.Disconnect("refresh_requested") }} {
		interrupt()
		w.await(func() bool { return w.Connections() == 1 })
		must(t, w.Send(w.click()))
		equal(t, <-values, "42")
	}
	equal(t, len(w.Calls("apps.connections.open")), 3)
	equal(t, w.Violations(), nil)
}

func TestTenSocketsAreAllowedAndSilenceIsAViolation(t *testing.T) {
	t.Parallel()
	w := start(t, slacktest.Options{})
	for n := range 11 {
		_, url, err := w.api.StartSocketModeContext(t.Context())
		must(t, err)
		conn, response, err := websocket.DefaultDialer.Dial(url, nil)
		must(t, err)
		response.Body.Close()
		defer conn.Close()
		_, greeting, err := conn.ReadMessage()
		must(t, err)
		equal(t, strings.Contains(string(greeting), `"hello"`), n < 10)
	}
	w.violated("at most 10")
	equal(t, w.Send(w.click()), slacktest.ErrNoAck)
	w.violated("within 3 s")
}
