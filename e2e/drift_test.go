package e2e

import (
	"net/http"
	"slices"
	"testing"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

func TestAChangedPresentationIsRefusedAndSpendsNothing(t *testing.T) {
	t.Parallel()
	type drift struct {
		field string
		edit  func(*harness.Proposal)
	}
	each(t, map[string]drift{
		"task":        {"task_id", func(p *harness.Proposal) { p.Task = "ticket-2" }},
		"target":      {"target", func(p *harness.Proposal) { p.Target = "alias" }},
		"method":      {"arguments", func(p *harness.Proposal) { p.Arguments.Method = http.MethodPut }},
		"path":        {"arguments", func(p *harness.Proposal) { p.Arguments.Path = "/v1/payouts" }},
		"query":       {"arguments", func(p *harness.Proposal) { p.Arguments.Path += "?amount=1" }},
		"header":      {"arguments", func(p *harness.Proposal) { p.Arguments.Headers["x-account"] = "acct_2" }},
		"amount":      {"arguments", func(p *harness.Proposal) { p.Arguments = refund(large + 1).Arguments }},
		"white space": {"arguments", func(p *harness.Proposal) { p.Arguments.Body += " " }},
	}, func(t *testing.T, d drift) {
		s := harness.New(t)
		s.Config.Targets["alias"] = s.Target.Config()
		bot := s.Start().Agent("bot")
		action := approved(t, s, refund(large).OnRequest())

		changed := refund(large)
		d.edit(&changed)
		equal(t, "what drifted", bot.Present(action, changed).Refused(wire.Drift).Fields, []string{d.field})
		s.Target.Received(0)

		bot.Present(action, refund(large)).Is(record.Executed)
		s.Target.ReceivedExactly(refund(large))
	})
}

func TestAnotherAgentCannotUseOrSeeAnApproval(t *testing.T) {
	t.Parallel()
	s := harness.Start(t)
	action, rival := approved(t, s, refund(large).OnRequest()), s.Agent("rival")

	rival.Present(action, refund(large)).Refused(wire.NotFound)
	rival.Await(action).Refused(wire.NotFound)
	rival.Withdraw(action).Refused(wire.NotFound)
	rival.Propose(refund(large).OnRequest()).Is(record.Pending)
	s.Target.Received(0)

	s.Agent("bot").Present(action, refund(large)).Is(record.Executed)
	s.Target.ReceivedExactly(refund(large))
}

func TestAnApprovalGoesStaleWhenItsConfigChanges(t *testing.T) {
	t.Parallel()
	each(t, map[string]func(*harness.Sidecar){
		"surface":        func(s *harness.Sidecar) { s.Config.Name = "billing" },
		"target address": func(s *harness.Sidecar) { s.Payments().HTTP.URL += "/other" },
		"target labels":  func(s *harness.Sidecar) { s.Payments().Labels["env"] = "staging" },
		"credential":     func(s *harness.Sidecar) { s.Payments().HTTP.Auth.Bearer = "file:./" + harness.CanaryFile },
		"agent's owner":  func(s *harness.Sidecar) { s.Config.AddAgent("bot", "kim") },
		"policy":         func(s *harness.Sidecar) { s.SetRules(askAboutEverything) },
	}, func(t *testing.T, change func(*harness.Sidecar)) {
		s := harness.Start(t)
		bot := s.Agent("bot")
		control, action := approved(t, s, refund(large).OnRequest()), approved(t, s, refund(large+1).OnRequest())

		s.Restart()
		bot.Present(control, refund(large)).Is(record.Executed)

		s.Stop()
		change(s)
		s.Start()
		equal(t, "the state", bot.Present(action, refund(large+1)).Refused(wire.NotRunnable).State, record.Stale)
		s.Target.ReceivedExactly(refund(large))
	})
}

func TestAHundredPresentationsOfOneApprovalMakeOneCall(t *testing.T) {
	t.Parallel()
	s := harness.Start(t)
	bot, action := s.Agent("bot"), approved(t, s, refund(large).OnRequest())

	ran := 0
	for _, reply := range harness.Together(100, func(int) *harness.Reply { return bot.Waiting(rig.Patience).Present(action, refund(large)) }) {
		if reply.Status == http.StatusOK {
			reply.Is(record.Executed)
			ran++
		} else {
			reply.Refused(wire.AlreadyUsed)
		}
	}
	equal(t, "the number of callers told that they ran it", ran, 1)

	s.Restart()
	bot.Present(action, refund(large)).Refused(wire.AlreadyUsed)
	s.Target.ReceivedExactly(refund(large))
}

func TestLargeNumbersKeepEveryDigit(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.SetRules(`
ask contains {"reason": "ids are checked"}
ask contains {"reason": "the odd one"} if input.arguments.json.id == 9007199254740993
summary := sprintf("Close account %d", [input.arguments.json.id])`)
	bot := s.Start().Agent("bot")
	ids := []string{"9007199254740992", "9007199254740993", "21000000"}
	closing := func(id string) harness.Proposal { return postJSON("/v1/close", `{"id":`+id+`}`).OnRequest() }

	var sent []harness.Proposal
	for i, id := range ids {
		action := approved(t, s, closing(id))
		equal(t, "the headline", action.Card.Headline, "Close account "+id)
		equal(t, "the body on the card", field(action, "Body"), closing(id).Arguments.Body)
		equal(t, "whether policy took "+id+" for the odd one", slices.Contains(action.Card.Needs[0].Reasons, "the odd one"), i == 1)

		bot.Present(action, closing(ids[(i+1)%len(ids)])).Refused(wire.Drift)
		bot.Present(action, closing(id)).Is(record.Executed)
		sent = append(sent, closing(id))
	}
	s.Target.ReceivedExactly(sent...)
}
