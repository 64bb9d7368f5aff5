package slack

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"strconv"
	"testing"

	"github.com/countersign-dev/countersign/approvers/slack/slacktest"
)

// Only the timestamp and the body that were signed pass with their signature.
func FuzzSignature(f *testing.F) {
	w := newWorld(f, callbacks)
	signedAt, signedBody := strconv.FormatInt(w.now().Unix(), 10), "1:payload=%7B%7D"
	mac := hmac.New(sha256.New, []byte(slacktest.SigningSecret))
	mac.Write([]byte("v0:" + signedAt + ":" + signedBody))
	signature := "v0=" + hex.EncodeToString(mac.Sum(nil))
	f.Add(signedAt, signedBody, signature)
	f.Add(signedAt+":1", signedBody[2:], signature)
	f.Add("99999999999999999999", "", "v0=")
	f.Fuzz(func(t *testing.T, at, body, given string) {
		header := http.Header{"X-Slack-Request-Timestamp": {at}, "X-Slack-Signature": {given}}
		if passes := w.app.signed(header, []byte(body)); passes && (at != signedAt || body != signedBody) {
			t.Fatalf("%q at %q passes with %q", body, at, given)
		}
	})
}
