// Package slack puts cards in front of approvers in Slack and takes their clicks.
//   - Approve exists only where every byte of the action has been shown.
//   - A card's words are literal: they cannot mention, link, unfurl or format.
//   - A click counts once, for one digest, and only from a full member of our workspace.
//   - Every click is told what it did.
//   - What the ledger remembers of a message never supplies words or a channel to post in.
//   - No token or secret reaches a log, an error or another host.
package slack

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/countersign-dev/countersign/approvers"
)

const (
	defaultAPIURL   = "https://slack.com/api/"
	defaultRetryFor = 2 * time.Minute
	// via is how this channel signs its voters, and the prefix of those whom the config does not name.
	via = "slack"
)

// Config is one Slack app and the people who decide through it.
type Config struct {
	// AppToken turns on Socket Mode, and SigningSecret HTTP callbacks. Set one or both.
	BotToken, AppToken, SigningSecret string
	// APIURL is where the Web API is; "" means https://slack.com/api/.
	APIURL string
	// ActionURL, followed by an id, is an action's page in the console. "" means no link.
	ActionURL string
	// People maps a person's name to their Slack user id.
	People map[string]string
	Groups map[string]Group
	// RetryFor is how long a card that cannot be posted for a passing reason is
	// tried again; zero means two minutes.
	RetryFor time.Duration
}

// A Group is where a group of approvers is reached, and who is in it.
type Group struct {
	// Members are names of people.
	Members []string
	// Channel is the id of the channel that gets the group's cards.
	Channel string
	// UserGroup is the id of a Slack user group whose members may approve too, or "".
	UserGroup string
	// OnCall is the id of a user or user group to mention, or "".
	OnCall string
}

// An App is an [approvers.Messenger] and the receiver of the clicks on its cards.
type App struct {
	config Config
	names  map[string]string // by Slack user id
	desk   approvers.Desk
	now    func() time.Time
	log    *slog.Logger
	api    *client

	home     atomic.Pointer[workspace]
	lookups  singleflight.Group
	clicks   *workers
	followed recent
	alerts   pacer

	// next is set by [App.HandOver]. connected closes at Slack's first greeting.
	next      atomic.Pointer[App]
	connected chan struct{}
	greeted   sync.Once
}

var _ approvers.Messenger = (*App)(nil)

// New returns an App. It does not use the network.
func New(c Config, desk approvers.Desk, now func() time.Time, log *slog.Logger) *App {
	c.APIURL = strings.TrimSuffix(cmp.Or(c.APIURL, defaultAPIURL), "/") + "/"
	c.RetryFor = cmp.Or(c.RetryFor, defaultRetryFor)
	names := make(map[string]string, len(c.People))
	// Sorted, so that every replica gives an id that is listed twice the same name.
	for _, name := range slices.Sorted(maps.Keys(c.People)) {
		if id := c.People[name]; id != "" && names[id] == "" {
			names[id] = name
		}
	}
	return &App{config: c, names: names, desk: desk, now: now, log: log, api: newClient(c, now), clicks: newWorkers(), connected: make(chan struct{})}
}

// Run takes clicks over Socket Mode, if that is configured, until ctx ends. It
// then refuses new clicks on both transports, finishes those in hand and returns.
func (a *App) Run(ctx context.Context) {
	if a.config.AppToken != "" {
		a.runSocket(ctx)
	} else {
		<-ctx.Done()
		a.clicks.drain()
	}
	a.api.http.CloseIdleConnections()
}
