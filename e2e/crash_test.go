package e2e

import (
	"syscall"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

func TestAKillWhilePendingLosesNothing(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.SetRules(askTwoOfFinance)
	s.Start()
	action := pending(t, s, refund(large))
	s.Person("kim").Approve(action).Is(record.Pending)

	s.Kill()
	s.Start()

	survivor := s.Person("lee").Review(action).Is(record.Pending)
	equal(t, "the digest", survivor.Digest, action.Digest)
	equal(t, "the approvals so far", survivor.Card.Needs[0].Approved, []string{"kim"})
	s.Target.Received(0)
	approveAndRun(t, s, action)
	s.Target.ReceivedExactly(refund(large))
}

func TestAnApprovalThatWasNotConsumedSurvivesAKill(t *testing.T) {
	t.Parallel()
	s := harness.NewFor(t, harness.NewTarget(t)).Start()
	action := approved(t, s, refund(large))

	s.Kill()
	s.Target.Up()
	s.Start()

	watch(t, s, action).Is(record.Executed)
	s.Target.ReceivedExactly(refund(large))
}

func TestAKillAfterConsumptionIsUnknownAndNeverResent(t *testing.T) {
	t.Parallel()
	each(t, map[string]int{"automatic": small, "approved": large}, func(t *testing.T, amount int) {
		s := harness.Start(t)
		bot := s.Agent("bot")
		release := s.Target.Stall()
		if amount == large {
			approved(t, s, refund(amount))
		} else {
			s.Meanwhile(func() *harness.Reply { return bot.Propose(refund(amount)) })
		}
		s.Target.AwaitCalls(1)
		action := s.Person("audrey").Sees(1, record.Running)[0]

		s.Kill()
		release()
		s.Start()

		harness.Contains(t, bot.Await(action).Is(record.Unknown).Next, "may have run")
		bot.Present(action, refund(amount)).Refused(wire.AlreadyUsed)
		twinGoesToAPerson(t, s, action, refund(amount))
		s.Target.Received(1)
	})
}

// twinGoesToAPerson proposes p again, and returns the new action, whose card must warn of the first.
func twinGoesToAPerson(t *testing.T, s *harness.Sidecar, first *harness.Action, p harness.Proposal) *harness.Action {
	t.Helper()
	twin := s.Person("lee").Review(pending(t, s, p)).Is(record.Pending)
	harness.Contains(t, warnings(twin), first.ID, "may already have run")
	return twin
}

func TestARestoredLedgerRunsNothingAgain(t *testing.T) {
	t.Parallel()
	s := harness.Start(t)
	bot := s.Agent("bot")
	wasApproved, wasPending := approved(t, s, refund(large).OnRequest()), pending(t, s, refund(large+1))
	s.Stop()
	restore := s.Backup()

	s.Start()
	bot.Await(wasApproved).Is(record.Executed)
	approveAndRun(t, s, wasPending)
	forgotten := bot.Propose(refund(small)).Is(record.Executed)
	s.Stop()
	restore()
	s.Start()

	bot.Await(wasApproved).Is(record.Unknown)
	harness.Contains(t, bot.Read(forgotten).Refused(wire.NotFound).Next, "does not show that the action did not run")

	s.Person("lee").Approve(wasPending).Refused(wire.DigestMismatch)
	reissued := s.Person("lee").Review(wasPending).Is(record.Pending)
	equal(t, "may_have_run", reissued.MayHaveRun, true)
	harness.Contains(t, warnings(reissued), "may already have run")
	// Not even its end makes it "not run".
	s.Person("lee").Deny(reissued, "it went through").Is(record.Denied)
	harness.Contains(t, bot.Read(wasPending).Is(record.Denied).Next, "may have run")
	s.Target.Received(3)
}

func TestADrainFinishesWhatRunsAndAnswersWhoWaits(t *testing.T) {
	t.Parallel()
	s := harness.Start(t)
	bot, release := s.Agent("bot"), s.Target.Stall()
	unattended := approved(t, s, refund(large))
	s.Target.AwaitCalls(1)
	running := s.Meanwhile(func() *harness.Reply { return bot.Propose(refund(small)) })
	s.Target.AwaitCalls(2)
	waiting := s.Meanwhile(func() *harness.Reply { return bot.Waiting(time.Hour).Propose(refund(large + 1)) })
	harness.Eventually(t, "a waiting caller", func() bool { return len(s.Person("lee").List(record.Pending)) == 1 })

	s.Signal(syscall.SIGTERM)
	held := waiting().Is(record.Pending)
	release()
	ran := running().Is(record.Executed)
	s.Wait()

	s.Start()
	for _, action := range []*harness.Action{unattended, ran} {
		equal(t, "the recorded answer", bot.Read(action).Is(record.Executed).Result.Body, harness.TargetAnswer)
	}
	bot.Read(held).Is(record.Pending)
	s.Target.ReceivedExactly(refund(large), refund(small))
}
