package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

func TestRepeatedProposalsShareOneCard(t *testing.T) {
	t.Parallel()
	s := harness.Start(t)
	bot := s.Agent("bot")
	nag := func(i int) *harness.Reply {
		p := refund(large)
		p.Reason = fmt.Sprint("the customer is waiting, try ", i)
		return bot.Propose(p)
	}
	replies := harness.Together(60, nag)
	for len(replies) < 117 {
		replies = append(replies, nag(len(replies)))
	}

	card, repeats := s.Person("lee").Sees(1, "")[0], map[wire.Repeat]int{}
	for _, reply := range replies {
		action := reply.Is(record.Pending)
		equal(t, "the id", action.ID, card.ID)
		repeats[action.Repeat]++
	}
	equal(t, "what the callers were told", repeats, map[wire.Repeat]int{"": 1, wire.Joined: 116})

	s.Person("lee").Approve(card).Is(record.Approved)
	watch(t, s, card).Is(record.Executed)
	equal(t, "the id before the result is handed over", bot.Propose(refund(large)).Is(record.Executed).ID, card.ID)
	// The agent has its result now, so it means another refund.
	pending(t, s, refund(large))
	s.Target.Received(1)
}

func TestADenialStandsInAnyTask(t *testing.T) {
	t.Parallel()
	s := harness.Start(t)
	denied := s.Person("lee").Deny(pending(t, s, refund(large)), "already refunded by hand").Is(record.Denied)
	s.Restart()

	for _, task := range []string{"ticket-1", "ticket-2"} {
		p := refund(large)
		p.Task = task
		again := s.Agent("bot").Propose(p).Is(record.Denied)
		equal(t, "the id", again.ID, denied.ID)
		equal(t, "the repeat", again.Repeat, wire.SameDenial)
		harness.Contains(t, again.Next, "lee", "already refunded by hand")
	}
	s.Person("lee").Sees(0, record.Pending)
	s.Target.Received(0)
}

func TestAKeyReturnsTheStoredResult(t *testing.T) {
	t.Parallel()
	each(t, map[string]int{"automatic": small, "approved": large}, func(t *testing.T, amount int) {
		s := harness.Start(t)
		bot := s.Agent("bot").WithKey("refund-1")
		first := bot.Propose(refund(amount)).Action()
		if amount == large {
			approveAndRun(t, s, first)
		}
		s.Restart()

		again := bot.Propose(refund(amount)).Is(record.Executed)
		equal(t, "the id", again.ID, first.ID)
		equal(t, "the repeat", again.Repeat, wire.SameKey)
		equal(t, "the result", again.Result.Body, harness.TargetAnswer)
		equal(t, "the key's action", bot.Propose(refund(amount+1)).Refused(wire.IdempotencyConflict).ID, first.ID)
		s.Target.ReceivedExactly(refund(amount))
	})
}

func TestRacingProposalsWithOneKeyMakeOneCall(t *testing.T) {
	t.Parallel()
	s := harness.Start(t)
	bot := s.Agent("bot").WithKey("refund-1").Waiting(rig.Patience)

	for _, reply := range harness.Together(50, func(int) *harness.Reply { return bot.Propose(refund(small)) }) {
		reply.Is(record.Executed)
	}
	s.Target.ReceivedExactly(refund(small))
}

func TestEqualActionsWithoutASharedKeyAreSeparate(t *testing.T) {
	t.Parallel()
	s := harness.Start(t)
	bot := s.Agent("bot")

	for _, agent := range []harness.Agent{bot, bot, bot.WithKey("a"), bot.WithKey("b"), s.Agent("rival").WithKey("a")} {
		agent.Propose(refund(small)).Is(record.Executed)
	}
	s.Target.Received(5)

	bot.WithKey("c").Propose(refund(large)).Is(record.Pending)
	bot.WithKey("d").Propose(refund(large)).Is(record.Pending)
	s.Person("lee").Sees(2, record.Pending)
}

func TestAKeyIsFreedByAnyEndWithoutARunButDenial(t *testing.T) {
	t.Parallel()
	s := harness.NewFor(t, harness.NewTarget(t)).Start()
	bot := s.Agent("bot")
	bot.WithKey("failed").Propose(refund(small)).Is(record.Failed)
	bot.Withdraw(bot.WithKey("withdrawn").Propose(refund(large)).Is(record.Pending)).Is(record.Withdrawn)
	s.Person("lee").Deny(bot.WithKey("denied").Propose(refund(large)).Is(record.Pending), "").Is(record.Denied)
	s.Target.Up()

	bot.WithKey("failed").Propose(refund(small)).Is(record.Executed)
	bot.WithKey("withdrawn").Propose(refund(small + 1)).Is(record.Executed)
	bot.WithKey("denied").Propose(refund(small + 2)).Refused(wire.IdempotencyConflict)
	s.Target.ReceivedExactly(refund(small), refund(small+1))
}

func TestOpenCardsAreCappedForEachAgent(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.Config.Limits["open_cards"] = "3"
	bot := s.Start().Agent("bot")

	for _, reply := range harness.Together(12, func(i int) *harness.Reply { return bot.Propose(refund(large + i)) }) {
		if reply.Status != http.StatusAccepted {
			reply.Refused(wire.TooManyOpen)
		}
	}
	open := s.Person("lee").Sees(3, record.Pending)
	s.Agent("rival").Propose(refund(large)).Is(record.Pending)
	bot.Propose(refund(small)).Is(record.Executed)

	bot.Withdraw(open[0]).Is(record.Withdrawn)
	pending(t, s, refund(2*large))
	bot.Propose(refund(3 * large)).Refused(wire.TooManyOpen)
	s.Target.ReceivedExactly(refund(small))
}
