package main

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// exitNotCommand is, as for ssh, every outcome that is not the command's own.
const exitNotCommand exitCode = 255

type sshCmd struct {
	Target  string   `arg:"" help:"An SSH target's name in the sidecar's config."`
	Command []string `arg:"" passthrough:"partial" help:"The program and its arguments, which arrive exactly as given."`

	NoStdin   bool          `short:"n" help:"Send no stdin. Without it, a pipe or a file is read to its end first."`
	StdinWait time.Duration `default:"30s" help:"Give up if stdin neither starts nor ends within this long; 0 waits for ever."`
	When      record.Run    `name:"run" enum:"on_approval,on_request" default:"on_approval" help:"Run it once approved (on_approval), or only while you wait for it (on_request)."`
	proposalFlags
	agentFlags
}

func (*sshCmd) Help() string {
	return `It waits until the action is over, and passes on the command's stdout, stderr and exit code. For example:

	countersign ssh web-1 -- systemctl restart nginx
	countersign ssh web-1 -- sh -c 'journalctl -u nginx | tail'

There is no terminal, and the options of ssh do not apply. A pipe, && or cd needs sh -c.

The exit code is 128+N after signal N. It is 255 if the command was denied, did not run or may have run,
or exited 0 without its effect; stderr says which. Ctrl-C withdraws a command that has not started.`
}

func (c *sshCmd) Run(ctx context.Context, u *ui) error {
	action, err := c.execute(ctx, u)
	if err != nil {
		_ = u.report(err) // its own code could pass for the command's
		return exitNotCommand
	}
	r := resultOf(action)
	switch {
	case u.json:
		err = u.printJSON(action)
	case r == nil:
		u.note("%s", stateLine(action))
		u.note("%s", action.Next)
	default:
		err = r.printBody()
		if r.Signal != "" || action.Effect != record.Unobserved {
			u.note("%s, %s", stateLine(action), r.ending())
		}
		noteEffect(u, action)
		if shortfall := r.shortfall(); shortfall != "" {
			u.note("warning: action %s ran, but %s", action.ID, shortfall)
		}
	}
	if err != nil {
		u.note("error: action %s is %s, but printing it failed: %v", action.ID, action.State, err)
	}
	switch {
	case err == nil && r == nil && tookEffect(action):
		return exitOK
	case err != nil, r == nil, !r.failed() && (action.Checking || lacksEffect(action)):
		return exitNotCommand
	}
	return r.remoteExit()
}

// execute returns an action that is over.
func (c *sshCmd) execute(ctx context.Context, u *ui) (*wire.Action, error) {
	argv, err := c.argv()
	if err != nil {
		return nil, err
	}
	a, err := c.connect()
	if err != nil {
		return nil, err
	}
	proposal, err := c.proposal(ctx, u, argv)
	if err != nil {
		return nil, err
	}
	action, err := c.send(ctx, u, a, proposal)
	if err != nil {
		return nil, err
	}
	w := &watch{agent: a, ui: u, id: action.ID, last: action}
	if action, err = w.await(ctx); ctx.Err() != nil && (err != nil || !action.State.Over()) {
		return a.takeBack(context.WithoutCancel(ctx), w.id)
	}
	return action, err
}

func (c *sshCmd) argv() ([]string, error) {
	const shellSyntax = " \t\n|&;<>()$`*?"
	argv := c.Command
	if argv[0] == "--" {
		argv = argv[1:]
	}
	switch {
	case len(argv) == 0:
		return nil, misuse("for example: "+commandLine("ssh", c.Target, "--", "uname", "-a"), "give a command; there is no interactive shell")
	case len(argv) == 1 && strings.ContainsAny(argv[0], shellSyntax):
		return nil, misuse(`give each argument as its own word, put "env" before a program of that name, or ask for a shell: `+commandLine("ssh", c.Target, "--", "sh", "-c", argv[0]),
			"not run: no shell splits the command, so %.200q would be the name of one program", argv[0])
	}
	return argv, requireText(append([]string{c.Target, c.Task, c.Reason}, argv...)...)
}

type sshArguments struct {
	Argv        []string `json:"argv"`
	StdinBase64 []byte   `json:"stdin_base64,omitempty"`
}

func (c *sshCmd) proposal(ctx context.Context, u *ui, argv []string) (_ *wire.Proposal, err error) {
	arguments := sshArguments{Argv: argv}
	if !c.NoStdin {
		if arguments.StdinBase64, err = readStdin(ctx, u, os.Stdin, c.StdinWait); err != nil {
			return nil, err
		}
	}
	encoded, err := json.Marshal(arguments)
	return &wire.Proposal{TaskID: cmp.Or(c.Task, defaultTask), Target: c.Target, Arguments: encoded, Reason: c.Reason, Run: c.When}, err
}

// takeBack withdraws an action after Ctrl-C, and returns it if that leaves it over.
func (a *agent) takeBack(ctx context.Context, id string) (*wire.Action, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	action, err := a.Withdraw(ctx, id)
	if err == nil && action.State.Over() {
		return action, nil
	}
	if err == nil {
		err = errors.New("it has started")
	}
	f := fail(exitNotCommand, codeCancelled, a.waitHint(id), "interrupted, but action %s was not withdrawn, and may run or have run: %v", id, cause(err))
	f.ID = id
	return nil, f
}
