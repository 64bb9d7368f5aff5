package e2e

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/internal/testtools"
	"github.com/countersign-dev/countersign/sidecar/record"
)

// These tests check the formats with libraries that share no code with the sidecar.

// profile is spelled out, as another implementation would take it from the specification.
const profile = "countersign.action/v1+jcs+sha256"

func runScript[In, Out any](t *testing.T, script string, input In, results int) []Out {
	t.Helper()
	node := testtools.Node(t, "e2e/js", script)
	text, err := json.Marshal(input)
	check(t, err)
	node.Stdin, node.Stderr = bytes.NewReader(text), t.Output()
	text, err = node.Output()
	check(t, err)
	var output []Out
	check(t, json.Unmarshal(text, &output))
	if len(output) != results {
		t.Fatalf("%s gave %d results, want %d", script, len(output), results)
	}
	return output
}

type digested struct {
	Canonical string          `json:"canonical"`
	Digest    envelope.Digest `json:"digest"`
}

func canonicalize(t *testing.T, documents ...string) []digested {
	t.Helper()
	type input struct {
		Profile   string   `json:"profile"`
		Documents []string `json:"documents"`
	}
	return runScript[input, digested](t, "digest.js", input{profile, documents}, len(documents))
}

type presented struct {
	Envelope envelope.Envelope `json:"envelope"`
	Now      int64             `json:"now,omitzero"`
}

type verified struct {
	Claims envelope.Claims `json:"claims"`
	Error  string          `json:"error"`
}

func jose(t *testing.T, jwks jsontext.Value, envelopes ...presented) []verified {
	t.Helper()
	type input struct {
		JWKS      jsontext.Value `json:"jwks"`
		Envelopes []presented    `json:"envelopes"`
	}
	return runScript[input, verified](t, "verify.js", input{jwks, envelopes}, len(envelopes))
}

func TestCanonicalizeRecomputesRealDigests(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	// As UTF-16 these sort the other way round than as UTF-8.
	s.Payments().Labels["\uFB33"], s.Payments().Labels["😀"] = "é", "e\u0301"
	bot := s.Start().Agent("bot")

	var documents []string
	var want []digested
	for _, task := range []string{"ticket-1", `</script>&"\/`, "😀\u202E\u2028\u2029\uFEFF\U000E0100", "\x00\x1b\x7f\t\r\n\u0080"} {
		for _, p := range []harness.Proposal{get("/v1/balance?a=%2F&b=+"), refundOf(`{"amount":9007199254740993}`), harness.Request(http.MethodDelete, "/v1/x")} {
			p.Task = task
			action := bot.Propose(p).Action()
			documents, want = append(documents, string(action.Document)), append(want, digested{string(action.Document), action.Digest})
		}
	}
	for i, got := range canonicalize(t, documents...) {
		equal(t, "what canonicalize makes of it", got, want[i])
	}
}

func TestJoseVerifiesARealEnvelope(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.SetRules(askTwoOfFinance)
	action := approveAndRun(t, s, s.Start().Person("kim").Approve(pending(t, s, refund(large))).Is(record.Pending))
	changed := withClaims(t, action.Envelope, func(c *envelope.Claims) { c.Approvers[0].Person = "dana" })

	results := jose(t, s.Agent("stranger").Get("/.well-known/jwks.json").Body,
		presented{Envelope: action.Envelope}, presented{Envelope: changed}, presented{action.Envelope, time.Now().Add(time.Hour).Unix()})

	for i, want := range []string{"", "ERR_JWS_SIGNATURE_VERIFICATION_FAILED", "ERR_JWT_EXPIRED"} {
		equal(t, "jose's error", results[i].Error, want)
	}
	document, err := envelope.ParseAction(action.Document)
	check(t, err)
	claims := results[0].Claims
	equal(t, "what the envelope says", claims, envelope.Claims{
		Issuer: "support", Profile: profile, Digest: canonicalize(t, string(action.Document))[0].Digest,
		Nonce: document.Nonce, PolicyID: s.Agent("bot").Readiness().PolicyID, ActingSurface: "support/http",
		Approvers: []envelope.Approver{{Person: "kim"}, {Person: "lee"}}, IssuedAt: claims.IssuedAt, Expiry: claims.Expiry,
	})
	if life := claims.Expiry - claims.IssuedAt; life < 15*60 || life > 15*60+1 {
		t.Errorf("the envelope is good for %d seconds, want 15 minutes", life)
	}
}

func TestOtherLibrariesAgreeWithTheVectors(t *testing.T) {
	t.Parallel()
	var vectors struct {
		JWKS    jsontext.Value `json:"jwks"`
		Actions []struct {
			Name     string `json:"name"`
			Document string `json:"document"`
			digested
		} `json:"valid_actions"`
		Envelopes []struct {
			Name string `json:"name"`
			presented
			verified
		} `json:"valid_envelopes"`
	}
	text, err := os.ReadFile("../envelope/testdata/vectors.json")
	check(t, err)
	check(t, json.Unmarshal(text, &vectors))
	if len(vectors.Actions) < 19 || len(vectors.Envelopes) < 8 {
		t.Fatalf("found only %d valid actions and %d valid envelopes", len(vectors.Actions), len(vectors.Envelopes))
	}

	var documents []string
	for _, vector := range vectors.Actions {
		documents = append(documents, vector.Document)
	}
	for i, got := range canonicalize(t, documents...) {
		equal(t, vectors.Actions[i].Name, got, vectors.Actions[i].digested)
	}
	var envelopes []presented
	for _, vector := range vectors.Envelopes {
		envelopes = append(envelopes, vector.presented)
	}
	for i, got := range jose(t, vectors.JWKS, envelopes...) {
		equal(t, vectors.Envelopes[i].Name, got, vectors.Envelopes[i].verified)
	}
}
