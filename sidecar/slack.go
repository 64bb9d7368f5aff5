package sidecar

import (
	"log/slog"
	"time"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/approvers/slack"
	"github.com/countersign-dev/countersign/sidecar/config"
)

func newSlack(c *config.Config, desk approvers.Desk, log *slog.Logger) *slack.App {
	settings := slack.Config{
		BotToken: c.Slack.BotToken.Reveal(), AppToken: c.Slack.AppToken.Reveal(), SigningSecret: c.Slack.SigningSecret.Reveal(),
		APIURL: c.Slack.APIURL, RetryFor: c.Slack.RetryFor,
		People: make(map[string]string), Groups: make(map[string]slack.Group),
	}
	if c.PublicURL != "" {
		settings.ActionURL = c.PublicURL + config.ConsolePath + "actions/"
	}
	for name, person := range c.People {
		if person.Slack != "" {
			settings.People[name] = person.Slack
		}
	}
	for name, group := range c.Groups {
		settings.Groups[name] = slack.Group{Members: group.Members, Channel: group.Channel, UserGroup: group.SlackGroup, OnCall: group.OnCall}
	}
	return slack.New(settings, desk, time.Now, log)
}
