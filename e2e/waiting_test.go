package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

func TestTheResultWaitsForACallerWhoGaveUp(t *testing.T) {
	t.Parallel()
	s := harness.Start(t)
	bot := s.Agent("bot")

	action := bot.Waiting(50 * time.Millisecond).Propose(refund(large)).Is(record.Pending)
	harness.Contains(t, action.Next, "Pending, not started", action.ID)
	s.Target.Received(0)

	s.Person("lee").Approve(action).Is(record.Approved)
	watch(t, s, action).Is(record.Executed)
	equal(t, "the result", bot.Read(action).Is(record.Executed).Result.Body, harness.TargetAnswer)
	s.Target.ReceivedExactly(refund(large))
}

func TestAWaitingCallerGetsTheResult(t *testing.T) {
	t.Parallel()
	each(t, map[string]harness.Proposal{"on approval": refund(large), "on request": refund(large).OnRequest()}, func(t *testing.T, p harness.Proposal) {
		s := harness.Start(t)
		lee := s.Person("lee")
		reply := s.Meanwhile(func() *harness.Reply { return s.Agent("bot").Waiting(rig.Patience).Propose(p) })
		harness.Eventually(t, "the card", func() bool { return len(lee.List(record.Pending)) > 0 })

		lee.Approve(lee.Sees(1, record.Pending)[0]).Is(record.Approved)
		equal(t, "the result", reply().Is(record.Executed).Result.Body, harness.TargetAnswer)
		s.Target.ReceivedExactly(p)
	})
}

func TestSilenceIsExpiryAndNotDenial(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.Config.Times["decide"] = "100ms"
	s.Start()

	action := s.Agent("bot").Waiting(rig.Patience).Propose(refund(large)).Is(record.Expired)
	equal(t, "the cause", action.Cause, record.Cause{})
	words := strings.ToLower(action.Next + s.Person("lee").Review(action).Is(record.Expired).Card.Status)
	harness.Contains(t, words, "nobody decided")
	for _, blame := range []string{"denied", "dana", "lee"} {
		if strings.Contains(words, blame) {
			t.Errorf("%q says %q", words, blame)
		}
	}
	s.Target.Received(0)
}

func TestAVoteInTimeOutlivesTheDeadlineAndALateOneIsRefused(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.SetRules(`ask contains {"reason": "urgent", "within": "4s"}`)
	bot := s.Start().Agent("bot")
	inTime := approved(t, s, refund(large).OnRequest())
	// Proposed later, so its expiry shows that both deadlines have passed.
	late := bot.Waiting(rig.Patience).Propose(refund(large + 1)).Is(record.Expired)

	equal(t, "the state", s.Person("lee").Approve(late).Refused(wire.NotPending).State, record.Expired)
	bot.Present(inTime, refund(large)).Is(record.Executed)
	s.Target.ReceivedExactly(refund(large))
}

func TestAWithdrawnActionCannotRun(t *testing.T) {
	t.Parallel()
	s := harness.Start(t)
	bot, lee := s.Agent("bot"), s.Person("lee")

	action := bot.Withdraw(pending(t, s, refund(large))).Is(record.Withdrawn)
	lee.Approve(action).Refused(wire.NotPending)
	harness.Contains(t, lee.Review(action).Is(record.Withdrawn).Card.Status, "Withdrawn", "Not run")

	action = bot.Withdraw(approved(t, s, refund(large).OnRequest())).Is(record.Withdrawn)
	bot.Present(action, refund(large)).Refused(wire.NotRunnable)
	s.Target.Received(0)

	bot.Withdraw(bot.Propose(refund(small)).Is(record.Executed)).Refused(wire.AlreadyUsed)
	s.Target.Received(1)
}

func TestOnRequestNeverRunsUnattended(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.Config.Times["run"] = "1s"
	bot := s.Start().Agent("bot")

	action := approved(t, s, refund(large).OnRequest())
	harness.Contains(t, action.Card.Status, "waiting for the agent")
	harness.Eventually(t, "the approval to lapse", func() bool { return bot.Read(action).Action().State != record.Approved })

	equal(t, "the state", bot.Present(action, refund(large)).Refused(wire.NotRunnable).State, record.Unclaimed)
	s.Target.Received(0)
}
