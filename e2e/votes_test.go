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

const askTwoOfFinance = `ask contains {"reason": "money", "group": "finance", "quorum": 2}`

func TestAQuorumNeedsDifferentPeopleOtherThanTheOwner(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.SetRules(askTwoOfFinance)
	action := pending(t, s.Start(), refund(large))

	s.Person("kim").Approve(action).Is(record.Pending)
	s.Person("kim").Approve(action).Refused(wire.AlreadyVoted)
	harness.Contains(t, s.Person("dana").Approve(action).Refused(wire.Forbidden).Detail, "owner")
	s.Agent("bot").Present(action, refund(large)).Is(record.Pending)
	s.Target.Received(0)

	approveAndRun(t, s, action)
	s.Target.ReceivedExactly(refund(large))
}

func TestTheOwnerCountsUnlessExcluded(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.SetRules(`ask contains {"reason": "money", "exclude_owner": true} if input.arguments.json.amount > 5000`)
	dana := s.Start().Person("dana")

	excluded := pending(t, s, refund(large))
	dana.Approve(excluded).Refused(wire.Forbidden)
	dana.Deny(excluded, "an owner can still deny").Is(record.Denied)

	s.Agent("bot").Await(dana.Approve(pending(t, s, refund(small))).Is(record.Approved)).Is(record.Executed)
	s.Target.ReceivedExactly(refund(small))
}

func TestEveryAskMustBeMetAndOnePersonFillsOneSeat(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.SetRules(`
ask contains {"reason": "money", "group": "finance"}
ask contains {"reason": "risk", "group": "security"}`)
	action := pending(t, s.Start(), refund(large))

	// kim is in both groups.
	s.Person("kim").Approve(action).Is(record.Pending)
	s.Target.Received(0)
	approveAndRun(t, s, action)
	s.Target.ReceivedExactly(refund(large))
}

func TestOneDenialEndsIt(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.SetRules(askTwoOfFinance)
	action := pending(t, s.Start(), refund(large))

	s.Person("kim").Approve(action).Is(record.Pending)
	s.Person("dana").Deny(action, "wrong charge").Is(record.Denied)
	s.Person("lee").Approve(action).Refused(wire.NotPending)
	s.Agent("bot").Present(action, refund(large)).Refused(wire.NotRunnable)
	s.Target.Received(0)
}

func TestRacingVotesMakeOneDecision(t *testing.T) {
	t.Parallel()
	s := harness.Start(t)
	action := pending(t, s, refund(large))

	counted := 0
	for _, reply := range harness.Together(20, func(i int) *harness.Reply { return s.Person([]string{"dana", "lee"}[i%2]).Approve(action) }) {
		if reply.Status == http.StatusOK {
			counted++
		} else {
			reply.Refused(wire.NotPending)
		}
	}
	equal(t, "the number of votes that counted", counted, 1)
	s.Agent("bot").Await(action).Is(record.Executed)
	s.Target.Received(1)
}

func TestAVoteConcernsOneCard(t *testing.T) {
	t.Parallel()
	s := harness.Start(t)
	lee := s.Person("lee")
	var cards []*harness.Action
	for i := range 5 {
		cards = append(cards, pending(t, s, refund(large+i)))
	}

	crossed := *cards[0]
	crossed.Digest = cards[3].Digest
	lee.Approve(&crossed).Refused(wire.DigestMismatch)
	approveAndRun(t, s, cards[3])
	lee.Deny(cards[1], "").Is(record.Denied)

	for i, want := range []record.State{record.Pending, record.Denied, record.Pending, record.Executed, record.Pending} {
		lee.Review(cards[i]).Is(want)
	}
	s.Target.ReceivedExactly(refund(large + 3))
}

func TestAnAskThatNobodyCanMeetIsDenied(t *testing.T) {
	t.Parallel()
	type unmeetable struct{ ask, reason string }
	each(t, map[string]unmeetable{
		"unknown group":            {`"group": "finanse"`, `"finance"`},
		"quorum too high":          {`"group": "security", "quorum": 3`, "which has 2"},
		"quorum needing the owner": {`"quorum": 2`, "dana owns the agent"},
	}, func(t *testing.T, c unmeetable) {
		s := harness.New(t)
		s.SetRules(`ask contains {"reason": "money", ` + c.ask + `}`)
		harness.Contains(t, s.Start().Agent("bot").Propose(refund(large)).Is(record.Denied).Cause.Reason, c.reason)
		s.Target.Received(0)
	})
}

func TestPeopleSeeOnlyTheirGroupsActions(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.Config.SetGroup("operators", "otto")
	s.Start()
	automatic, asked := s.Agent("bot").Propose(refund(small)).Is(record.Executed), pending(t, s, refund(large))

	approver := s.Person("lee")
	equal(t, "what an approver sees", approver.Sees(1, "")[0].ID, asked.ID)
	approver.Review(automatic).Refused(wire.NotFound)
	approver.Get("/v1/claims").Refused(wire.Forbidden)

	outsider := s.Person("sam")
	outsider.Sees(0, "")
	outsider.Review(asked).Refused(wire.NotFound)

	for _, name := range []string{"audrey", "otto"} {
		s.Person(name).Sees(2, "")
		s.Person(name).Review(automatic).Is(record.Executed)
	}
	for _, name := range []string{"sam", "audrey", "otto"} {
		s.Person(name).Approve(asked).Refused(wire.Forbidden)
		s.Person(name).Deny(asked, "").Refused(wire.Forbidden)
	}
	approver.Review(asked).Is(record.Pending)
	s.Target.ReceivedExactly(refund(small))
}

func TestATokenOpensOnlyItsOwnListener(t *testing.T) {
	t.Parallel()
	s := harness.Start(t)
	action := pending(t, s, refund(large))

	for _, name := range []string{"bot", "rival", "stranger"} {
		s.Person(name).Approve(action).Refused(wire.Unauthenticated)
		s.Person(name).Review(action).Refused(wire.Unauthenticated)
	}
	for _, name := range []string{"lee", "stranger"} {
		s.Agent(name).Propose(refund(small)).Refused(wire.Unauthenticated)
	}
	ballot := fmt.Sprintf(`{"digest":%q,"vote":"approve"}`, action.Digest)
	s.Agent("bot").Do(http.MethodPost, "/v1/actions/"+action.ID+"/votes", strings.NewReader(ballot)).Refused(wire.NotFound)

	s.Agent("bot").Read(action).Is(record.Pending)
	s.Target.Received(0)
}
