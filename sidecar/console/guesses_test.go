package console

import (
	"bytes"
	"crypto/ed25519"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/countersign-dev/countersign/sidecar/config"
	"github.com/countersign-dev/countersign/sidecar/door"
)

func TestAFloodOfWrongTokensIsSlowedAndLocksNobodyOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const token = "the-token-of-an-approver"
		var log bytes.Buffer
		people := door.Tokens{}
		people.Add("dana", token)
		c, err := New(Options{
			Config: &config.Config{Name: "prod"}, People: people, Now: time.Now,
			Key: ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)), Log: slog.New(slog.NewTextHandler(&log, nil)),
		})
		if err != nil {
			t.Fatal(err)
		}
		form := httptest.NewRecorder()
		if err := visitorCookie.set(c.jar, form, "browser", time.Hour); err != nil {
			t.Fatal(err)
		}
		visitor := form.Result().Cookies()[0]
		signIn := func(token string, status int, after time.Duration) {
			posted := url.Values{"token": {token}, "csrf": {c.jar.formToken("browser")}}
			request := httptest.NewRequest(http.MethodPost, root+"sign-in", strings.NewReader(posted.Encode()))
			request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
			request.AddCookie(visitor)
			answer, began := httptest.NewRecorder(), time.Now()
			if c.ServeHTTP(answer, request); answer.Code != status || time.Since(began) != after {
				t.Errorf("%s got %d after %s, want %d after %s", token, answer.Code, time.Since(began), status, after)
			}
		}
		for range freeGuesses {
			signIn(token, http.StatusSeeOther, 0)
			signIn("wrong", http.StatusForbidden, 0)
		}
		var flood sync.WaitGroup
		for range 200 {
			flood.Go(func() { signIn("wrong", http.StatusForbidden, guessPause) })
		}
		synctest.Wait()
		signIn(token, http.StatusSeeOther, guessPause)
		flood.Wait()
		if warnings := strings.Count(log.String(), "WARN"); warnings != freeGuesses+1 {
			t.Errorf("the flood left %d warnings", warnings)
		}
		time.Sleep(guessWindow)
		signIn(token, http.StatusSeeOther, 0)
	})
}
