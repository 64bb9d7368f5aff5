package main

import (
	"slices"
	"strings"
	"testing"
)

// unusedAPI keeps a test from ever reaching the default address.
const unusedAPI = "https://slack.invalid/api/"

const slackConfig = `name: support
slack:
  bot_token: env:BOT_TOKEN
  app_token: env:APP_TOKEN
  api_url: ` + unusedAPI + `
agents:
  bot: {token: "env:AGENT_TOKEN"}
people:
  dana: {slack: U0DANA}
groups:
  default: {members: [dana], channel: C0DEFAULT}
`

type appManifest struct {
	Display struct {
		Name string `json:"name"`
	} `json:"display_information"`
	OAuth struct {
		Scopes map[string][]string `json:"scopes"`
	} `json:"oauth_config"`
	Settings struct {
		SocketMode    bool `json:"socket_mode_enabled"`
		Interactivity struct {
			URL string `json:"request_url"`
		} `json:"interactivity"`
	} `json:"settings"`
}

func (s shell) manifest(flags ...string) appManifest {
	s.t.Helper()
	return decode[appManifest](s.t, s.run(exitOK, append([]string{"slack", "manifest"}, flags...)...).stdout)
}

func (m appManifest) readsUserGroups() bool {
	return slices.Contains(m.OAuth.Scopes["bot"], "usergroups:read")
}

func TestAManifestNeedsNoConfig(t *testing.T) {
	sh := newShell(t)
	m := sh.manifest()
	equal(t, m.Settings.SocketMode, true)
	equal(t, len(m.OAuth.Scopes), 1)
	equal(t, strings.Join(m.OAuth.Scopes["bot"], " "), "channels:read chat:write files:write groups:read users:read")

	const url = "https://approvals.example/slack/interactions"
	m = sh.manifest("--url", url, "--name", "Approvals", "--user-groups")
	equal(t, m.Settings.SocketMode, false)
	equal(t, m.Settings.Interactivity.URL, url)
	equal(t, m.Display.Name, "Approvals")
	equal(t, m.readsUserGroups(), true)

	out := sh.run(exitOK, "slack", "manifest", "--json")
	equal(t, strings.Count(out.stdout, "\n"), 1)
	contains(t, out.stderr, "countersign doctor")
}

func TestAManifestFollowsAConfigWhoseTokensDoNotExistYet(t *testing.T) {
	sh := newShell(t)
	sh.write("countersign.yaml", slackConfig)
	equal(t, sh.manifest().readsUserGroups(), false)

	sh.write("other.yaml", strings.Replace(slackConfig, "channel:", "slack_group: S0ALL, channel:", 1))
	equal(t, sh.manifest("--config", "other.yaml").readsUserGroups(), true)
}

func TestNoManifestIsPrintedFromBadInput(t *testing.T) {
	sh := newShell(t)
	sh.write("broken.yaml", strings.Replace(slackConfig, "channel:", "slack_grop: S0ALL, channel:", 1))
	for _, c := range []struct {
		flag, value, says string
		exit              exitCode
	}{
		{"--url", "http://approvals.example/", "https://", exitRefused},
		{"--name", strings.Repeat("n", 36), "35 characters", exitRefused},
		{"--config", "absent.yaml", "no config at absent.yaml", exitRefused},
		{"--config", "broken.yaml", "slack_group", exitError},
	} {
		out := sh.run(c.exit, "slack", "manifest", c.flag, c.value)
		contains(t, out.stderr, c.says)
		equal(t, out.stdout, "")
	}
}
