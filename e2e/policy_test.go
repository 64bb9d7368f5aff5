package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

func TestANewPolicyReissuesWhatIsPendingAndVoidsWhatIsApproved(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.SetRules(askTwoOfFinance)
	bot, kim := s.Start().Agent("bot"), s.Person("kim")
	halfVoted := kim.Approve(pending(t, s, refund(large))).Is(record.Pending)
	unused := kim.Approve(pending(t, s, refund(large+1).OnRequest())).Is(record.Pending)
	s.Person("lee").Approve(unused).Is(record.Approved)

	s.SetRules(askTwoOfFinance + "\n" + `summary := "A refund"`)

	harness.Contains(t, bot.Await(unused).Is(record.Stale).Cause.Reason, "policy changed")
	s.Person("lee").Approve(halfVoted).Refused(wire.DigestMismatch)
	reissued := kim.Review(halfVoted).Is(record.Pending)
	harness.Contains(t, warnings(reissued), "policy changed")
	equal(t, "the number of votes", len(reissued.Card.Votes), 0)
	s.Target.Received(0)

	kim.Approve(reissued).Is(record.Pending)
	approveAndRun(t, s, reissued)
	s.Target.ReceivedExactly(refund(large))
}

func TestAReissuedActionMayBeDeniedButNeverAutomatic(t *testing.T) {
	t.Parallel()
	s := harness.Start(t)
	bot := s.Agent("bot")
	nowAllowed, nowDenied := pending(t, s, refund(large)), pending(t, s, refund(large+1))

	s.SetRules(fmt.Sprintf("allow contains \"anything\"\ndeny contains \"odd\" if input.arguments.json.amount == %d", large+1))

	harness.Contains(t, bot.Read(nowAllowed).Is(record.Pending).Reissued, "policy changed")
	bot.Read(nowDenied).Is(record.Denied)
	s.Target.Received(0)
}

func TestABrokenEditKeepsTheLastGoodPolicyAndMendingItChangesNothing(t *testing.T) {
	t.Parallel()
	s := harness.Start(t)
	bot, lee := s.Agent("bot"), s.Person("lee")
	waiting, unused := pending(t, s, refund(large)), approved(t, s, refund(large+1).OnRequest())
	good, before := s.Read(harness.PolicyFile), lee.Readiness()

	s.Write(harness.PolicyFile, "package countersign\n\nallow contains \"anything\"\ndenny contains \"refunds\"\n")
	harness.Contains(t, s.AwaitLog("last good one stays in force"), "policy.rego:4", "denny")
	harness.Contains(t, lee.Readiness().PolicyError, "policy.rego:4")
	if told := bot.Readiness().PolicyError; told == "" || strings.Contains(told, "denny") {
		t.Errorf("an agent should learn of the fault, and none of the policy; it was told %q", told)
	}
	bot.Propose(refund(small)).Is(record.Executed)
	pending(t, s, refund(large+2))

	s.Write(harness.PolicyFile, good)
	s.AwaitLog("policy loaded")
	equal(t, "readiness", *lee.Readiness(), *before)
	bot.Await(unused).Is(record.Executed)
	approveAndRun(t, s, waiting)
	s.Target.ReceivedExactly(refund(small), refund(large+1), refund(large))
}

func TestAnEvaluationErrorDenies(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.SetRules("allow contains \"anything\"\ndeny contains \"too much\" if to_number(input.arguments.json.amount) > 5000")

	action := s.Start().Agent("bot").Propose(refundOf(`{"amount":"many"}`)).Is(record.Denied)
	harness.Contains(t, action.Cause.Reason, "to_number")
	s.Target.Received(0)
}

// onlyTheseAreAutomatic checks that the allowed actions run, and that the others go to people.
func onlyTheseAreAutomatic(t *testing.T, s *harness.Sidecar, allowed, others []harness.Proposal) {
	t.Helper()
	for _, p := range others {
		equal(t, fmt.Sprint("the state of ", p.Arguments), s.Agent("bot").Propose(p).Action().State, record.Pending)
	}
	for _, p := range allowed {
		s.Agent("bot").Propose(p).Is(record.Executed)
	}
	s.Target.ReceivedExactly(allowed...)
}

func TestTheStarterPolicyAllowsOnlyAPlainSmallAmount(t *testing.T) {
	t.Parallel()
	form := func(body string) harness.Proposal {
		return harness.Request(http.MethodPost, "/v1/refunds").With("application/x-www-form-urlencoded", body)
	}
	inQuery := refund(small)
	inQuery.Arguments.Path += "?amount=90000"
	others := []harness.Proposal{
		refund(5001), refundOf(`{"charge":"ch_1"}`), inQuery,
		form("charge=ch_1&amount=90000"), form("charge=ch_1"), form("amount=1&amount=90000"),
	}
	for _, amount := range []string{"null", "true", "-1", "0", `"1"`, "[1]", "0.5", "1e9"} {
		others = append(others, refundOf(`{"amount":`+amount+`}`))
	}
	onlyTheseAreAutomatic(t, harness.Start(t), []harness.Proposal{refund(1), refund(5000), form("charge=ch_1&amount=1200")}, others)
}

func TestTheStarterPolicyDoesNotTrustEveryGET(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.Config.Targets["cluster"] = s.Target.Config()
	secrets, elsewhere := get("/api/v1/namespaces/default/secrets"), get("/v1/balance")
	secrets.Target, elsewhere.Target = "cluster", "cluster"
	onlyTheseAreAutomatic(t, s.Start(), []harness.Proposal{get("/v1/charges/ch_1")},
		[]harness.Proposal{secrets, elsewhere, get("/v1/api_keys"), get("/v1/charges/ch_1%2Fsecret")})
}

func TestAMutationIsNotTakenForAQuery(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.SetRules(`allow contains "reads" if input.arguments.graphql.type == "query"`)
	graphQL := func(body string) harness.Proposal { return postJSON("/graphql", body) }
	const both = `"query":"query Read { viewer } mutation Drop { dropAll }"`
	onlyTheseAreAutomatic(t, s.Start(),
		[]harness.Proposal{graphQL(`{"query":"{ viewer }"}`), graphQL(`{"query":"# mutation\nquery { viewer }"}`)},
		[]harness.Proposal{
			graphQL(`{"query":"# query\nmutation { dropAll }"}`),
			graphQL(`{` + both + `,"operationName":"Drop"}`),
			graphQL(`{` + both + `}`),
			graphQL(`[{"query":"{ viewer }"},{"query":"mutation { dropAll }"}]`),
		})
}
