package slacktest_test

import (
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/slack-go/slack"

	"github.com/countersign-dev/countersign/approvers/slack/slacktest"
)

func (w *workspace) say(to string) error {
	_, _, err := w.api.PostMessage(to, slack.MsgOptionText("hello", false))
	return err
}

func TestTokensAndScopesAreChecked(t *testing.T) {
	w := start(t, slacktest.Options{Scopes: []string{"chat:write", "channels:read"}})
	identity, err := w.api.AuthTest()
	must(t, err)
	equal(t, identity.TeamID, slacktest.TeamID)
	equal(t, identity.Header.Get("X-OAuth-Scopes"), "chat:write,channels:read")
	for token, want := range map[string]string{"": "not_authed", "xoxb-wrong": "invalid_auth", slacktest.AppToken: "not_allowed_token_type"} {
		_, err := w.client(token).AuthTest()
		refused(t, err, want)
	}
	_, err = w.api.GetUserInfo(dana)
	refused(t, err, "missing_scope")

	w.SetChannel(slacktest.Channel{ID: "C2", Private: true})
	_, err = w.api.GetConversationInfo(&slack.GetConversationInfoInput{ChannelID: "C2"})
	refused(t, err, "missing_scope")
	info, err := w.api.GetConversationInfo(&slack.GetConversationInfoInput{ChannelID: channel})
	must(t, err)
	equal(t, info.IsMember, true)
	w.SetScopes("users:read")
	refused(t, w.say(channel), "missing_scope")
	equal(t, w.Violations(), nil)
	equal(t, w.call("chat.shout", ""), "unknown_method")
}

func TestAChannelThatCannotBeWrittenSaysWhy(t *testing.T) {
	w := start(t, slacktest.Options{})
	refused(t, w.say("C2"), "channel_not_found")
	for want, c := range map[string]slacktest.Channel{
		"channel_not_found": {ID: "C2", Private: true, WithoutBot: true},
		"not_in_channel":    {ID: "C2", WithoutBot: true},
		"is_archived":       {ID: "C2", Archived: true},
	} {
		w.SetChannel(c)
		refused(t, w.say("C2"), want)
	}
	equal(t, len(w.Messages()), 0)
}

func TestPeopleAndGroupsAreDescribed(t *testing.T) {
	w := start(t, slacktest.Options{})
	for kind, want := range map[slacktest.Kind][5]bool{
		slacktest.Member: {}, slacktest.Guest: {0: true}, slacktest.SingleChannelGuest: {0: true, 1: true},
		slacktest.Bot: {2: true}, slacktest.Deleted: {3: true}, slacktest.Stranger: {4: true},
	} {
		w.SetUser(slacktest.User{ID: "U2", Kind: kind})
		u, err := w.api.GetUserInfo("U2")
		must(t, err)
		equal(t, [5]bool{u.IsRestricted, u.IsUltraRestricted, u.IsBot, u.Deleted, u.TeamID != slacktest.TeamID}, want)
	}
	w.SetUserGroup(slacktest.UserGroup{ID: "S1", Members: []string{dana}})
	w.SetUserGroup(slacktest.UserGroup{ID: "S2", Disabled: true})
	members, err := w.api.GetUserGroupMembers("S1")
	must(t, err)
	equal(t, members, []string{dana})
	groups, err := w.api.GetUserGroups()
	must(t, err)
	equal(t, len(groups), 1)
	_, err = w.api.GetUserGroupMembers("S3")
	refused(t, err, "no_such_subteam")
}

func TestScriptedFailuresComeInOrder(t *testing.T) {
	w := start(t, slacktest.Options{})
	w.Fail("chat.postMessage", slacktest.Failure{Error: "fatal_error"}, slacktest.Failure{Status: 500},
		slacktest.Failure{Status: 429, RetryAfter: 7 * time.Second}, slacktest.Failure{LoseReply: true})
	for _, want := range []string{"fatal_error", "500", "retry after 7s"} {
		refused(t, w.say(channel), want)
	}
	equal(t, len(w.Messages()), 0)
	refused(t, w.say(channel), "EOF")
	equal(t, len(w.Messages()), 1)

	w.Break(slacktest.AnyMethod, slacktest.Failure{Status: http.StatusServiceUnavailable})
	refused(t, w.say(channel), "503")
	refused(t, w.say(channel), "503")
	w.Mend(slacktest.AnyMethod)
	must(t, w.say(channel))
}

func TestPostsAreLimitedForEachChannel(t *testing.T) {
	w := start(t, slacktest.Options{RateLimits: true})
	w.SetChannel(slacktest.Channel{ID: "C2"})
	for range 3 {
		must(t, w.say(channel))
	}
	limited, ok := errors.AsType[*slack.RateLimitedError](w.say(channel))
	if !ok {
		t.Fatal("a fourth post at once was let through")
	}
	must(t, w.say("C2"))
	w.skip(limited.RetryAfter)
	must(t, w.say(channel))
}

func TestAnUpdateKeepsRichTextAndNeedsItsMessage(t *testing.T) {
	w := start(t, slacktest.Options{})
	m := w.post(`"blocks":[` + preformatted("one") + `]`)
	update := func(block string) string {
		return w.call("chat.update", `{"channel":"C1","ts":"`+m.TS+`","blocks":[`+block+`]}`)
	}
	equal(t, update(section("two")), "block_mismatch")
	equal(t, w.Message(m.TS).Text, "one")
	equal(t, update(preformatted("two")), "")
	equal(t, w.Message(m.TS).Text, "two")
	equal(t, len(w.Documents()), 3)
	w.DeleteMessage(m.TS)
	equal(t, update(preformatted("three")), "message_not_found")
}

func TestAFileArrivesWhole(t *testing.T) {
	w := start(t, slacktest.Options{})
	upload := slack.UploadFileParameters{Filename: "a.txt", Content: "hello", FileSize: 5, Channel: channel, ThreadTimestamp: w.post(`"text":"x"`).TS}
	_, err := w.api.UploadFile(upload)
	must(t, err)
	upload.FileSize = 4
	_, err = w.api.UploadFile(upload)
	refused(t, err, "400")
	equal(t, len(w.Files()), 1)
	equal(t, string(w.Files()[0].Content), "hello")
	equal(t, w.Files()[0].Thread, upload.ThreadTimestamp)
}
