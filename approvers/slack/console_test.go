package slack

import (
	"strings"
	"testing"
)

func TestCardsLinkToTheConsole(t *testing.T) {
	w := newWorld(t, callbacks)
	w.config.ActionURL = "https://" + strings.Repeat("a", 137) + ".test/console/actions/"
	w.restart()
	id, m := w.post()
	contains(t, m.Text, "Open in the console")
	contains(t, string(encode(w.app.consoleLink(w.card(id)))), w.config.ActionURL+id)

	_, m = w.post(withBody(strings.Repeat("0123456789", 20_000)))
	equal(t, "buttons", m.Labels(), "Deny", "Deny with reason")
	contains(t, m.Text, "Open in the console", "too long for Slack")
}
