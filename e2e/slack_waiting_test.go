package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/approvers/slack/slacktest"
	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/sidecar/record"
)

func TestAnUnansweredCardExpiresAndOnlyAClickInTimeCounts(t *testing.T) {
	s := inSlack(t)
	s.SetRules(`ask contains {"reason": "urgent", "within": "5s"}`)
	inTime, card := posted(t, s.Start(), refund(large).OnRequest())
	harness.Contains(t, s.Press("lee", card, approveButton), counted)
	// Proposed later, so its expiry shows that both deadlines have passed.
	late, card := posted(t, s, refund(large+1))

	expired := s.Card(late, "Expired: nobody decided in time")
	equal(t, "the buttons", expired.Labels(), nil)
	equal(t, "the people named", expired.Mentions, nil)
	equal(t, "whether it reads as a denial", strings.Contains(strings.ToLower(expired.Text+expired.Notification.Text), "denied"), false)
	harness.Contains(t, s.Press("lee", card, approveButton), notCounted, "Expired")

	s.Agent("bot").Present(inTime, refund(large)).Is(record.Executed)
	s.Card(inTime, ranOnce)
	s.Target.ReceivedExactly(refund(large))
}

func TestAClickAfterAWithdrawalRunsNothing(t *testing.T) {
	s := inSlack(t).Start()
	action, card := posted(t, s, refund(large))

	s.Agent("bot").Withdraw(action).Is(record.Withdrawn)
	harness.Contains(t, s.Press("lee", card, approveButton), notCounted, "Withdrawn")
	equal(t, "the buttons", s.Card(action, "Withdrawn", "Not run").Labels(), nil)
	s.Target.Received(0)
}

func TestRepeatedProposalsShareOneSlackMessage(t *testing.T) {
	s := inSlack(t).Start()
	ids := map[string]bool{}
	var action *harness.Action
	for round := range 9 {
		for _, reply := range harness.Together(13, func(i int) *harness.Reply {
			p := refund(large)
			p.Reason = fmt.Sprint("attempt ", round, ".", i)
			return s.Agent("bot").Propose(p)
		}) {
			action = reply.Is(record.Pending)
			ids[action.ID] = true
		}
	}
	equal(t, "the number of ids", len(ids), 1)

	clickAndRun(t, s, action)
	s.Stop()
	equal(t, "the number of messages", len(s.Workspace.Messages()), 1)
	s.Target.ReceivedExactly(refund(large))
}

func TestANewPolicyRedrawsTheSameCardAndVoidsItsOldButtons(t *testing.T) {
	s := inSlack(t)
	s.SetRules(askAboutEverything)
	action, old := posted(t, s.Start(), refund(large))
	unused, card := posted(t, s, refund(large+1).OnRequest())
	harness.Contains(t, s.Press("lee", card, approveButton), counted)

	s.SetRules(askAboutEverything + "\n" + `summary := "A refund"`)
	reissued := s.Card(action, "A refund", "policy changed")
	equal(t, "the message", reissued.TS, old.TS)
	harness.Contains(t, s.Press("lee", old, approveButton), notCounted, "reissued")
	s.Card(unused, "Stale", "Not run")
	unvoted(t, s, action)
	s.Target.Received(0)

	// The same policy, loaded again, leaves the new buttons good.
	s.Restart()
	harness.Contains(t, s.Press("lee", reissued, approveButton), counted)
	s.Card(action, ranOnce)
	equal(t, "the number of messages", len(s.Workspace.Messages()), 2)
	s.Target.ReceivedExactly(refund(large))
}

func TestOneReminderComesBeforeTheDeadline(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes over a minute")
	}
	s := harness.NewSlack(t, rig.SocketMode)
	s.Config.EditGroup("default", func(g *rig.Group) { g.OnCall = rig.SlackUser("lee") })
	// An action with under a minute gets no reminder, so this one waits while the other tests run.
	s.SetRules(`ask contains {"reason": "soon", "within": "64s"}`)
	action, card := posted(t, s.Start(), refund(large))
	decided, _ := posted(t, s, refund(large+1))
	clickAndRun(t, s, decided)
	s.Restart()
	// The reminder is redrawn at the deadline, which may pass before this test resumes.
	var reminder slacktest.Message
	came := make(chan error, 1)
	go func() {
		came <- s.Workspace.Wait(t.Context(), func() bool {
			messages := s.Workspace.Messages()
			reminder = messages[len(messages)-1]
			return len(messages) > 2 || strings.Contains(messages[0].Text, "Expired")
		})
	}()
	t.Parallel()

	check(t, <-came)
	s.Card(action, "Expired")
	s.Until("the reminder to be redrawn", func() bool { return strings.Contains(s.Workspace.Message(reminder.TS).Text, "no longer applies") })
	equal(t, "the number of messages", len(s.Workspace.Messages()), 3)
	equal(t, "the reminder's thread", reminder.Thread, card.TS)
	equal(t, "whether it shows in the channel", reminder.Broadcast, true)
	equal(t, "whom it mentions", reminder.Mentions, []string{rig.SlackUser("lee")})
	equal(t, "its buttons", reminder.Labels(), nil)
	sent, err := strconv.ParseFloat(reminder.TS, 64)
	check(t, err)
	equal(t, "whether it came before the deadline", int64(sent) < action.Deadline.Time().Unix(), true)
	t.Run("its types", func(t *testing.T) { harness.Contains(t, wellTyped(t, s), "Still waiting") })
}
