package slacktest

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// A Kind is what somebody is to the workspace.
type Kind int

// Every kind can click, as in a shared channel or just before being deleted.
const (
	Member Kind = iota
	Guest
	SingleChannelGuest
	Bot
	Deleted
	// Stranger belongs to [OtherTeamID].
	Stranger
)

// A User is a person or a bot.
type User struct {
	ID, Name string
	Kind     Kind
}

func (u User) team() string {
	if u.Kind == Stranger {
		return OtherTeamID
	}
	return TeamID
}

// A Channel is by default public and open, with the app's bot in it.
type Channel struct {
	ID, Name                      string
	Private, Archived, WithoutBot bool
}

// A UserGroup is a list of users behind one handle.
type UserGroup struct {
	ID, Handle string
	Members    []string
	Disabled   bool
}

// SetUser adds or replaces a user. The name defaults to the id in lower case.
func (s *Server) SetUser(u User) {
	defer s.change()()
	u.Name = cmp.Or(u.Name, strings.ToLower(u.ID))
	s.users[u.ID] = u
}

// SetChannel adds or replaces a channel.
func (s *Server) SetChannel(c Channel) {
	defer s.change()()
	c.Name = cmp.Or(c.Name, strings.ToLower(c.ID))
	s.channels[c.ID] = c
}

// SetUserGroup adds or replaces a user group.
func (s *Server) SetUserGroup(g UserGroup) {
	defer s.change()()
	g.Handle = cmp.Or(g.Handle, strings.ToLower(g.ID))
	g.Members = append([]string{}, g.Members...)
	s.groups[g.ID] = g
}

// visibleChannel hides a private channel that the bot is not in, as Slack does.
func (s *Server) visibleChannel(id string) (Channel, *refusal) {
	c, ok := s.channels[id]
	if !ok || c.Private && c.WithoutBot {
		return c, refuse("channel_not_found")
	}
	return c, nil
}

func (s *Server) writableChannel(id string) *refusal {
	switch c, refused := s.visibleChannel(id); {
	case refused != nil:
		return refused
	case c.Archived:
		return refuse("is_archived")
	case c.WithoutBot && !s.granted("chat:write.public"):
		return refuse("not_in_channel")
	}
	return nil
}

func (s *Server) authTest(arguments) (object, *refusal) {
	return object{"url": s.http.URL + "/", "team": "Example", "team_id": TeamID, "user": s.users[BotUserID].Name, "user_id": BotUserID, "bot_id": BotID}, nil
}

func (s *Server) usersInfo(args arguments) (object, *refusal) {
	u, ok := s.users[args["user"]]
	if !ok {
		return nil, refuse("user_not_found")
	}
	// is_stranger is left out: Slack omits it for outsiders who share a channel with the app.
	return object{"user": object{
		"id": u.ID, "team_id": u.team(), "name": u.Name, "real_name": u.Name,
		"profile":             object{"display_name": u.Name, "real_name": u.Name, "team": u.team()},
		"deleted":             u.Kind == Deleted,
		"is_bot":              u.Kind == Bot,
		"is_restricted":       u.Kind == Guest || u.Kind == SingleChannelGuest,
		"is_ultra_restricted": u.Kind == SingleChannelGuest,
	}}, nil
}

func (s *Server) conversationsInfo(args arguments) (object, *refusal) {
	c, refused := s.visibleChannel(args["channel"])
	scope := "channels:read"
	if c.Private {
		scope = "groups:read"
	}
	if refused = cmp.Or(s.require(scope), refused); refused != nil {
		return nil, refused
	}
	return object{"channel": object{"id": c.ID, "name": c.Name, "is_channel": true, "is_private": c.Private, "is_archived": c.Archived, "is_member": !c.WithoutBot}}, nil
}

func (s *Server) usergroupsList(args arguments) (object, *refusal) {
	groups := []object{}
	for _, id := range slices.Sorted(maps.Keys(s.groups)) {
		g := s.groups[id]
		if g.Disabled && !args.on("include_disabled") {
			continue
		}
		group := object{"id": g.ID, "team_id": TeamID, "is_usergroup": true, "name": g.Handle, "handle": g.Handle, "date_delete": 0}
		if g.Disabled {
			group["date_delete"] = 1
		}
		if args.on("include_users") {
			group["users"] = g.Members
		}
		if args.on("include_count") {
			group["user_count"] = len(g.Members)
		}
		groups = append(groups, group)
	}
	return object{"usergroups": groups}, nil
}

func (s *Server) usergroupsUsersList(args arguments) (object, *refusal) {
	g, ok := s.groups[args["usergroup"]]
	if !ok || g.Disabled && !args.on("include_disabled") {
		return nil, refuse("no_such_subteam")
	}
	return object{"users": g.Members}, nil
}
