package envelope_test

import (
	"crypto/ed25519"
	"encoding/json/jsontext"
	"errors"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/envelope"
)

var (
	now     = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	testKey = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func ring(key ed25519.PrivateKey, trust envelope.Trust) *envelope.Keyring {
	return envelope.NewKeyring(key, envelope.TrustedKey{Key: envelope.PublicKey(key), Trust: trust})
}

// refund is a typical action of the automatic tier.
func refund() *envelope.Action {
	return &envelope.Action{
		ActingSurface: "support-prod/http",
		Actor:         "support-bot",
		Arguments: jsontext.Value(`{"body":{"length":34,"sha256":"` + envelope.PayloadOf(nil).SHA256 + `"},` +
			`"headers":{"accept":["application/json"],"content-type":["application/json"]},"method":"POST","path":"/v1/refunds"}`),
		ExpiresAt: envelope.At(now.Add(time.Hour)),
		Nonce:     "JBSWY3DPEHPK3PXPJBSWY3DPEH",
		Operation: "http.request",
		PolicyID:  "sha256:" + envelope.PayloadOf([]byte("policy")).SHA256,
		Target: envelope.Target{
			Address: "https://api.example.com", Credential: "bearer env:PAYMENTS_KEY",
			Labels: map[string]string{"env": "prod"}, Name: "payments",
		},
		TaskID: "ticket-4711",
	}
}

// askedRefund sets every field of an action.
func askedRefund() *envelope.Action {
	a := refund()
	a.Target.AcceptDoubts, a.Target.Trust, a.Target.User = "body_on_get", "sha256:00", "deploy"
	a.Target.ConnectTo = "10.0.0.7:443"
	a.Target.Tool = "sha256:11"
	a.Pinned = jsontext.Value(`{"charge":{"/json/status":"paid"}}`)
	a.Approval = &envelope.Approval{
		Asks:  []envelope.Ask{{ExcludeOwner: true, Group: "finance", Quorum: 2, Reason: "large refund"}},
		Owner: "dana", Summary: "Refund 900.00 EUR", Warnings: []string{"may have run"},
	}
	return a
}

func digestOf(a *envelope.Action) envelope.Digest {
	_, digest, err := a.Canonical()
	return must(digest, err)
}

func claimsFor(a *envelope.Action) *envelope.Claims {
	return envelope.NewClaims("support-prod", a, digestOf(a), []envelope.Approver{{Rule: "small refund"}}, now, 15*time.Minute)
}

// classOf returns "" for no error, and panics on an error without a class.
func classOf(err error) envelope.Class {
	class, ok := errors.AsType[envelope.Class](err)
	if err != nil && !ok {
		panic("no class: " + err.Error())
	}
	return class
}

func wantClass(t *testing.T, err error, want envelope.Class) {
	t.Helper()
	if classOf(err) != want {
		t.Errorf("error = %v, want class %q", err, want)
	}
}
