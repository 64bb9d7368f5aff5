package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/approvers/slack/slacktest"
	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
)

const approversGroup = "S0APPROVERS"

// withUserGroup lets members of a Slack user group approve for "default", and adds pat, whom the config does not name.
func withUserGroup(s *harness.Slack) (setMembers func(names ...string)) {
	s.Config.EditGroup("default", func(g *rig.Group) { g.SlackGroup = approversGroup })
	s.Workspace.SetUser(slacktest.User{ID: rig.SlackUser("pat")})
	setMembers = func(names ...string) {
		group := slacktest.UserGroup{ID: approversGroup}
		for _, name := range names {
			group.Members = append(group.Members, rig.SlackUser(name))
		}
		s.Workspace.SetUserGroup(group)
	}
	setMembers()
	return setMembers
}

func TestAForgedOrOldCallbackRunsNothing(t *testing.T) {
	t.Parallel()
	s := harness.NewSlack(t, rig.Callbacks).Start()
	action, card := posted(t, s, refund(large))
	payload := s.NewClick("lee", card, approveButton).Payload()
	signed := func(off time.Duration) slacktest.Callback {
		return slacktest.Sign(payload, slacktest.SigningSecret, time.Now().Add(off))
	}
	promoted := slacktest.Sign(s.NewClick("sam", card, approveButton).Payload(), slacktest.SigningSecret, time.Now())
	promoted.Body = bytes.ReplaceAll(promoted.Body, []byte(rig.SlackUser("sam")), []byte(rig.SlackUser("lee")))

	for name, callback := range map[string]slacktest.Callback{
		"unsigned":               {Body: signed(0).Body},
		"without a signature":    {Body: signed(0).Body, Timestamp: signed(0).Timestamp},
		"with another secret":    slacktest.Sign(payload, "a guess", time.Now()),
		"with an empty secret":   slacktest.Sign(payload, "", time.Now()),
		"changed after signing":  promoted,
		"old":                    signed(-6 * time.Minute),
		"from the future":        signed(7 * time.Minute),
		"old, with a fresh time": {Body: signed(0).Body, Timestamp: signed(0).Timestamp, Signature: signed(-time.Hour).Signature},
	} {
		status, _, err := s.Workspace.Post(callback)
		check(t, err)
		equal(t, "the status of a callback "+name, status, http.StatusUnauthorized)
	}
	s.Restart()
	unvoted(t, s, action)
	equal(t, "the number of answers", len(s.Workspace.Ephemerals(rig.SlackUser("lee"))), 0)
	s.Target.Received(0)

	status, _, err := s.Workspace.Post(signed(0))
	check(t, err)
	equal(t, "the status of the real callback", status, http.StatusOK)
	s.Card(action, ranOnce)
	s.Target.ReceivedExactly(refund(large))
}

func TestASocketModeSidecarTakesNoCallback(t *testing.T) {
	s := inSlack(t).Start()
	action, card := posted(t, s, refund(large))
	check(t, rig.Callbacks.Connect(t.Context(), s.Workspace, s.At))

	for _, secret := range []string{"", slacktest.SigningSecret, slacktest.AppToken} {
		status, _, err := s.Workspace.Post(slacktest.Sign(s.NewClick("lee", card, approveButton).Payload(), secret, time.Now()))
		check(t, err)
		equal(t, "the status", status, http.StatusNotFound)
	}
	unvoted(t, s, action)
	s.Target.Received(0)
}

func TestAnOutsidersClickIsAnsweredAndRunsNothing(t *testing.T) {
	onBothTransports(t, func(t *testing.T, s *harness.Slack) {
		withUserGroup(s)("lee", "pat")
		s.Workspace.SetUser(slacktest.User{ID: rig.SlackUser("nobody")})
		action, card := posted(t, s.Start(), refund(large))
		refused := func(name, why string) {
			t.Helper()
			for _, label := range card.Labels() {
				harness.Contains(t, s.Press(name, card, label), notCounted, why)
			}
		}

		for _, name := range []string{"nobody", "sam", "audrey"} {
			refused(name, "not an approver")
		}
		// Neither the config's list nor the user group makes up for what the account is.
		for _, name := range []string{"lee", "pat"} {
			for kind, why := range map[slacktest.Kind]string{
				slacktest.Guest: "guest", slacktest.SingleChannelGuest: "guest", slacktest.Bot: "bot",
				slacktest.Deleted: "deactivated", slacktest.Stranger: "another workspace",
			} {
				s.Workspace.SetUser(slacktest.User{ID: rig.SlackUser(name), Kind: kind})
				refused(name, why)
			}
		}
		unvoted(t, s, action)
		s.Target.Received(0)

		s.Workspace.SetUser(slacktest.User{ID: rig.SlackUser("lee")})
		clickAndRun(t, s, action)
		s.Target.ReceivedExactly(refund(large))
	})
}

func TestAClickOnAnythingButThisDigestNowIsAnsweredAndRunsNothing(t *testing.T) {
	onBothTransports(t, func(t *testing.T, s *harness.Slack) {
		action, card := posted(t, s.Start(), refund(large))
		other := pending(t, s.Sidecar, refund(large+1))
		swap := func(old, replacement string) func(*slacktest.Interaction) {
			return func(i *slacktest.Interaction) { i.Button.Value = strings.Replace(i.Button.Value, old, replacement, 1) }
		}

		for _, c := range []struct {
			why   string
			alter func(*slacktest.Interaction)
		}{
			{"another version", swap(string(action.Digest), string(other.Digest))},
			{"another version", swap(string(action.Digest), action.Digest.Short())},
			{"no record", swap(action.ID, strings.Repeat("0", len(action.ID)))},
			{"another workspace", func(i *slacktest.Interaction) { i.Team = slacktest.OtherTeamID }},
			{"five minutes", func(i *slacktest.Interaction) { i.ActionTS = fmt.Sprint(time.Now().Add(-time.Hour).Unix(), ".000001") }},
		} {
			click := s.NewClick("lee", card, approveButton)
			c.alter(&click)
			harness.Contains(t, s.Answer(click), notCounted, c.why)
		}
		unvoted(t, s, action)
		unvoted(t, s, other)
		s.Target.Received(0)

		clickAndRun(t, s, action)
		s.Target.ReceivedExactly(refund(large))
	})
}

func TestAReplayedClickRunsNothingEvenWhereANewOneWould(t *testing.T) {
	onBothTransports(t, func(t *testing.T, s *harness.Slack) {
		setMembers := withUserGroup(s)
		action, card := posted(t, s.Start(), refund(large))
		refused := s.NewClick("pat", card, approveButton)
		harness.Contains(t, s.Answer(refused), notCounted)

		setMembers("pat")
		// A stop finishes the clicks in hand, and the second replay meets a new process.
		for range 2 {
			check(t, s.Workspace.Send(refused))
			s.Restart()
		}
		unvoted(t, s, action)
		s.Target.Received(0)

		accepted := s.NewClick("pat", card, approveButton)
		harness.Contains(t, s.Answer(accepted), counted)
		s.Card(action, ranOnce)
		check(t, s.Workspace.Send(accepted))
		s.Target.ReceivedExactly(refund(large))
	})
}

func TestAUserGroupIsReadAtTheClick(t *testing.T) {
	s := inSlack(t)
	setMembers := withUserGroup(s)
	setMembers("pat")
	first, card := posted(t, s.Start(), refund(large))
	second, secondCard := posted(t, s, refund(large+1))

	harness.Contains(t, s.Press("pat", card, approveButton), counted)
	s.Card(first, ranOnce, "Approved by @"+rig.SlackUser("pat"))

	setMembers("sam")
	harness.Contains(t, s.Press("pat", secondCard, approveButton), notCounted, "not an approver")
	s.Workspace.Fail("usergroups.users.list", slacktest.Failure{Status: http.StatusInternalServerError})
	harness.Contains(t, s.Press("sam", secondCard, approveButton), notCounted, "click again")
	unvoted(t, s, second)

	harness.Contains(t, s.Press("sam", secondCard, approveButton), counted)
	s.Card(second, ranOnce, "Approved by sam")
	s.Target.ReceivedExactly(refund(large), refund(large+1))
}

func TestAClickDoesNotCountWhileSlackCannotSayWhoMadeIt(t *testing.T) {
	s := inSlack(t).Start()
	action, card := posted(t, s, refund(large))

	s.Workspace.Break("users.info", slacktest.Failure{Error: "internal_error"})
	harness.Contains(t, s.Press("lee", card, approveButton), notCounted, "click again")
	unvoted(t, s, action)

	s.Workspace.Mend("users.info")
	clickAndRun(t, s, action)
	s.Target.ReceivedExactly(refund(large))
}
