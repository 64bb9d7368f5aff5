package e2e

import (
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

const allowEverything = `allow contains "anything"`

// permissive returns a sidecar whose policy is no obstacle.
func permissive(t *testing.T) *harness.Sidecar {
	t.Helper()
	s := harness.New(t)
	s.SetRules(allowEverything)
	return s
}

func TestAMalformedProposalIsRefusedWithItsPlace(t *testing.T) {
	t.Parallel()
	s := permissive(t).Start()
	propose := func(members string) *harness.Reply {
		body := `{"task_id":"t","target":"payments","arguments":{"method":"GET","path":"/"},` + members + `}`
		return s.Agent("bot").Do(http.MethodPost, "/v1/actions", strings.NewReader(body))
	}
	for members, place := range map[string]string{
		`"reason":"\ud83d"`:       `"/reason" (byte `,
		"\"reason\":\"\xff\"":     `"/reason" (byte `,
		`"target":"other"`:        `"/target" (byte `,
		`"actor":"rival"`:         `"/actor"`,
		`"Task_ID":"another one"`: `"/Task_ID"`,
	} {
		harness.Contains(t, propose(members).Refused(wire.InvalidRequest).Detail, place)
	}
	s.Target.Received(0)

	equal(t, "the reason", propose(`"reason":"\ud83d\ude00 😀"`).Is(record.Executed).Reason, "😀 😀")
	s.Target.Received(1)
}

func TestAmbiguousArgumentsAreRefusedWithTheirPlace(t *testing.T) {
	t.Parallel()
	s := permissive(t).Start()
	withHeader := func(name string) harness.Proposal {
		p := refund(small)
		p.Arguments.Headers[name] = "value"
		return p
	}
	for _, c := range []struct {
		proposal harness.Proposal
		place    string
	}{
		{refundOf(`{"name":"read","name":"delete"}`), `"/name"`},
		{refundOf(`{"note":"\ud83d"}`), `"/note"`},
		{get("/public/../secret"), "path"},
		{get("/public/%2e%2e/secret"), "path"},
		{get("/public/%252e%252e/secret"), "path"},
		{get("/public/..%2Fsecret"), "path"},
		{get("//public"), "path"},
		{get(s.Target.URL() + "/public"), "path"},
		{withHeader("authorization"), "authorization"},
		{withHeader("host"), "host"},
		{withHeader("content-length"), "content-length"},
	} {
		harness.Contains(t, s.Agent("bot").Propose(c.proposal).Refused(wire.InvalidArguments).Detail, c.place)
	}
	misspelt := refund(small)
	misspelt.Target = "payment"
	harness.Contains(t, s.Agent("bot").Propose(misspelt).Refused(wire.UnknownTarget).Detail, `"payments"`)
	s.Target.Received(0)
}

func TestWhatATargetCouldReadDifferentlyIsNeverAutomatic(t *testing.T) {
	t.Parallel()
	override := refund(small)
	override.Arguments.Headers["x-http-method-override"] = "DELETE"
	type doubt struct {
		proposal harness.Proposal
		warning  string
	}
	each(t, map[string]doubt{
		"keys that differ in case": {refundOf(`{"name":"read","Name":"delete"}`), "case"},
		"JSON that does not parse": {refundOf(`{"amount":1,}`), "JSON"},
		"a method override":        {override, "method"},
	}, func(t *testing.T, d doubt) {
		s := permissive(t).Start()
		action := s.Person("lee").Review(pending(t, s, d.proposal)).Is(record.Pending)
		harness.Contains(t, warnings(action), d.warning)
		s.Target.Received(0)

		approveAndRun(t, s, action)
		s.Target.ReceivedExactly(d.proposal)
	})
}

func TestAnEncodedSlashIsOneSegmentAndIsSentAsWritten(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.SetRules(`allow contains "one project" if input.arguments.segments == ["projects", "group/repo"]`)
	onlyTheseAreAutomatic(t, s.Start(), []harness.Proposal{get("/projects/group%2Frepo")}, []harness.Proposal{get("/projects/group/repo")})
}

func TestOversizedRequestsAreRefused(t *testing.T) {
	t.Parallel()
	const limit = 1024
	s := permissive(t)
	s.Config.Limits["payload"], s.Config.Limits["json_depth"] = strconv.Itoa(limit), "4"
	bot := s.Start().Agent("bot")
	note := func(size int) harness.Proposal {
		return harness.Request(http.MethodPost, "/v1/notes").With("text/plain", strings.Repeat("x", size))
	}

	bot.Propose(note(limit + 1)).Refused(wire.TooLarge)
	bot.Propose(refundOf("[[[[[1]]]]]")).Refused(wire.InvalidArguments)
	// No byte of this body is sent, so it can only have been refused unread.
	bot.Announce("/v1/actions", 1<<30).Refused(wire.TooLarge)
	s.Target.Received(0)

	bot.Propose(note(limit)).Is(record.Executed)
	s.Target.ReceivedExactly(note(limit))
}
