package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"text/tabwriter"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/internal/demo/payments"
	"github.com/countersign-dev/countersign/internal/scaffold"
	"github.com/countersign-dev/countersign/rego"
)

type initCmd struct {
	Dir      string `arg:"" optional:"" default:"." help:"The folder to write into; by default this one."`
	Policy   string `default:"starter" enum:"${policies}" help:"The policy to start from, with a target to match: ${enum}."`
	Name     string `default:"local" help:"The deployment's name."`
	Agent    string `default:"my-agent" help:"The agent's name."`
	Person   string `default:"me" help:"The approver's name."`
	Listen   string `default:"127.0.0.1:8470" help:"Where agents call."`
	Admin    string `default:"127.0.0.1:8471" help:"Where people review and vote."`
	Payments string `default:"${payments}" help:"Where the sample payments API listens."`
}

// initialised is what init prints.
type initialised struct {
	Config      string     `json:"config"`
	Policy      string     `json:"policy"`
	AgentToken  string     `json:"agent_token_file"`
	PersonToken string     `json:"person_token_file"`
	PaymentsKey string     `json:"payments_key_file,omitempty"`
	Ignore      string     `json:"gitignore"`
	Console     string     `json:"console,omitempty"`
	Next        []nextStep `json:"next"`
}

type nextStep struct {
	Purpose  string   `json:"purpose"`
	Commands []string `json:"commands"`
}

func (c *initCmd) Run(u *ui) error {
	err := scaffold.Write(c.Dir, scaffold.Options{Policy: c.Policy, Name: c.Name, Agent: c.Agent, Person: c.Person, Listen: c.Listen, Admin: c.Admin, Payments: c.Payments})
	switch {
	case errors.Is(err, scaffold.ErrInTheWay):
		return misuse("init never overwrites; name a new folder, as in: "+commandLine("init", filepath.Join(c.Dir, "sidecar")), "nothing was written; %v", err)
	case errors.Is(err, scaffold.ErrOptions):
		return misuse("see "+commandLine("init", "--help"), "nothing was written; %v", err)
	case err != nil:
		return err
	}
	in := func(name string) string { return filepath.Join(c.Dir, name) }
	done := initialised{
		Config: in(scaffold.ConfigFile), Policy: in(scaffold.PolicyFolder), Ignore: in(scaffold.IgnoreFile),
		AgentToken: in(scaffold.TokenFile(c.Agent)), PersonToken: in(scaffold.TokenFile(c.Person)),
	}
	done.Console = configFlag{done.Config}.consoleURL()
	if conf := (configFlag{done.Config}); c.Policy == rego.StarterName {
		done.PaymentsKey, done.Next = in(scaffold.PaymentsKeyFile), c.nextSteps(conf)
	} else {
		done.Next = []nextStep{
			{"Fill in the target in the config and the names at the top of policy.rego, then check them", []string{conf.command("doctor")}},
			{"Start the sidecar", []string{conf.command("serve")}},
		}
	}
	return u.print(done, done.text())
}

func (c *initCmd) nextSteps(conf configFlag) []nextStep {
	api := []string{"demo", "api"}
	if c.Payments != payments.Address {
		api = append(api, "--listen", c.Payments)
	}
	return []nextStep{
		{"Start the sidecar and the sample payments API, each in a terminal of its own", []string{conf.command("serve"), conf.command(api...)}},
		{"As the agent, read the balance, then ask for a refund that needs approval", []string{
			conf.command("propose", "payments", "GET", "/v1/balance"),
			conf.command("propose", "payments", "POST", "/v1/refunds", "-d", `{"charge":"ch_1","amount":90000}`, "--wait", "0"),
		}},
		{"As the person, find its id and approve it", []string{conf.command("list"), conf.command("approve", "ID")}},
	}
}

func (d *initialised) text() string {
	var out strings.Builder
	out.WriteString("Wrote:\n")
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, file := range [][2]string{
		{d.Config, "the settings, with comments"},
		{d.Policy + "/", "what is allowed, asked about and denied, with tests"},
		{d.AgentToken, "the only secret that the agent should have"},
		{d.PersonToken, "whoever reads it can approve"},
		{d.PaymentsKey, "the sample API's key"},
		{d.Ignore, "keeps tokens and data out of Git"},
	} {
		if file[0] != "" {
			fmt.Fprintf(table, "  %s\t%s\n", approvers.VisibleLine(file[0]), file[1])
		}
	}
	table.Flush()
	for _, step := range d.Next {
		fmt.Fprintf(&out, "\n%s:\n", step.Purpose)
		for _, command := range step.Commands {
			fmt.Fprintf(&out, "  %s\n", approvers.VisibleLine(command))
		}
	}
	if d.Console != "" {
		fmt.Fprintf(&out, "\nPeople can also approve at %s, signing in with the token in %s.\n", d.Console, approvers.VisibleLine(d.PersonToken))
	}
	return out.String()
}
