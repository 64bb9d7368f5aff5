package rig

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/countersign-dev/countersign/approvers/slack/slacktest"
)

// Slack is the config's section of that name.
type Slack struct {
	BotToken      string `yaml:"bot_token"`
	AppToken      string `yaml:"app_token,omitempty"`
	SigningSecret string `yaml:"signing_secret,omitempty"`
	APIURL        string `yaml:"api_url"`
	RetryFor      string `yaml:"retry_for,omitempty"`
}

// A Transport is how clicks reach a sidecar.
type Transport string

// The two that Slack offers.
const (
	SocketMode Transport = "Socket Mode"
	Callbacks  Transport = "HTTP callbacks"
)

// SlackSecrets are the stand-in's credentials, by the file that holds each.
var SlackSecrets = map[string]string{
	"slack-bot.token": slacktest.BotToken, "slack-app.token": slacktest.AppToken, "slack.secret": slacktest.SigningSecret,
}

// SlackUser returns the Slack id of a person.
func SlackUser(name string) string { return "U0" + strings.ToUpper(name) }

// SlackChannel returns the id of a group's channel.
func SlackChannel(group string) string { return "C0" + strings.ToUpper(group) }

// UseSlack points the config at a stand-in. In both, it gives every person
// so far an account, and each of these groups a channel.
func (c *Config) UseSlack(workspace *slacktest.Server, transport Transport, groups ...string) {
	c.Slack = &Slack{BotToken: "file:./slack-bot.token", APIURL: workspace.APIURL()}
	if transport == SocketMode {
		c.Slack.AppToken = "file:./slack-app.token"
	} else {
		c.Slack.SigningSecret = "file:./slack.secret"
	}
	for name, person := range c.People {
		person.Slack = SlackUser(name)
		c.People[name] = person
		workspace.SetUser(slacktest.User{ID: person.Slack, Name: name})
	}
	for _, name := range groups {
		c.EditGroup(name, func(g *Group) { g.Channel = SlackChannel(name) })
		workspace.SetChannel(slacktest.Channel{ID: SlackChannel(name), Name: name})
	}
}

// EditGroup changes a group in place.
func (c *Config) EditGroup(name string, edit func(*Group)) {
	group := c.Groups[name]
	edit(&group)
	c.Groups[name] = group
}

// Connect returns once a click in the stand-in would reach the sidecar.
func (t Transport) Connect(ctx context.Context, workspace *slacktest.Server, at Addresses) error {
	if t == Callbacks {
		return workspace.SetRequestURL("http://" + at.Admin + "/slack/interactions")
	}
	return AwaitSlack(ctx, workspace, func() bool { return workspace.Connections() > 0 })
}

// AwaitSlack waits for a state of the stand-in, for at most [Patience].
func AwaitSlack(ctx context.Context, workspace *slacktest.Server, done func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	return workspace.Wait(ctx, done)
}

// FindCards returns the messages, other than replies, that have an action's id in their blocks.
func FindCards(workspace *slacktest.Server, id string) []slacktest.Message {
	var cards []slacktest.Message
	for _, m := range workspace.Messages() {
		if m.Thread == "" && strings.Contains(string(m.Blocks), id) {
			cards = append(cards, m)
		}
	}
	return cards
}

func writeSlackSecrets(dir string) (err error) {
	for file, secret := range SlackSecrets {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, file), []byte(secret+"\n"), 0o600))
	}
	return err
}
