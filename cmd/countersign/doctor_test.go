package main

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/approvers/slack/slacktest"
	"github.com/countersign-dev/countersign/rego"
	"github.com/countersign-dev/countersign/sidecar"
)

// A patient is a sound config with a user group, and the workspace that it describes.
type patient struct {
	*site
	workspace *slacktest.Server
}

func newPatient(t *testing.T) patient {
	sh := newShell(t).with("BOT_TOKEN="+slacktest.BotToken, "APP_TOKEN="+slacktest.AppToken, "AGENT_TOKEN="+strings.Repeat("a1", 16))
	p := patient{&site{shell: sh}, slacktest.New(slacktest.Options{})}
	t.Cleanup(p.workspace.Close)
	must(t, os.CopyFS(filepath.Join(sh.dir, "policy"), rego.Starter))
	p.write("countersign.yaml", strings.NewReplacer(unusedAPI, p.workspace.APIURL(), "channel:", "slack_group: S0ALL, channel:").Replace(slackConfig)+
		"targets:\n  payments: {http: {url: \"https://payments.invalid\"}}\n")
	p.workspace.SetScopes(p.manifest().OAuth.Scopes["bot"]...)
	p.workspace.SetUser(slacktest.User{ID: "U0DANA"})
	p.workspace.SetChannel(slacktest.Channel{ID: "C0DEFAULT"})
	p.workspace.SetUserGroup(slacktest.UserGroup{ID: "S0ALL", Members: []string{"U0DANA"}})
	return p
}

func TestDoctorPassesASoundSetupAndChangesNothing(t *testing.T) {
	p := newPatient(t)
	out := p.run(exitOK, "doctor").stdout
	for _, subject := range []string{"config", "policy", "Slack app token", "Slack bot token", "Slack scopes", "Slack channel", "Slack user group", "Slack approver dana"} {
		find(t, `(?m)^ok +`+subject, out)
	}
	find(t, `(?m)^warning +Slack user group .*\n +hint: \S`, out)
	equal(t, decode[checkup](t, p.run(exitOK, "doctor", "--json").stdout).OK, true)

	equal(t, len(p.workspace.Messages())+len(p.workspace.Violations()), 0)
	_, err := os.Stat(filepath.Join(p.dir, "data"))
	equal(t, os.IsNotExist(err), true)
}

func TestDoctorNamesEachFaultAndItsRemedy(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		spoil          func(patient)
		detail, remedy string
	}{
		"no config":      {func(p patient) { must(p.t, os.Remove(filepath.Join(p.dir, "countersign.yaml"))) }, "none at", "countersign init"},
		"a misspelt key": {func(p patient) { p.edit("countersign.yaml", "members:", "membres:") }, "membres", "mend it"},
		"a full disk": {func(p patient) {
			p.edit("countersign.yaml", "targets:", "limits: {disk_reserve: 1000000000GiB}\ntargets:")
		}, "limits.disk_reserve", "Free space"},
		"a broken rule":  {func(p patient) { p.write("policy/more.rego", "package countersign\ndenny contains \"x\"\n") }, "more.rego:2", "policy"},
		"a wrong token":  {func(p patient) { p.shell = p.with("BOT_TOKEN=" + slacktest.BotToken + "x") }, "invalid_auth", "slack.bot_token"},
		"a wrong app":    {func(p patient) { p.shell = p.with("APP_TOKEN=" + slacktest.AppToken + "x") }, "invalid_auth", "slack.app_token"},
		"too few scopes": {func(p patient) { p.workspace.SetScopes("chat:write", "users:read") }, "usergroups:read", "slack manifest"},
		"not invited":    {func(p patient) { p.workspace.SetChannel(slacktest.Channel{ID: "C0DEFAULT", WithoutBot: true}) }, "not a member", "/invite"},
		"a guest":        {func(p patient) { p.workspace.SetUser(slacktest.User{ID: "U0DANA", Kind: slacktest.Guest}) }, "guest", "people.dana.slack"},
		"an empty group": {func(p patient) { p.workspace.SetUserGroup(slacktest.UserGroup{ID: "S0ALL"}) }, "no members", "slack_group"},
		"Slack is down": {func(p patient) {
			p.workspace.Break(slacktest.AnyMethod, slacktest.Failure{Status: http.StatusBadGateway})
		}, "502", "network"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPatient(t)
			c.spoil(p)
			result := decode[checkup](t, p.run(exitError, "doctor", "--json").stdout)
			equal(t, result.OK, false)
			at := slices.IndexFunc(result.Findings, func(f sidecar.Finding) bool { return f.Level == sidecar.Failure })
			if at < 0 {
				t.Fatalf("no failure among %v", result.Findings)
			}
			contains(t, result.Findings[at].Detail, c.detail)
			contains(t, result.Findings[at].Remedy, c.remedy)

			out := p.run(exitError, "doctor")
			contains(t, out.stdout, "failure  "+result.Findings[at].Subject, "hint: "+result.Findings[at].Remedy)
			lacks(t, out.stdout+out.stderr, slacktest.BotToken, slacktest.AppToken)
		})
	}
}

func TestDoctorRunsBesideASidecarWithoutSlack(t *testing.T) {
	s := siteFor(t, http.NotFound).serve()
	find(t, `(?m)^ok +policy`, s.run(exitOK, "doctor").stdout)
	s.stop()
}
