package slack

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	slackapi "github.com/slack-go/slack"
)

// longestPayload is several times an interaction that carries our largest message or view.
const longestPayload = 1 << 20

// ServeHTTP takes Slack's signed callbacks: POST /slack/interactions.
func (a *App) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if a.config.SigningSecret == "" {
		http.NotFound(w, r)
		return
	}
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		http.Error(w, "use POST", http.StatusMethodNotAllowed)
		return
	}
	// Anyone can reach this path, and must not be able to hold it open.
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(callTimeout))
	body, err := io.ReadAll(io.LimitReader(r.Body, longestPayload+1))
	switch {
	case err != nil:
		http.Error(w, "the body could not be read", http.StatusBadRequest)
		return
	case len(body) > longestPayload:
		http.Error(w, "the body is too large", http.StatusRequestEntityTooLarge)
		return
	case !a.signed(r.Header, body):
		http.Error(w, "the signature is wrong, or more than five minutes from this clock", http.StatusUnauthorized)
		return
	}
	form, err := url.ParseQuery(string(body))
	if err != nil {
		http.Error(w, "the body is not a form", http.StatusBadRequest)
		return
	}
	acked := make(chan *slackapi.ViewSubmissionResponse, 1)
	if !a.receive([]byte(form.Get("payload")), func(next *slackapi.ViewSubmissionResponse) { acked <- next }) {
		http.Error(w, "busy or stopping; click again", http.StatusServiceUnavailable)
		return
	}
	if next := <-acked; next != nil {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(encode(next))
	}
}

// signed checks Slack's signature. slack-go's verifier would read the wall clock and not ours.
func (a *App) signed(header http.Header, body []byte) bool {
	timestamp := header.Get("X-Slack-Request-Timestamp")
	seconds, err := strconv.ParseUint(timestamp, 10, 40)
	if err != nil || !a.fresh(time.Unix(int64(seconds), 0)) {
		return false
	}
	mac := hmac.New(sha256.New, []byte(a.config.SigningSecret))
	mac.Write([]byte("v0:" + timestamp + ":"))
	mac.Write(body)
	return hmac.Equal([]byte(header.Get("X-Slack-Signature")), []byte("v0="+hex.EncodeToString(mac.Sum(nil))))
}
