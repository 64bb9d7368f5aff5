package envelope_test

import (
	"crypto/ecdh"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/json/jsontext"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/envelope"
)

func TestCanonicalRefusesWhatParseActionWould(t *testing.T) {
	type action = envelope.Action
	for name, c := range map[string]struct {
		change func(*action)
		want   envelope.Class
	}{
		"rounded number":    {func(a *action) { a.Arguments = jsontext.Value(`{"id":9007199254740993}`) }, envelope.UnsafeNumber},
		"fraction pinned":   {func(a *action) { a.Pinned = jsontext.Value(`{"a":0.1}`) }, envelope.UnsafeNumber},
		"huge quorum":       {func(a *action) { a.Approval.Asks[0].Quorum = 1 << 53 }, envelope.UnsafeNumber},
		"duplicate":         {func(a *action) { a.Arguments = jsontext.Value(`{"a":1,"a":1}`) }, envelope.DuplicateKey},
		"smuggled field":    {func(a *action) { a.Arguments = jsontext.Value(`{},"b":{}`) }, envelope.Syntax},
		"Latin-1 task":      {func(a *action) { a.TaskID = "caf\xe9" }, envelope.InvalidUnicode},
		"Latin-1 label":     {func(a *action) { a.Target.Labels["caf\xe9"] = "" }, envelope.InvalidUnicode},
		"no arguments":      {func(a *action) { a.Arguments = nil }, envelope.InvalidField},
		"year 10000":        {func(a *action) { a.ExpiresAt = envelope.At(now.AddDate(7970, 0, 0)) }, envelope.InvalidField},
		"33 levels in pins": {func(a *action) { a.Pinned = nested(32) }, envelope.TooDeep},
		"32 levels in pins": {func(a *action) { a.Pinned = nested(31) }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			a := askedRefund()
			c.change(a)
			_, _, err := a.Canonical()
			wantClass(t, err, c.want)
		})
	}
}

func nested(levels int) jsontext.Value {
	return jsontext.Value(strings.Repeat(`{"a":`, levels) + "1" + strings.Repeat("}", levels))
}

func TestAnErrorNamesThePlaceAndStaysShort(t *testing.T) {
	a := refund()
	a.Arguments = jsontext.Value(`{"ids":[1,2.5]}`)
	if _, _, err := a.Canonical(); !strings.Contains(err.Error(), `2.5 at "/arguments/ids/1"`) {
		t.Errorf("error = %v", err)
	}
	_, err := envelope.ParseAction([]byte(`{"` + strings.Repeat("x", 1<<16) + `":0.5}`))
	if len(err.Error()) > 500 {
		t.Errorf("an error of %d bytes", len(err.Error()))
	}
}

func TestEmptyAndAbsentDoNotDiffer(t *testing.T) {
	a, b := askedRefund(), askedRefund()
	a.Target.Labels, a.Approval.Warnings = nil, nil
	b.Target.Labels, b.Approval.Warnings = map[string]string{}, []string{}
	if digestOf(a) != digestOf(b) || a.Differences(b) != nil {
		t.Errorf("they differ in %v", a.Differences(b))
	}
	b.Approval, b.Pinned = nil, nil
	if got := a.Differences(b); !slices.Equal(got, []string{"approval", "pinned"}) {
		t.Errorf("differences = %v", got)
	}
}

func TestAnEnvelopeLivesAtLeastItsLife(t *testing.T) {
	keys, a := ring(testKey, envelope.Approve), refund()
	issued := now.Add(time.Millisecond)
	permit := must(keys.Issue(envelope.NewClaims("test", a, digestOf(a), []envelope.Approver{{Person: "dana"}}, issued, time.Minute)))
	_, err := keys.Open(permit, a, issued.Add(time.Minute))
	wantClass(t, err, "")
	_, err = keys.Open(permit, a, now.Add(time.Minute+time.Second))
	wantClass(t, err, envelope.Expired)
}

func TestALocalEnvelopeOpensOnlyOnItsOwnRing(t *testing.T) {
	keys, restarted := ring(testKey, envelope.Approve), ring(testKey, envelope.Approve)
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			for range 50 {
				a := refund()
				a.Nonce = envelope.NewNonce()
				permit := keys.IssueLocal(claimsFor(a))
				_, err := keys.Open(permit, a, now)
				wantClass(t, err, "")
				_, err = restarted.Open(permit, a, now)
				wantClass(t, err, envelope.UnknownKey)
			}
		})
	}
	group.Wait()
}

func TestAKeySignsAndVerifiesOnlyWithAllTheTrustNeeded(t *testing.T) {
	const both = envelope.Propose | envelope.Approve
	for _, c := range []struct {
		has, needs envelope.Trust
		want       envelope.Class
	}{
		{both, both, ""},
		{envelope.Propose, envelope.Propose, ""},
		{envelope.Propose, envelope.Approve, envelope.UntrustedKey},
		{envelope.Approve, both, envelope.UntrustedKey},
		{both, 0, envelope.UntrustedKey},
	} {
		kind := envelope.Kind[string]{Type: "note", Needs: c.needs}
		_, err := kind.Sign(ring(testKey, c.has), new("hello"))
		wantClass(t, err, c.want)
		token := must(envelope.Kind[string]{Type: "note", Needs: both}.Sign(ring(testKey, both), new("hello")))
		_, err = kind.Verify(ring(testKey, c.has), token)
		wantClass(t, err, c.want)
	}
	_, err := envelope.NewKeyring(nil).Issue(claimsFor(refund()))
	wantClass(t, err, envelope.UntrustedKey)
}

func TestPrintingARingShowsNoSecret(t *testing.T) {
	key := ed25519.NewKeyFromSeed([]byte(strings.Repeat("seed", 8)))
	if printed := fmt.Sprintf("%v", ring(key, envelope.Approve)); strings.Contains(printed, strings.Trim(fmt.Sprintf("%d", key.Seed()), "[]")) {
		t.Errorf("the private key is in %s", printed)
	}
}

func TestKeysAsPEM(t *testing.T) {
	encode := func(label string, der []byte) []byte { return pem.EncodeToMemory(&pem.Block{Type: label, Bytes: der}) }
	private := must(envelope.GenerateKeyPEM())
	key := envelope.PublicKey(must(envelope.ParsePrivateKey(private)))
	public := encode("PUBLIC KEY", must(x509.MarshalPKIXPublicKey(key)))
	if parsed := must(envelope.ParsePublicKey(public)); !parsed.Equal(key) {
		t.Errorf("parsed %x, want %x", parsed, key)
	}
	for want, text := range map[string][]byte{
		"no PEM block":       public,
		"more than one key":  slices.Concat(private, private),
		"not an Ed25519 key": encode("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(must(ecdh.X25519().GenerateKey(rand.Reader))))),
	} {
		if _, err := envelope.ParsePrivateKey(text); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("error = %v, want %q", err, want)
		}
	}
}
