package slack

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/approvers/slack/slacktest"
)

// complaints returns the findings that are not OK, a line each.
func (w *world) complaints() (lines []string) {
	for _, f := range New(w.config, w.desk, w.now, w.app.log).Check(w.t.Context()) {
		if f.Level != OK {
			lines = append(lines, fmt.Sprintf("%v: %s: %s; %s", f.Level, f.Subject, f.Detail, f.Remedy))
		}
	}
	return lines
}

func manifestOf(t *testing.T, o ManifestOptions) (m manifest) {
	data, err := Manifest(o)
	if err == nil {
		err = json.Unmarshal(data, &m)
	}
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestTheManifestsScopesAreEnough(t *testing.T) {
	w := newWorld(t, socket)
	w.slack.SetScopes(manifestOf(t, ManifestOptions{UserGroups: true}).OAuth.Scopes.Bot...)
	complaints := w.complaints()
	if len(complaints) != 1 {
		t.Fatalf("complaints = %q, want only the one about editing", complaints)
	}
	contains(t, complaints[0], "warning", securityTeam, "can edit it")
	id, m := w.post(asking("security"), withBody(strings.Repeat("x", 100_000)))
	w.click(sam, m, "Deny")
	w.wantVotes(id, 1)
}

func TestTheManifestFollowsItsOptions(t *testing.T) {
	m := manifestOf(t, ManifestOptions{})
	equal(t, "scopes", m.OAuth.Scopes.Bot, "channels:read", "chat:write", "files:write", "groups:read", "users:read")
	const address = "https://example.com/slack/interactions"
	if byURL := manifestOf(t, ManifestOptions{RequestURL: address}).Settings; !m.Settings.SocketMode || byURL.SocketMode || byURL.Interactivity.RequestURL != address {
		t.Errorf("settings without a URL: %+v; with one: %+v", m.Settings, byURL)
	}
	for _, bad := range []ManifestOptions{{RequestURL: "http://example.com"}, {RequestURL: "example.com"}, {RequestURL: "https://example.com/"}, {Name: strings.Repeat("n", 36)}} {
		if _, err := Manifest(bad); err == nil {
			t.Errorf("accepted %+v", bad)
		}
	}
}

func TestCheckNamesEachFaultAndItsRemedy(t *testing.T) {
	for want, spoil := range map[string]func(*world){
		"failure: Slack bot token|invalid_auth|slack.bot_token": func(w *world) { w.config.BotToken = "xoxb-wrong" },
		"failure: Slack app token|invalid_auth|slack.app_token": func(w *world) { w.config.AppToken = "xapp-wrong" },
		"failure: Slack clicks|slack.app_token":                 func(w *world) { w.config.SigningSecret = "" },
		"failure: Slack scopes: users:read|slack manifest":      func(w *world) { w.slack.SetScopes("chat:write") },
		"failure: Slack channel|archived|unarchive":             func(w *world) { w.slack.SetChannel(slacktest.Channel{ID: general, Archived: true}) },
		"failure: Slack channel|not a member|/invite":           func(w *world) { w.slack.SetChannel(slacktest.Channel{ID: general, WithoutBot: true}) },
		"failure: Slack channel|channel_not_found|id":           func(w *world) { w.config.Groups["finance"] = Group{Channel: "C0GONE"} },
		"warning: Slack channel of group|groups.legal.channel":  func(w *world) { w.config.Groups["legal"] = Group{} },
		"failure: Slack approver dana|guest|people.dana.slack":  func(w *world) { w.slack.SetUser(slacktest.User{ID: dana, Kind: slacktest.Guest}) },
		"failure: Slack approver lee|no user U0GONE":            func(w *world) { w.config.People["lee"] = "U0GONE" },
		"warning: Slack approver lee|no Slack id":               func(w *world) { delete(w.config.People, "lee") },
		"failure: Slack user group|disabled":                    func(w *world) { w.slack.SetUserGroup(slacktest.UserGroup{ID: securityTeam, Disabled: true}) },
		"failure: Slack user group|no members":                  func(w *world) { w.slack.SetUserGroup(slacktest.UserGroup{ID: securityTeam}) },
		"warning: Slack on-call|no user group S0GONE|on_call":   func(w *world) { w.config.Groups["finance"] = Group{Channel: general, OnCall: "S0GONE"} },
	} {
		w := newWorld(t, callbacks)
		spoil(w)
		contains(t, strings.Join(w.complaints(), "\n"), strings.Split(want, "|")...)
	}
}
