package e2e

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"net/http"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/sidecar/record"
)

func argumentsOf(t *testing.T, p harness.Proposal) string {
	arguments, err := json.Marshal(p.Arguments, json.Deterministic(true))
	check(t, err)
	return string(arguments)
}

// everyDoor proposes an action in its task, and returns the action's id.
var everyDoor = map[string]func(*testing.T, *harness.Sidecar, harness.Proposal) string{
	"API": func(_ *testing.T, s *harness.Sidecar, p harness.Proposal) string {
		return s.Agent("bot").Propose(p).Action().ID
	},
	"MCP": func(t *testing.T, s *harness.Sidecar, p harness.Proposal) string {
		return plainCaller(t, s, "Countersign-Task", p.Task)(p.Target+"__request", argumentsOf(t, p)).Result.Meta.ID
	},
	"proxy": func(t *testing.T, s *harness.Sidecar, p harness.Proposal) string {
		request, err := http.NewRequestWithContext(t.Context(), p.Arguments.Method,
			"http://"+s.At.Agents+"/proxy/"+p.Target+p.Arguments.Path, strings.NewReader(p.Arguments.Body))
		check(t, err)
		// An empty User-Agent is not sent.
		request.Header = http.Header{"Authorization": {"Bearer " + rig.Token("bot")}, "Countersign-Task": {p.Task}, "User-Agent": {""}}
		for name, value := range p.Arguments.Headers {
			request.Header.Set(name, value)
		}
		response, err := (&http.Transport{DisableKeepAlives: true, DisableCompression: true}).RoundTrip(request)
		check(t, err)
		defer response.Body.Close()
		return response.Header.Get("Countersign-Id")
	},
}

func TestEveryDoorGetsTheSameDecision(t *testing.T) {
	t.Parallel()
	s := newForMCP(t).Start()
	form := harness.Request(http.MethodPost, "/v1/refunds").With("application/x-www-form-urlencoded", "charge=ch_1&amount=1200")
	var sent []harness.Proposal
	for _, c := range []struct {
		harness.Proposal
		state record.State
	}{
		{get("/v1/charges?limit=3"), record.Executed},
		{refund(small), record.Executed},
		{form, record.Executed},
		{refund(large), record.Pending},
		{refundOf(`{"amount":9007199254740993}`), record.Pending},
		{refundOf(`{"amount":1,"Amount":90000}`), record.Pending},
		{get("/v1/secrets"), record.Pending},
		{harness.Request(http.MethodDelete, "/v1/charges/ch_1"), record.Denied},
	} {
		decisions := map[string]string{}
		for door, propose := range everyDoor {
			c.Task = door
			action := &harness.Action{}
			action.ID = propose(t, s, c.Proposal)
			if c.state == record.Executed {
				watch(t, s, action)
				sent = append(sent, c.Proposal)
			}
			decisions[door] = decisionOf(t, s.Person("audrey").Review(action).Is(c.state))
		}
		equal(t, "the decision through MCP", decisions["MCP"], decisions["API"])
		equal(t, "the decision through the proxy", decisions["proxy"], decisions["API"])
	}
	s.Target.ReceivedExactly(sent...)
}

// decisionOf is all of an action that does not differ between two proposals, and why it was denied.
func decisionOf(t *testing.T, action *harness.Action) string {
	var document map[string]jsontext.Value
	check(t, json.Unmarshal(action.Document, &document))
	for _, own := range []string{"task_id", "nonce", "expires_at"} {
		delete(document, own)
	}
	text, err := json.Marshal(document, json.Deterministic(true))
	check(t, err)
	return string(text) + action.Cause.Reason
}

func TestARepeatThroughAnotherDoorJoinsItsAction(t *testing.T) {
	t.Parallel()
	s := newForMCP(t).Start()
	action := pending(t, s, refund(large))
	for door, propose := range everyDoor {
		equal(t, "the action through "+door, propose(t, s, refund(large)), action.ID)
	}
	s.Person("lee").Sees(1, record.Pending)
	approveAndRun(t, s, action)
	s.Target.ReceivedExactly(refund(large))
}
