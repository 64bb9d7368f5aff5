package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/sidecar/client"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

type scopeFlags struct {
	Agent      string `placeholder:"NAME" help:"This agent."`
	Target     string `placeholder:"NAME" help:"This target."`
	All        bool   `help:"Everything. To resume, it ends only a pause made with --all."`
	Deployment string `placeholder:"NAME" help:"Only in this deployment; by default in all that the instance serves."`
	Reason     string `placeholder:"TEXT" help:"Why, for the agent and the record."`
	personFlags
}

type (
	pauseCmd  struct{ scopeFlags }
	resumeCmd struct{ scopeFlags }
	pausesCmd struct{ personFlags }
)

func (*pauseCmd) Help() string {
	return "Nothing that the pause covers starts afterwards, on any replica, even if it is approved. What is already running finishes."
}

func (c *pauseCmd) Run(ctx context.Context, u *ui) error {
	return c.change(ctx, u, (*client.Person).Pause, "")
}

func (c *resumeCmd) Run(ctx context.Context, u *ui) error {
	return c.change(ctx, u, (*client.Person).Resume, approvers.VisibleLine("Resumed "+c.scope().Scope()+".")+"\n")
}

func (c *pausesCmd) Run(ctx context.Context, u *ui) error {
	return printPauses(ctx, u, c.personFlags, (*client.Person).Pauses, "")
}

func (f scopeFlags) scope() wire.Pause {
	return wire.Pause{Agent: f.Agent, Target: f.Target, Deployment: f.Deployment, Reason: f.Reason}
}

func (f scopeFlags) change(ctx context.Context, u *ui, call func(*client.Person, context.Context, wire.Pause) (*wire.Pauses, error), done string) error {
	// An unset shell variable must not widen a pause, or a resume, to everything.
	if f.All == (f.Agent != "" || f.Target != "") {
		return misuse("give --agent NAME, --target NAME or both, or else --all", "say which agent or target is meant")
	}
	if err := requireText(f.Reason); err != nil {
		return err
	}
	return printPauses(ctx, u, f.personFlags, func(p *client.Person, ctx context.Context) (*wire.Pauses, error) {
		return call(p, ctx, f.scope())
	}, done)
}

// printPauses lists what is in force after call, below the text done.
func printPauses(ctx context.Context, u *ui, reach personFlags, call func(*client.Person, context.Context) (*wire.Pauses, error), done string) error {
	p, err := reach.connect()
	if _, explained := errors.AsType[*failure](err); explained {
		return err
	} else if err != nil {
		// In an incident the config may well be half edited.
		return fail(exitError, codeError, "use the console, or give --url and --token-file, which need no config", "the sidecar was not asked, so nothing changed: %v", err)
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	inForce, err := call(p.Person, ctx)
	if err != nil {
		return p.explain(err)
	}
	var text strings.Builder
	for _, pause := range inForce.Pauses {
		line := fmt.Sprintf("Paused in %s: %s, by %s since %s", pause.Deployment, pause.Scope(), pause.By, pause.At.Time().Local().Format(time.DateTime+" MST"))
		if pause.Reason != "" {
			line += " (" + pause.Reason + ")"
		}
		text.WriteString(approvers.VisibleLine(line) + "\n")
	}
	if text.Len() == 0 {
		text.WriteString("Nothing is paused.\n")
	}
	return u.print(inForce, done+text.String())
}
