package sidecar

import (
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/approvers/slack"
	"github.com/countersign-dev/countersign/sidecar/config"
)

// A slackApp lasts for as long as its settings do.
type slackApp struct {
	*slack.App
	settings slack.Config
	stop     context.CancelFunc
	// receiver has the Socket Mode connection, if there is one: this app, or an earlier one that hands its clicks over.
	receiver *slackApp
}

func (s *Sidecar) slackFor(c *config.Config, previous *generation) *slackApp {
	if c.Slack == nil {
		return nil
	}
	settings := slackSettings(c)
	if previous.slack != nil && reflect.DeepEqual(settings, previous.slack.settings) {
		return previous.slack
	}
	next := &slackApp{settings: settings}
	next.receiver = next
	// A click that Slack sends as a connection closes is lost.
	if old := previous.slack; old != nil && settings.AppToken != "" && settings.AppToken == old.settings.AppToken && settings.APIURL == old.settings.APIURL {
		next.receiver, settings.AppToken = old.receiver, ""
	}
	next.App = slack.New(settings, currentDesk{s}, time.Now, s.log)
	return next
}

// startSlack runs next in place of previous. Either may be nil.
func (s *Sidecar) startSlack(ctx context.Context, next, previous *slackApp) {
	if next == previous {
		return
	}
	if next != nil {
		var running context.Context
		running, next.stop = context.WithCancel(ctx)
		s.slacking.Go(func() { next.Run(running) })
	}
	if previous == nil {
		return
	}
	for _, old := range slices.Compact([]*slackApp{previous, previous.receiver}) {
		if next == nil {
			old.stop()
		} else if old.HandOver(next.App); old != next.receiver {
			s.slacking.Go(func() { next.AwaitSocket(ctx); old.stop() })
		}
	}
}

// A currentDesk is the desk of whichever generation is in force.
type currentDesk struct{ s *Sidecar }

func (d currentDesk) Card(ctx context.Context, id string) (*approvers.Card, error) {
	return d.s.current.Load().desk.Card(ctx, id)
}

func (d currentDesk) Vote(ctx context.Context, voter approvers.Voter, id string, ballot approvers.Ballot) (*approvers.Card, error) {
	return d.s.current.Load().desk.Vote(ctx, voter, id, ballot)
}

func (d currentDesk) Once(ctx context.Context, key string, life time.Duration) (bool, error) {
	return d.s.current.Load().desk.Once(ctx, key, life)
}

func slackSettings(c *config.Config) slack.Config {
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
	return settings
}
