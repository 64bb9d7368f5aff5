package slack

import (
	"errors"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	slackapi "github.com/slack-go/slack"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/approvers/slack/slacktest"
)

func quorumOfTwo(c *approvers.Card) { c.Needs[0].Quorum = 2 }

func failing(method string) func(string) error {
	return func(called string) error {
		if called == method {
			return errors.New("the ledger is away")
		}
		return nil
	}
}

// stall holds a method of the desk until release is called. entered is closed at its first call.
func (w *world) stall(method string) (entered <-chan struct{}, release func()) {
	in, out := make(chan struct{}), make(chan struct{})
	enter := sync.OnceFunc(func() { close(in) })
	w.desk.intercept(func(called string) error {
		if called == method {
			enter()
			<-out
		}
		return nil
	})
	return in, func() { close(out) }
}

func TestEachClickIsToldWhatItDid(t *testing.T) {
	onBothTransports(t, func(t *testing.T, w *world) {
		id, m := w.post(quorumOfTwo)
		w.click(sam, m, "Approve")
		w.told(sam, "Not counted", "not an approver", "2 of default: dana, lee")
		w.click(dana, m, "Approve")
		w.told(dana, "Counted. You approved. Still needed: 1", "default", "Refund $120", "aaaaaaaaaaaa")
		w.click(dana, m, "Approve")
		w.told(dana, "Not counted", "dana has already approved. Someone else", "Refund $120", "aaaaaaaaaaaa")
		w.click(lee, m, "Approve")
		w.told(lee, "Counted. You gave the last approval needed. The card will show the result.\n")
		w.click(dana, m, "Deny")
		w.told(dana, "already approved by dana, lee")
		w.wantVotes(id, 2)

		for state, status := range map[string]string{"withdrawn": "Withdrawn by the agent.", "expired": "Expired: nobody decided in time."} {
			id, m = w.post()
			w.change(id, ended(state, status))
			w.click(dana, m, "Approve")
			w.told(dana, "Not counted", status)
			w.wantVotes(id, 0)
		}

		unknown := w.newClick(dana, m, "Approve")
		unknown.Button.Value = subject{"01JHGONE", digest("a")}.String()
		w.send(unknown)
		w.told(dana, "no record")
	})
}

func TestAClickDecidesOnlyItsOwnCard(t *testing.T) {
	w := newWorld(t, socket)
	var ids [5]string
	var messages [5]slacktest.Message
	for i := range ids {
		ids[i], messages[i] = w.post()
	}
	w.restart()
	w.click(dana, messages[3], "Approve")
	w.click(dana, messages[1], "Deny")
	var states []string
	for _, id := range ids {
		states = append(states, w.card(id).State)
	}
	equal(t, "states", states, "pending", "denied", "pending", "approved", "pending")
}

func TestAReplayedOrOldClickDoesNothing(t *testing.T) {
	onBothTransports(t, func(t *testing.T, w *world) {
		id, m := w.post()
		click, late := w.newClick(dana, m, "Approve"), w.newClick(lee, m, "Approve")
		// The first delivery is refused, so only the memory of it can stop the second.
		w.slack.Fail("users.info", slacktest.Failure{Error: "internal_error"})
		w.send(click)
		w.restart()
		w.send(click)
		if answers := w.slack.Ephemerals(dana); len(answers) != 1 {
			t.Errorf("one click got %d answers", len(answers))
		}
		w.pass(clockSkew + 2*time.Second)
		w.send(late)
		w.told(lee, "five minutes", "click again")
		w.wantVotes(id, 0)
	})
}

func TestRacingClicksAreAllAnsweredAndOneCounts(t *testing.T) {
	onBothTransports(t, func(t *testing.T, w *world) {
		id, m := w.post()
		var wg sync.WaitGroup
		for i := range 20 {
			wg.Go(func() {
				if err := w.slack.Click(dana, m, []string{"Approve", "Deny"}[i%2]); err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
		w.settle()
		w.wantVotes(id, 1)
		answers, counted := w.slack.Ephemerals(dana), 0
		for _, answer := range answers {
			if strings.HasPrefix(answer.Text, "Counted") {
				counted++
			}
		}
		if len(answers) != 20 || counted != 1 {
			t.Errorf("%d answers, of which %d say counted; want 20 and 1", len(answers), counted)
		}
	})
}

func TestOnlyAFullMemberCountsEvenIfListed(t *testing.T) {
	w := newWorld(t, callbacks)
	id, m := w.post()
	for kind, want := range map[slacktest.Kind]string{
		slacktest.Guest: "a guest", slacktest.SingleChannelGuest: "a guest", slacktest.Bot: "a bot",
		slacktest.Deleted: "deactivated", slacktest.Stranger: "another workspace",
	} {
		w.slack.SetUser(slacktest.User{ID: dana, Kind: kind})
		w.click(dana, m, "Approve")
		w.told(dana, "Only full members", want)
	}
	w.wantVotes(id, 0)
}

func TestOnGridMembershipIsOfTheWorkspace(t *testing.T) {
	home := workspace{team: "T1", enterprise: "E1"}
	for _, c := range []struct {
		team, enterprise, teams, want string
	}{
		{"E1", "E1", "T2 T1", ""},
		{"T2", "E1", "T2 T1", ""},
		{"T2", "E1", "T2", ofAnotherWorkspace},
		{"E1", "E1", "", ofAnotherWorkspace},
		{"T9", "E9", "T1", ofAnotherWorkspace},
	} {
		user := slackapi.User{TeamID: c.team, Enterprise: slackapi.EnterpriseUser{EnterpriseID: c.enterprise, Teams: strings.Fields(c.teams)}}
		if got := home.objection(&user); got != c.want {
			t.Errorf("%+v: objection %q", c, got)
		}
	}
}

func TestAUserGroupIsAskedAtEachClick(t *testing.T) {
	w := newWorld(t, callbacks)
	_, m := w.post(asking("security"))
	w.click(lee, m, "Approve")
	if calls := w.slack.Calls("usergroups.users.list"); len(calls) != 0 {
		t.Error("looked up the user group for a listed person")
	}
	id, m := w.post(asking("security"))
	w.click(sam, m, "Approve")
	voter := w.desk.voters[1]
	equal(t, "voter", append([]string{voter.Person, voter.Via}, voter.Vouched...), "slack:"+sam, "slack", "security")
	w.must(w.deliver(id).Err)
	equal(t, "mentions", w.slack.Message(m.TS).Mentions, sam)

	w.slack.SetUserGroup(slacktest.UserGroup{ID: securityTeam, Handle: "security", Members: []string{dana}})
	id, m = w.post(asking("security"), withBody(strings.Repeat("x", 9000)))
	for _, button := range m.Labels() {
		w.click(sam, m, button)
		w.told(sam, "not an approver", "@"+securityTeam)
	}
	if _, open := w.slack.View(sam); open {
		t.Error("a modal opened for someone who may not vote")
	}
	w.wantVotes(id, 0)
}

func TestWhatCannotBeCheckedDoesNotCount(t *testing.T) {
	for _, method := range []string{"auth.test", "users.info", "usergroups.users.list", "Once", "Card"} {
		w := newWorld(t, callbacks)
		id, m := w.post(asking("security"))
		w.slack.Break(method, slacktest.Failure{Status: http.StatusServiceUnavailable})
		w.desk.intercept(failing(method))
		w.click(sam, m, "Approve")
		w.told(sam, "Not counted", "click again")
		w.wantVotes(id, 0)
		w.slack.Mend(method)
		w.desk.intercept(nil)
		w.click(sam, m, "Approve")
		w.wantVotes(id, 1)
	}
}

func TestAnAnswerSaysWhetherAndWhenAnotherClickCanHelp(t *testing.T) {
	for want, failure := range map[string]slacktest.Failure{
		"(missing_scope). Another click will not help": {Error: "missing_scope"},
		"click again in 30 s":                          {Status: http.StatusTooManyRequests, RetryAfter: 30 * time.Second},
	} {
		for _, method := range []string{"users.info", "usergroups.users.list"} {
			w := newWorld(t, callbacks)
			_, m := w.post(asking("security"), withBody(strings.Repeat("x", 9000)))
			w.slack.Break(method, failure)
			w.click(sam, m, "Deny")
			w.told(sam, "Not counted", want, "Refund $120")
			w.click(sam, m, "Review")
			w.told(sam, "Not shown", want)
		}
	}
}

func TestAnApprovalThatFillsNoSeatIsToldSo(t *testing.T) {
	w := newWorld(t, callbacks)
	id, m := w.post(asking("default", "security"))
	w.change(id, func(c *approvers.Card) {
		c.Votes = []approvers.Vote{{Person: "lee", Choice: approvers.Approve, Groups: []string{"default"}}}
	})
	w.click(dana, m, "Approve")
	w.told(dana, "Recorded", "adds nothing", "Still needed: 1", "security")
	w.must(w.deliver(id).Err)
	contains(t, w.slack.Message(recall(w.posted[id]).Channels[general].TS).Text, "Approvals so far: default 1 of 1, security 0 of 1")
}

func TestADoubtfulVoteIsNeverCalledUncounted(t *testing.T) {
	w := newWorld(t, callbacks)
	_, m := w.post()
	w.desk.intercept(failing("Vote"))
	w.slack.Break(slacktest.ResponseURL, slacktest.Failure{Status: http.StatusInternalServerError})
	w.click(dana, m, "Approve")
	w.told(dana, "could not be confirmed", "Look at the card")
}

func TestAReasonSurvivesAFailureAndReachesTheDesk(t *testing.T) {
	onBothTransports(t, func(t *testing.T, w *world) {
		id, m := w.post()
		w.click(dana, m, "Deny with reason")
		w.slack.Fail("users.info", slacktest.Failure{Error: "internal_error"})
		w.must(w.slack.Submit(dana, w.danasView(), "Deny", "wrong order"))
		w.settle()
		contains(t, w.danasView().Text, "click again")
		documents := w.slack.Documents()
		contains(t, string(documents[len(documents)-1].View), "wrong order")
		w.must(w.slack.Submit(dana, w.danasView(), "Deny", "wrong order"))
		w.settle()
		contains(t, w.danasView().Text, "Counted. You denied")
		w.must(w.deliver(id).Err)
		contains(t, w.slack.Message(m.TS).Text, "Denied by dana @"+dana+": wrong order")
	})
}

func TestAModalDoesNotWaitForASlowLedger(t *testing.T) {
	w := newWorld(t, socket)
	_, m := w.post()
	_, release := w.stall("Card")
	w.must(w.slack.Click(dana, m, "Deny with reason"))
	w.await("a modal", func() bool { _, open := w.slack.View(dana); return open })
	release()
	w.settle()

	_, release = w.stall("Vote")
	w.must(w.slack.Submit(dana, w.danasView(), "Deny", "no"))
	contains(t, w.danasView().Text, "working on it")
	release()
	w.settle()
	contains(t, w.danasView().Text, "Counted. You denied")
}

func TestAClickOnAForgottenCopyRedrawsIt(t *testing.T) {
	w := newWorld(t, callbacks)
	w.slack.Fail("chat.postMessage", slacktest.Failure{LoseReply: true})
	id := w.propose()
	w.persist(id, time.Minute)
	equal(t, "channels", w.channels(), general, general)
	forgotten := w.slack.Messages()[0]
	w.click(dana, forgotten, "Approve")
	if calls := w.slack.Calls("chat.update"); len(calls) != 0 {
		t.Errorf("spent %d updates on the copy", len(calls))
	}
	w.must(w.deliver(id).Err)
	for _, m := range w.slack.Messages() {
		contains(t, m.Text, "Approved by dana")
		equal(t, "buttons", m.Labels())
	}
}

func TestThoseWhoCannotVoteSpendNoLookUpOfAUserGroup(t *testing.T) {
	w := newWorld(t, callbacks)
	_, m := w.post(asking("security"))
	for _, kind := range []slacktest.Kind{slacktest.Guest, slacktest.Stranger} {
		w.slack.SetUser(slacktest.User{ID: dana, Kind: kind})
		w.click(dana, m, "Approve")
		w.told(dana, "Only full members")
	}
	if calls := w.slack.Calls("users.info"); len(calls) != 1 {
		t.Errorf("looked up %d users, want only the guest", len(calls))
	}
	if calls := w.slack.Calls("usergroups.users.list"); len(calls) != 0 {
		t.Errorf("looked up the user group %d times", len(calls))
	}
}

func TestAReviewLooksUpTheUserGroupOnlyToOpenAndToVote(t *testing.T) {
	w := newWorld(t, callbacks)
	team := slacktest.UserGroup{ID: securityTeam, Handle: "security", Members: []string{dana}}
	w.slack.SetUserGroup(team)
	id, m := w.post(asking("security"), withBody(strings.Repeat("x", 50_000)))
	w.click(dana, m, "Review")
	for !strings.Contains(w.danasView().Text, "That is all") {
		w.click(dana, w.danasView(), "Next")
	}
	team.Members = []string{sam}
	w.slack.SetUserGroup(team)
	w.click(dana, w.danasView(), "Approve")
	contains(t, w.danasView().Text, "not an approver")
	w.wantVotes(id, 0)
	if calls := w.slack.Calls("usergroups.users.list"); len(calls) != 2 {
		t.Errorf("looked up the user group %d times, want 2", len(calls))
	}
}

func TestAClickRedrawsACardWhoseUpdatesFail(t *testing.T) {
	for _, failure := range []slacktest.Failure{{Status: http.StatusTooManyRequests, RetryAfter: time.Minute}, {Error: "edit_window_closed"}} {
		w := newWorld(t, callbacks)
		id, m := w.post()
		w.slack.Break("chat.update", failure)
		w.change(id, ended("withdrawn", "Withdrawn by the agent."))
		w.deliver(id)
		w.click(dana, m, "Approve")
		contains(t, w.slack.Message(m.TS).Text, "Withdrawn by the agent.")
		equal(t, "buttons", w.slack.Message(m.TS).Labels())
	}
}

func TestAForgottenCopyDoesNotSayForEverThatNothingRan(t *testing.T) {
	w := newWorld(t, callbacks)
	w.slack.Fail("chat.postMessage", slacktest.Failure{LoseReply: true})
	id := w.propose()
	w.persist(id, time.Minute)
	forgotten := w.slack.Messages()[0]
	w.click(dana, forgotten, "Approve")
	contains(t, w.slack.Message(forgotten.TS).Text, "At the last click: Approved")
}
