package slack

import (
	"testing"
	"time"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/approvers/slack/slacktest"
)

func contradicted(tell ...string) edit {
	return func(c *approvers.Card) {
		end(c, "executed", "Ran once.")
		c.Effect, c.Alert, c.Tell = "contradicted", "/json/merged is <!channel>", tell
	}
}

func TestAnAlertIsABroadcastReplyOrElseANewCard(t *testing.T) {
	w := newWorld(t, callbacks)
	id, card := w.post()
	w.change(id, contradicted("default", "finance", "security"))
	w.must(w.deliver(id).Err)
	w.restart()
	w.must(w.deliver(id).Err)

	equal(t, "channels", w.channels(), general, general, security)
	reply, fresh := w.slack.Messages()[1], w.slack.Messages()[2]
	if reply.Thread != card.TS || !reply.Broadcast || fresh.Thread != "" || fresh.Edits != 0 {
		t.Errorf("the reply is %+v, and the new card %+v", reply, fresh)
	}
	contains(t, reply.Text, "/json/merged is <!channel>", id)
	equal(t, "mentions", reply.Mentions, card.Mentions...)
	contains(t, fresh.Notification.Text, alertLead)
	contains(t, fresh.Text, "contradicted", id)
}

func TestAnAlertIsRetriedAndNeverUndeliverable(t *testing.T) {
	w := newWorld(t, callbacks)
	w.slack.Break("chat.postMessage", slacktest.Failure{Error: "not_in_channel"})
	id := w.propose(contradicted("default", "legal"))
	for range 2 * mostRefusals {
		d := w.deliver(id)
		if d.Err == nil || d.Undeliverable != "" || d.Unseen != "" || d.Again.IsZero() {
			t.Fatalf("%+v", d)
		}
		w.pass(time.Hour)
	}
	w.slack.Mend("chat.postMessage")
	contains(t, w.deliver(id).Err.Error(), "groups.legal.channel")
	equal(t, "channels", w.channels(), general)
	contains(t, string(w.slack.Messages()[0].Blocks), oncall)
}

func TestAStormOfAlertsLeavesRoomForDecisions(t *testing.T) {
	const storm = 20
	w := newWorld(t, callbacks)
	var waiting []string
	var turns []time.Time
	for range storm {
		id := w.propose(contradicted("default"))
		if again := w.deliver(id).Again; !again.IsZero() {
			waiting, turns = append(waiting, id), append(turns, again)
		}
	}
	_, card := w.post()
	contains(t, card.Notification.Text, "Approval needed")
	if posts := len(w.channels()); posts != alertBurst+1 {
		t.Fatalf("%d posts at once", posts)
	}
	for i, id := range waiting {
		w.pass(turns[i].Sub(w.now()))
		w.must(w.deliver(id).Err)
	}
	if posts := len(w.channels()); posts != storm+1 {
		t.Errorf("%d posts after each alert has had its turn", posts)
	}
}
