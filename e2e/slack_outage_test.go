package e2e

import (
	"net/http"
	"path"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/approvers/slack/slacktest"
	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/sidecar/record"
)

const (
	postMessage   = "chat.postMessage"
	updateMessage = "chat.update"
)

var slackIsDown = slacktest.Failure{Status: http.StatusServiceUnavailable}

func awaitCall(s *harness.Slack, method string) {
	s.Until("a call of "+method, func() bool { return len(s.Workspace.Calls(method)) > 0 })
}

func TestACardThatSlackWillNotTakeIsUndeliverableWithTheReason(t *testing.T) {
	t.Parallel()
	channel := rig.SlackChannel("default")
	each(t, map[string]func(*slacktest.Server){
		"not_in_channel": func(w *slacktest.Server) { w.SetChannel(slacktest.Channel{ID: channel, WithoutBot: true}) },
		"503":            func(w *slacktest.Server) { w.Break(postMessage, slackIsDown) },
		// A reason that repeats the token must not carry it to the agent or the ledger.
		"token_revoked": func(w *slacktest.Server) {
			w.Break(postMessage, slacktest.Failure{Error: "token_revoked " + slacktest.BotToken})
		},
	}, func(t *testing.T, spoil func(*slacktest.Server)) {
		s := harness.NewSlack(t, rig.SocketMode)
		s.Config.Slack.RetryFor = "1s"
		spoil(s.Workspace)

		action := s.Start().Agent("bot").Await(pending(t, s.Sidecar, refund(large))).Is(record.Undeliverable)
		harness.Contains(t, action.Next, path.Base(t.Name()), channel)
		equal(t, "whether it was tried again", len(s.Workspace.Calls(postMessage)) > 1, true)
		s.Target.Received(0)
	})
}

func TestARateLimitDelaysACardAndDoesNotLoseIt(t *testing.T) {
	s := inSlack(t)
	// Waiting as told outlasts the time for retries, and must not count against it.
	s.Config.Slack.RetryFor = "1s"
	limited := slacktest.Failure{Status: http.StatusTooManyRequests, RetryAfter: time.Second}
	s.Workspace.Fail(postMessage, limited, limited, limited)
	s.Workspace.Fail(updateMessage, limited)

	clickAndRun(t, s, pending(t, s.Start().Sidecar, refund(large)))
	posts := s.Workspace.Calls(postMessage)
	equal(t, "the number of posts", len(posts), 4)
	for i, post := range posts[1:] {
		if wait := post.At.Sub(posts[i].At); wait < limited.RetryAfter {
			t.Errorf("told to wait %v, it came back after %v", limited.RetryAfter, wait)
		}
	}
	s.Target.ReceivedExactly(refund(large))
}

func TestACardPostedTwiceAfterALostReplyRunsOnce(t *testing.T) {
	s := inSlack(t).Start()
	s.Workspace.Fail(postMessage, slacktest.Failure{LoseReply: true})
	action, lost := posted(t, s, refund(large))
	s.Until("the second post", func() bool { return len(s.Workspace.Messages()) == 2 })
	known := s.Workspace.Messages()[1]

	harness.Contains(t, s.Press("lee", known, approveButton), counted)
	s.Agent("bot").Await(action).Is(record.Executed)
	harness.Contains(t, s.Press("dana", lost, approveButton), notCounted)
	equal(t, "the buttons of the stray copy", s.Card(action, ranOnce).Labels(), nil)
	s.Target.ReceivedExactly(refund(large))
}

func TestAFailedRedrawNeitherHoldsUpTheActionNorIsForgotten(t *testing.T) {
	s := inSlack(t).Start()
	action, card := posted(t, s, refund(large))
	s.Workspace.Break(updateMessage, slackIsDown)

	s.Click("lee", card, approveButton)
	s.Agent("bot").Await(action).Is(record.Executed)
	awaitCall(s, updateMessage)
	s.Kill()
	s.Workspace.Mend(updateMessage)
	s.Start().Card(action, ranOnce)
	s.Target.ReceivedExactly(refund(large))
}

func TestClicksResumeAfterEveryLossOfTheSocket(t *testing.T) {
	s := inSlack(t).Start()
	var sent []harness.Proposal
	for i, lose := range []func(){
		s.Workspace.DropConnections,
		func() { s.Workspace.Disconnect("refresh_requested") },
		func() {
			s.Workspace.Fail("apps.connections.open", slacktest.Failure{Error: "invalid_auth"})
			s.Workspace.DropConnections()
		},
	} {
		sent = append(sent, refund(large+i))
		action, _ := posted(t, s, sent[i])
		lose()
		s.AwaitConnection()
		clickAndRun(t, s, action)
	}
	s.Target.ReceivedExactly(sent...)
}

func TestASidecarStartsAndWorksWhileSlackIsDown(t *testing.T) {
	onBothTransports(t, func(t *testing.T, s *harness.Slack) {
		s.Workspace.Break(slacktest.AnyMethod, slackIsDown)
		s.StartUnconnected().Agent("bot").Propose(refund(small)).Is(record.Executed)
		action := pending(t, s.Sidecar, refund(large))
		awaitCall(s, postMessage)

		s.Workspace.Mend(slacktest.AnyMethod)
		s.AwaitConnection()
		clickAndRun(t, s, action)
		s.Target.ReceivedExactly(refund(small), refund(large))
	})
}

func TestACardIsPostedAfterACrashBeforeThePost(t *testing.T) {
	s := inSlack(t).Start()
	s.Workspace.Break(postMessage, slackIsDown)
	action := pending(t, s.Sidecar, refund(large))
	s.Kill()
	equal(t, "the number of messages", len(s.Workspace.Messages()), 0)

	s.Workspace.Mend(postMessage)
	clickAndRun(t, s.Start(), action)
	s.Target.ReceivedExactly(refund(large))
}

func TestACardOutlivesARestartAndACrashBeforeTheClick(t *testing.T) {
	onBothTransports(t, func(t *testing.T, s *harness.Slack) {
		first, _ := posted(t, s.Start(), refund(large))
		s.Restart()
		clickAndRun(t, s, first)
		equal(t, "the number of messages", len(s.Workspace.Messages()), 1)

		second, card := posted(t, s, refund(large+1))
		s.Kill()
		harness.Contains(t, s.Start().Press("lee", card, approveButton), counted)
		s.Agent("bot").Await(second).Is(record.Executed)
		s.Target.ReceivedExactly(refund(large), refund(large+1))
	})
}
