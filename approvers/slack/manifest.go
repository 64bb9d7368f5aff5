package slack

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"unicode/utf8"
)

// ManifestOptions say what the app must be able to do.
type ManifestOptions struct {
	// Name is the app's name in Slack; "" means Countersign.
	Name string
	// RequestURL is the public address of POST /slack/interactions; "" means Socket Mode.
	RequestURL string
	// UserGroups is set if a group names a Slack user group.
	UserGroups bool
}

// A scope is a permission of the bot token, with what is lost without it.
type scope struct {
	name, use string
	missing   Level
}

func scopes(userGroups bool) []scope {
	all := []scope{
		{"channels:read", "check public channels", Warning},
		{"chat:write", "post cards", Failure},
		{"files:write", "attach actions that are too long to review", Warning},
		{"groups:read", "check private channels", Warning},
		{"users:read", "confirm who clicked", Failure},
	}
	if userGroups {
		all = slices.Insert(all, len(all)-1, scope{"usergroups:read", "confirm who is in a user group", Failure})
	}
	return all
}

type manifest struct {
	Display struct {
		Name        string `json:"name"`
		Description string `json:"description"`
	} `json:"display_information"`
	Features struct {
		BotUser struct {
			DisplayName  string `json:"display_name"`
			AlwaysOnline bool   `json:"always_online"`
		} `json:"bot_user"`
	} `json:"features"`
	OAuth struct {
		Scopes struct {
			Bot []string `json:"bot"`
		} `json:"scopes"`
	} `json:"oauth_config"`
	Settings struct {
		Interactivity struct {
			Enabled    bool   `json:"is_enabled"`
			RequestURL string `json:"request_url,omitempty"`
		} `json:"interactivity"`
		OrgDeploy     bool `json:"org_deploy_enabled"`
		SocketMode    bool `json:"socket_mode_enabled"`
		TokenRotation bool `json:"token_rotation_enabled"`
	} `json:"settings"`
}

// Manifest returns the JSON from which Slack creates the app, with the least scopes for what is used.
func Manifest(o ManifestOptions) ([]byte, error) {
	const longestAppName = 35
	name := cmp.Or(o.Name, "Countersign")
	if utf8.RuneCountInString(name) > longestAppName {
		return nil, fmt.Errorf("the name of a Slack app has at most %d characters", longestAppName)
	}
	// Any path will do, as a proxy may rewrite it; none at all is a slip.
	if u, err := url.Parse(o.RequestURL); o.RequestURL != "" && (err != nil || u.Scheme != "https" || u.Hostname() == "" || len(u.Path) <= len("/")) {
		return nil, fmt.Errorf("the request URL must be like https://HOST/slack/interactions, not %q", o.RequestURL)
	}
	var m manifest
	m.Display.Name, m.Display.Description = name, "Asks people to approve what AI agents are about to do."
	m.Features.BotUser.DisplayName = name
	for _, s := range scopes(o.UserGroups) {
		m.OAuth.Scopes.Bot = append(m.OAuth.Scopes.Bot, s.name)
	}
	m.Settings.Interactivity.Enabled, m.Settings.Interactivity.RequestURL = true, o.RequestURL
	m.Settings.SocketMode = o.RequestURL == ""
	data, err := json.MarshalIndent(m, "", "  ")
	return append(data, '\n'), err
}
