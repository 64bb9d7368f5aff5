package slack

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	slackapi "github.com/slack-go/slack"

	"github.com/countersign-dev/countersign/approvers"
)

// A Level says how much a finding matters.
type Level int

// The levels, from good to bad.
const (
	OK Level = iota
	Warning
	Failure
)

func (l Level) String() string { return [...]string{"ok", "warning", "failure"}[l] }

// A Finding is the result of one check. Remedy is set unless the level is OK.
type Finding struct {
	Subject        string
	Level          Level
	Detail, Remedy string
}

type checkup struct {
	*App
	home       *workspace
	userGroups func() ([]slackapi.UserGroup, error)
	findings   []Finding
}

// Check asks Slack whether the config will work. It posts nothing and opens no socket.
func (a *App) Check(ctx context.Context) []Finding {
	c := &checkup{App: a}
	c.transports(ctx)
	auth, err := a.api.authTest(ctx)
	if err != nil {
		// Every other check would only fail in the same way.
		c.failed("Slack bot token", err)
		return c.findings
	}
	c.home = workspaceOf(auth)
	c.token(auth)
	c.userGroups = sync.OnceValues(func() ([]slackapi.UserGroup, error) {
		return fetch(ctx, a.api, "usergroups.list", func(ctx context.Context) ([]slackapi.UserGroup, error) {
			return a.api.slack.GetUserGroupsContext(ctx, slackapi.GetUserGroupsOptionIncludeDisabled(true), slackapi.GetUserGroupsOptionIncludeUsers(true))
		})
	})
	channels, people := make(map[string]bool), make(map[string]bool)
	for _, name := range slices.Sorted(maps.Keys(a.config.Groups)) {
		group := a.config.Groups[name]
		if group.Channel == "" {
			if name != approvers.Auditors && name != approvers.Operators {
				c.add("Slack channel of group "+name, Warning, "there is none, so an action that asks this group is undeliverable",
					"set groups."+name+".channel, unless policy never asks this group")
			}
			continue
		}
		if !channels[group.Channel] {
			channels[group.Channel] = true
			c.channel(ctx, group.Channel)
		}
		for _, person := range group.Members {
			people[person] = true
		}
		if group.UserGroup != "" {
			c.approvingUserGroup(name, group.UserGroup)
		}
		if group.OnCall != "" {
			c.onCallHandle(ctx, name, group.OnCall)
		}
	}
	for _, person := range slices.Sorted(maps.Keys(people)) {
		subject, setting := "Slack approver "+person, "people."+person+".slack"
		if id := a.config.People[person]; id != "" {
			c.member(ctx, subject, id, setting, Failure)
		} else {
			c.add(subject, Warning, "has no Slack id, so a click of theirs is not known to be theirs", "set "+setting+" to their member id (U...)")
		}
	}
	return c.findings
}

func (c *checkup) add(subject string, level Level, detail, remedy string) {
	c.findings = append(c.findings, Finding{subject, level, detail, remedy})
}

func (c *checkup) failed(subject string, err error) {
	c.add(subject, Failure, err.Error(), failureOf(err).remedy())
}

// unchecked reports a look-up that only this check makes, so a missing scope breaks nothing else.
func (c *checkup) unchecked(subject string, err error) {
	if saidNo(err, "missing_scope", "ratelimited") {
		c.add(subject, Warning, "could not be checked: "+err.Error(), failureOf(err).remedy())
		return
	}
	c.failed(subject, err)
}

func (c *checkup) transports(ctx context.Context) {
	if c.config.AppToken == "" && c.config.SigningSecret == "" {
		c.add("Slack clicks", Failure, "nothing receives them", "set slack.app_token for Socket Mode, or slack.signing_secret for HTTP callbacks")
	}
	if c.config.SigningSecret != "" {
		c.add("Slack signing secret", OK, "is set; only a click can show that it is right", "")
	}
	if c.config.AppToken == "" {
		return
	}
	if _, err := c.api.socketURL(ctx); err != nil {
		c.failed("Slack app token", err)
	} else {
		c.add("Slack app token", OK, "may open Socket Mode connections", "")
	}
}

func (c *checkup) token(auth *slackapi.AuthTestResponse) {
	if auth.BotID == "" {
		c.add("Slack bot token", Failure, "is not a bot's token", "set slack.bot_token to the bot token (xoxb-...) of the installed app")
	} else {
		c.add("Slack bot token", OK, fmt.Sprintf("%s in workspace %s (%s)", clip(auth.User, longestName), clip(auth.Team, longestName), clip(auth.TeamID, longestName)), "")
	}
	const subject = "Slack scopes"
	granted := strings.FieldsFunc(auth.Header.Get("X-OAuth-Scopes"), func(r rune) bool { return r == ',' || r == ' ' })
	if len(granted) == 0 {
		c.add(subject, Warning, "Slack did not list them", `compare the app's scopes with "countersign slack manifest"`)
		return
	}
	userGroups := slices.ContainsFunc(slices.Collect(maps.Values(c.config.Groups)), func(g Group) bool { return g.UserGroup != "" })
	before := len(c.findings)
	for _, s := range scopes(userGroups) {
		if !slices.Contains(granted, s.name) {
			c.add(subject, s.missing, s.name+" is missing, and is needed to "+s.use, reinstall)
		}
	}
	if len(c.findings) == before {
		c.add(subject, OK, "all that are needed are granted", "")
	}
}

func (c *checkup) channel(ctx context.Context, id string) {
	subject := "Slack channel " + id
	channel, err := fetch(ctx, c.api, "conversations.info", func(ctx context.Context) (*slackapi.Channel, error) {
		return c.api.slack.GetConversationInfoContext(ctx, &slackapi.GetConversationInfoInput{ChannelID: id})
	})
	if err != nil {
		c.unchecked(subject, err)
		return
	}
	name := "#" + clip(channel.Name, longestQuote)
	switch {
	case channel.IsArchived:
		c.add(subject, Failure, name+" is archived", (&failure{reason: "is_archived"}).remedy())
	case !channel.IsMember:
		c.add(subject, Failure, "the app is not a member of "+name, (&failure{reason: "not_in_channel"}).remedy())
	case channel.IsExtShared || channel.IsPendingExtShared || channel.IsOrgShared || channel.IsShared:
		c.add(subject, Warning, name+" is shared outside this workspace: people there cannot vote, but read every action",
			"use a channel that is not shared, unless they should")
	default:
		c.add(subject, OK, "the app is a member of "+name, "")
	}
}

// member checks that a user could vote, and reports at the level given if not.
func (c *checkup) member(ctx context.Context, subject, id, setting string, level Level) {
	remedy := "set " + setting + " to the member id (U...) of a full member of this workspace"
	user, err := c.api.user(ctx, id)
	switch {
	case saidNo(err, "user_not_found", "user_not_visible"):
		c.add(subject, level, "Slack knows no user "+id, remedy)
	case err != nil:
		c.unchecked(subject, err)
	case c.home.objection(user) != "":
		c.add(subject, level, id+" is "+c.home.objection(user)+", and cannot vote", remedy)
	default:
		c.add(subject, OK, id+" ("+clip(user.Name, longestName)+") is a full member", "")
	}
}

// userGroup checks that a user group has people in it, and reports at the level given if not.
func (c *checkup) userGroup(subject, id, setting string, level Level) (found slackapi.UserGroup, usable bool) {
	all, err := c.userGroups()
	if err != nil {
		c.unchecked(subject, err)
		return found, false
	}
	i := slices.IndexFunc(all, func(g slackapi.UserGroup) bool { return g.ID == id })
	if i < 0 {
		c.add(subject, level, "Slack knows no user group "+id, "check the id in "+setting)
		return found, false
	}
	found = all[i]
	handle, size := "@"+clip(found.Handle, longestName), max(found.UserCount, len(found.Users))
	switch {
	case found.DateDelete != 0:
		c.add(subject, level, handle+" is disabled", "enable it in Slack, or change "+setting)
	case size == 0:
		c.add(subject, level, handle+" has no members", "add people to it in Slack, or change "+setting)
	default:
		c.add(subject, OK, fmt.Sprintf("%s, members: %d", handle, size), "")
		return found, true
	}
	return found, false
}

func (c *checkup) approvingUserGroup(group, id string) {
	subject := "Slack user group " + id + " of group " + group
	found, usable := c.userGroup(subject, id, "groups."+group+".slack_group", Failure)
	if usable && !found.IsEditingRestricted && !found.IsMembershipLocked {
		c.add(subject, Warning, "whoever can edit it can make themselves an approver, and a workspace may let any member do so",
			"in the workspace's permissions, let only admins edit user groups")
	}
}

// onCallHandle only warns: a mention that reaches nobody stops no vote.
func (c *checkup) onCallHandle(ctx context.Context, group, id string) {
	subject, setting := "Slack on-call handle of group "+group, "groups."+group+".on_call"
	if isUserGroupID(id) {
		c.userGroup(subject, id, setting, Warning)
	} else {
		c.member(ctx, subject, id, setting, Warning)
	}
}
