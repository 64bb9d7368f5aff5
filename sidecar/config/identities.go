package config

import (
	"maps"
	"slices"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/internal/suggest"
)

// DefaultGroup is asked when policy names no other.
const DefaultGroup = "default"

// An Agent proposes actions.
type Agent struct {
	// Token is zero for an agent that has only a service account.
	Token Secret
	// ServiceAccount is NAMESPACE/NAME in Kubernetes, or "".
	ServiceAccount string
	// Owner is one of the people, or "".
	Owner string
}

// A Person reviews actions and votes on them.
type Person struct {
	// Token is zero for someone who votes only in Slack or signs in by OIDC.
	Token Secret
	// Slack is their member id, or "".
	Slack string
	// Email, in lower case, or Subject is who they are at the OIDC provider.
	Email, Subject string
}

// A Group is a set of people whom policy can ask.
type Group struct {
	Members []string
	// Channel gets the group's cards, members of SlackGroup may approve too,
	// and OnCall is mentioned. Each is a Slack id, or "".
	Channel, SlackGroup, OnCall string
}

const tokenRemedy = `add token: "env:NAME" or token: "file:PATH"`

func readPeople(v value) map[string]Person {
	holders := map[string]string{}
	return named(v, func(name string, v value) Person {
		s := v.section()
		defer s.close()
		slack := s.key("slack")
		person := Person{Slack: slack.slackID("UW", whereMemberID)}
		person.Email, person.Subject = readLogin(s, name, holders)
		if slack.node == nil && person.Email == "" && person.Subject == "" {
			person.Token = s.need("token", tokenRemedy+", or email: for OIDC, or slack: with their member id").token()
		} else {
			person.Token = s.key("token").token()
		}
		if other, taken := holders[person.Slack]; taken && person.Slack != "" {
			slack.fault("%s has this id too; list each person once, since nobody counts twice", other)
		}
		holders[person.Slack] = name
		return person
	})
}

func readAgents(v value, people map[string]Person) map[string]Agent {
	holders := map[string]string{}
	return named(v, func(name string, v value) Agent {
		if _, taken := people[name]; taken {
			v.fault("a person has this name too; rename one, so that the record tells them apart")
		}
		s := v.section()
		defer s.close()
		account := s.key("service_account")
		if account.node == nil {
			s.need("token", tokenRemedy+", or service_account: NAMESPACE/NAME in Kubernetes")
		}
		return Agent{Token: s.key("token").token(), ServiceAccount: account.serviceAccount(name, holders), Owner: s.key("owner").person(people)}
	})
}

func readGroups(v value, c *Config) map[string]Group {
	groups := named(v, func(name string, v value) Group {
		s := v.section()
		defer s.close()
		return readGroup(s, name == approvers.Auditors || name == approvers.Operators, c)
	})
	if c.Redis != nil && v.empty() && len(c.People) == 0 && c.Slack == nil {
		return groups // other instances know the approvers
	}
	if _, ok := groups[DefaultGroup]; !ok && (v.empty() || len(groups) > 0) {
		v.below(DefaultGroup).fault(`missing; add "default: {members: [NAME]}" under groups: it decides what no rule covers`)
	}
	return groups
}

func readGroup(s *section, role bool, c *Config) Group {
	channel, external := s.key("channel"), s.key("slack_group")
	g := Group{
		Channel:    channel.slackID("CG", whereChannelID),
		SlackGroup: external.slackID("S", whereGroupID),
		OnCall:     s.key("on_call").slackID("SUW", whereGroupID),
	}
	if c.Slack != nil && !role {
		s.need("channel", "give the id of the Slack channel for this group's cards")
	}
	if members := s.key("members"); external.node == nil {
		g.Members = readMembers(s.need("members", membersRemedy), c.People)
	} else if !members.empty() {
		g.Members = readMembers(members, c.People)
	}
	if external.node != nil && role {
		external.fault("a role is given by name; list these people under members")
	}
	return g
}

// checkSlackIdentities keeps one human from being two voters: a listed name
// with a token, and an unknown member of a Slack user group.
func checkSlackIdentities(people value, c *Config) {
	if !c.UsesSlackGroups() {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(c.People)) {
		if v := people.below(name); c.People[name].Slack == "" && !v.faulty() {
			v.below("slack").fault("missing; with a slack_group in use everyone needs their member id, or they could count twice or approve their own agent")
		}
	}
}

// UsesSlackGroups reports whether any group takes members from a Slack user group.
func (c *Config) UsesSlackGroups() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(c.Groups)), func(g Group) bool { return g.SlackGroup != "" })
}

const membersRemedy = "list at least one of the people, as in members: [NAME]"

func readMembers(v value, people map[string]Person) []string {
	if v.node != nil && v.empty() {
		v.fault("is empty; %s", membersRemedy)
	}
	var members []string
	for _, item := range v.items() {
		name := item.person(people)
		if name != "" && slices.Contains(members, name) {
			item.fault("%q is listed twice; remove one, since nobody counts twice", name)
		}
		members = append(members, name)
	}
	return members
}

func (v value) person(people map[string]Person) string {
	name := v.text()
	if _, listed := people[name]; name != "" && !listed {
		v.fault("%q is not under people; %s", name, suggest.Hint(name, slices.Collect(maps.Keys(people))))
	}
	return name
}
