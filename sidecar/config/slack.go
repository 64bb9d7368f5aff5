package config

import (
	"net"
	"net/url"
	"regexp"
	"strings"
	"time"
)

// Slack says how to reach the Slack app. At least one of AppToken and SigningSecret is set.
type Slack struct {
	BotToken Secret
	// AppToken turns on Socket Mode, and SigningSecret signed HTTP callbacks.
	AppToken, SigningSecret Secret
	// APIURL and RetryFor are zero when the file does not set them.
	APIURL   string
	RetryFor time.Duration
}

func readSlack(s *section) Slack {
	app, signing := s.key("app_token"), s.key("signing_secret")
	if app.node == nil && signing.node == nil && len(s.entries) > 0 {
		app.fault("missing; add app_token for Socket Mode, or signing_secret for HTTP callbacks")
	}
	return Slack{
		BotToken:      s.need("bot_token", "refer to the app's Bot User OAuth Token").slackSecret("xoxb-", "Bot User OAuth Token, under OAuth & Permissions"),
		AppToken:      app.slackSecret("xapp-", "App-Level Token, under Basic Information"),
		SigningSecret: signing.slackSecret("", ""),
		APIURL:        s.key("api_url").slackURL(),
		RetryFor:      s.key("retry_for").duration(),
	}
}

// slackSecret catches the usual mistake, which is one of Slack's tokens in another's place.
func (v value) slackSecret(prefix, where string) Secret {
	ref := v.ownReference()
	secret := v.read(ref)
	for _, other := range []string{"xoxb-", "xoxp-", "xapp-"} {
		if other != prefix && strings.HasPrefix(secret, other) {
			if prefix == "" {
				where = "Signing Secret, under Basic Information"
			}
			v.fault("%s holds a token that starts with %q; use the app's %s", ref, other, where)
		}
	}
	return Secret{ref, &secret}
}

func (v value) slackURL() string {
	text := v.text()
	if text == "" {
		return ""
	}
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || u.User != nil || u.RawQuery != "" || u.Scheme != "https" && (u.Scheme != "http" || !isLoopback(u.Hostname())) {
		v.fault(`must be an https:// URL, or an http:// one on loopback; remove the key to use "https://slack.com/api/"`)
	}
	return strings.TrimSuffix(text, "/") + "/"
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

var slackID = regexp.MustCompile(`^[A-Z][A-Z0-9]+$`)

// slackID returns an id that starts with one of the letters in kinds. Names are
// refused because people can change them.
func (v value) slackID(kinds, where string) string {
	id := v.text()
	if id != "" && (!slackID.MatchString(id) || !strings.Contains(kinds, id[:1])) {
		v.fault("%q is not a Slack id such as %s0123ABCD; %s", id, kinds[:1], where)
	}
	return id
}

const (
	whereMemberID  = `open the person's profile and choose "Copy member ID"`
	whereChannelID = "the id is at the bottom of the channel's details"
	whereGroupID   = `open the user group and choose "Copy group ID"`
)
