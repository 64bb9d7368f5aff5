package e2e

import (
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/countersign-dev/countersign/approvers/slack/slacktest"
	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/sidecar/record"
)

// What Slack shows.
const (
	approveButton = "Approve"
	reviewButton  = "Review"
	nextButton    = "Next"
	denyButton    = "Deny"
	reasonButton  = "Deny with reason"

	counted    = "Counted."
	notCounted = "Not counted."
	ranOnce    = "Ran once"
)

// inSlack runs a test that does not depend on the transport.
func inSlack(t *testing.T) *harness.Slack {
	t.Helper()
	t.Parallel()
	return harness.NewSlack(t, rig.SocketMode)
}

// onBothTransports gives a test a sidecar that is yet to start, once for each.
func onBothTransports(t *testing.T, test func(*testing.T, *harness.Slack)) {
	t.Parallel()
	each(t, map[string]rig.Transport{"socket": rig.SocketMode, "http": rig.Callbacks}, func(t *testing.T, transport rig.Transport) {
		test(t, harness.NewSlack(t, transport))
	})
}

// posted has bot propose an action, and returns it with its card.
func posted(t *testing.T, s *harness.Slack, p harness.Proposal) (*harness.Action, slacktest.Message) {
	t.Helper()
	action := pending(t, s.Sidecar, p)
	return action, s.Card(action)
}

// clickAndRun has lee approve on the card, and sees the card through to the outcome.
func clickAndRun(t *testing.T, s *harness.Slack, action *harness.Action) {
	t.Helper()
	harness.Contains(t, s.Press("lee", s.Card(action), approveButton), counted)
	s.Card(action, ranOnce)
}

// unvoted checks that an action still waits, and that nothing has counted toward it.
func unvoted(t *testing.T, s *harness.Slack, action *harness.Action) {
	t.Helper()
	equal(t, "the number of votes", len(s.Person("audrey").Review(action).Is(record.Pending).Card.Votes), 0)
}

func TestAClickRunsTheActionOnceAndTheCardFollowsIt(t *testing.T) {
	onBothTransports(t, func(t *testing.T, s *harness.Slack) {
		release := s.Target.Stall()
		action, card := posted(t, s.Start(), refund(large))
		equal(t, "the buttons", card.Labels(), []string{approveButton, denyButton, reasonButton})
		s.Target.Received(0)

		harness.Contains(t, s.Press("lee", card, approveButton), counted)
		equal(t, "the buttons while it runs", s.Card(action, "Running", "Approved by lee").Labels(), nil)
		release()
		equal(t, "the buttons at the end", s.Card(action, ranOnce, "Effect: unobserved", refund(large).Arguments.Body).Labels(), nil)

		harness.Contains(t, s.Press("dana", card, approveButton), notCounted, "already approved by lee")
		harness.Contains(t, s.Press("lee", card, denyButton), notCounted, ranOnce)
		equal(t, "the result", s.Agent("bot").Await(action).Is(record.Executed).Result.Body, harness.TargetAnswer)
		equal(t, "the number of messages", len(s.Workspace.Messages()), 1)
		s.Target.ReceivedExactly(refund(large))
	})
}

func TestTwentyRacingClicksGiveOneDecision(t *testing.T) {
	onBothTransports(t, func(t *testing.T, s *harness.Slack) {
		s.Start()
		race := func(p harness.Proposal, labels ...string) (ran bool) {
			action, card := posted(t, s, p)
			earlier := []int{len(s.Workspace.Ephemerals(rig.SlackUser("dana"))), len(s.Workspace.Ephemerals(rig.SlackUser("lee")))}
			var clicks sync.WaitGroup
			start := make(chan struct{})
			for i := range 20 {
				click := s.NewClick([]string{"dana", "lee"}[i%2], card, labels[i/2%len(labels)])
				clicks.Go(func() {
					<-start
					if err := s.Workspace.Send(click); err != nil {
						t.Error(err)
					}
				})
			}
			close(start)
			clicks.Wait()

			var answers []slacktest.Message
			s.Until("an answer to every click", func() bool {
				answers = slices.Concat(s.Workspace.Ephemerals(rig.SlackUser("dana"))[earlier[0]:], s.Workspace.Ephemerals(rig.SlackUser("lee"))[earlier[1]:])
				return len(answers) == 20
			})
			end := watch(t, s.Sidecar, action).Action()
			equal(t, "the number of votes", len(end.Card.Votes), 1)
			told := map[string]bool{}
			for _, answer := range answers {
				if !strings.HasPrefix(answer.Text, notCounted) {
					told[answer.To] = strings.HasPrefix(answer.Text, counted)
				}
			}
			equal(t, "who was told that they counted", told, map[string]bool{rig.SlackUser(end.Card.Votes[0].Person): true})
			s.Card(action, end.Card.Status)
			return end.State == record.Executed
		}

		equal(t, "whether twenty approvals ran it", race(refund(large), approveButton), true)
		want := []harness.Proposal{refund(large)}
		if race(refund(large+1), approveButton, denyButton) {
			want = append(want, refund(large+1))
		}
		s.Target.ReceivedExactly(want...)
	})
}

func TestADenialAndItsReasonReachTheAgentAndStand(t *testing.T) {
	onBothTransports(t, func(t *testing.T, s *harness.Slack) {
		const reason = "already refunded by hand, ask <!channel>"
		action, card := posted(t, s.Start(), refund(large))
		form := s.Open("lee", card, reasonButton)
		unvoted(t, s, action)

		s.Submit("lee", form, reason)
		s.View("lee", "the answer", func(v slacktest.View) bool { return strings.HasPrefix(v.Text, counted) })
		denied := s.Agent("bot").Await(action).Is(record.Denied)
		harness.Contains(t, denied.Next, "Denied by lee", reason)
		card = s.Card(action, "Denied by lee", reason)
		equal(t, "the mentions", card.Mentions, []string{rig.SlackUser("lee")})
		equal(t, "the buttons", card.Labels(), nil)

		again := refund(large)
		again.Task = "ticket-2"
		harness.Contains(t, s.Agent("bot").Propose(again).Is(record.Denied).Next, denied.Next)
		s.Stop()
		equal(t, "the number of messages", len(s.Workspace.Messages()), 1)
		s.Target.Received(0)
	})
}

func TestAQuorumOfClicksNeedsDifferentPeopleOtherThanTheOwner(t *testing.T) {
	s := inSlack(t)
	s.SetRules(askTwoOfFinance)
	action, card := posted(t, s.Start(), refund(large))
	equal(t, "the channel", card.Channel, rig.SlackChannel("finance"))

	harness.Contains(t, s.Press("kim", card, approveButton), counted)
	card = s.Card(action, "Approved by kim", "Waiting")
	s.Press("kim", card, approveButton)
	harness.Contains(t, s.Press("dana", card, approveButton), notCounted)
	s.Person("kim").Approve(action)
	equal(t, "the number of votes", len(s.Person("kim").Review(action).Is(record.Pending).Card.Votes), 1)
	s.Target.Received(0)

	clickAndRun(t, s, action)
	s.Card(action, "Approved by kim", "Approved by lee")
	s.Target.ReceivedExactly(refund(large))
}

func TestEachAskedGroupGetsTheCardAndEveryCopyFollows(t *testing.T) {
	s := inSlack(t)
	s.SetRules(`ask contains {"reason": "money", "group": "finance"}` + "\n" + `ask contains {"reason": "risk", "group": "security"}`)
	action, _ := posted(t, s.Start(), refund(large))
	copies := func(part string) map[string]slacktest.Message {
		found := map[string]slacktest.Message{}
		s.Until("two cards that say "+part, func() bool {
			for _, card := range rig.FindCards(s.Workspace, action.ID) {
				if strings.Contains(card.Text, part) {
					found[card.Channel] = card
				}
			}
			return len(found) == 2
		})
		return found
	}

	harness.Contains(t, s.Press("sam", copies("Waiting")[rig.SlackChannel("security")], approveButton), counted)
	s.Target.Received(0)
	harness.Contains(t, s.Press("lee", copies("Approved by sam")[rig.SlackChannel("finance")], approveButton), counted)
	copies(ranOnce)
	s.Target.ReceivedExactly(refund(large))
}

func TestAClickDecidesOnlyItsOwnCard(t *testing.T) {
	s := inSlack(t).Start()
	var actions []*harness.Action
	for i := range 5 {
		actions = append(actions, pending(t, s.Sidecar, refund(large+i)))
	}

	clickAndRun(t, s, actions[3])
	harness.Contains(t, s.Press("dana", s.Card(actions[1]), denyButton), counted)
	s.Card(actions[1], "Denied by dana")
	for _, i := range []int{0, 2, 4} {
		unvoted(t, s, actions[i])
		equal(t, "the edits of another card", s.Card(actions[i]).Edits, 0)
	}
	s.Target.ReceivedExactly(refund(large + 3))
}

func TestAVoteFromElsewhereRedrawsTheCard(t *testing.T) {
	s := inSlack(t).Start()
	action, _ := posted(t, s, refund(large).OnRequest())

	s.Person("lee").Approve(action).Is(record.Approved)
	equal(t, "the buttons", s.Card(action, "waiting for the agent", "Approved by lee").Labels(), nil)
	s.Target.Handle(hangUp)
	s.Agent("bot").Await(action).Is(record.Unknown)
	s.Card(action, "Outcome unknown", "may have run")
	s.Target.ReceivedExactly(refund(large))
}
