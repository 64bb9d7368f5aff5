package main

import (
	"encoding/json/jsontext"
	"errors"
	"io/fs"

	"github.com/countersign-dev/countersign/approvers/slack"
	"github.com/countersign-dev/countersign/sidecar/config"
)

type slackCmd struct {
	Manifest manifestCmd `cmd:"" help:"Print the manifest from which Slack creates the app."`
}

type manifestCmd struct {
	configFlag
	URL        string `placeholder:"URL" help:"The public address of the admin listener's /slack/interactions. Without it, the app uses Socket Mode."`
	Name       string `placeholder:"NAME" help:"The app's name in Slack; by default Countersign."`
	UserGroups bool   `help:"Ask to read user groups, even if the config names none."`
}

func (*manifestCmd) Help() string {
	return "It asks for the least scopes. It needs no config, and reads no secret from one."
}

func (c *manifestCmd) Run(u *ui) error {
	options := slack.ManifestOptions{Name: c.Name, RequestURL: c.URL, UserGroups: c.UserGroups}
	// The tokens that a config refers to do not exist until the app does.
	switch contacts, err := config.Check(c.path()); {
	case err == nil:
		options.UserGroups = options.UserGroups || contacts.SlackGroups
	case !errors.Is(err, fs.ErrNotExist):
		return err
	case c.Config != "":
		return misuse("name another, or none", "there is no config at %s", c.path())
	}
	manifest, err := slack.Manifest(options)
	if err != nil {
		return misuse("see "+commandLine("slack", "manifest", "--help"), "%v", err)
	}
	if err := u.print(jsontext.Value(manifest), string(manifest)); err != nil {
		return err
	}
	u.note(`At https://api.slack.com/apps choose "Create New App", then "From a manifest". Once the config has its tokens, run: %s`, c.command("doctor"))
	return nil
}
