// Countersign runs beside an AI agent, and lets it act only as approved.
//
// This package holds flags and printing; docs/cli.md is its reference.
//   - Data goes to stdout, and progress to stderr.
//   - No text from an agent, a target or a sidecar reaches a terminal as it came.
//   - A token is never a flag's value.
package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"reflect"
	"slices"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/countersign-dev/countersign/internal/demo/payments"
	"github.com/countersign-dev/countersign/rego"
)

type commands struct {
	JSON        bool        `help:"Print JSON, also for errors."`
	ShowVersion versionFlag `name:"version" help:"Print the version."`

	Demo    demoCmd    `cmd:"" group:"Setting up" help:"See it work, with no server or account."`
	Init    initCmd    `cmd:"" group:"Setting up" help:"Write a working config, policy and tokens."`
	Serve   serveCmd   `cmd:"" group:"Setting up" help:"Run the sidecar."`
	Slack   slackCmd   `cmd:"" group:"Setting up" help:"Set up the Slack app."`
	Doctor  doctorCmd  `cmd:"" group:"Setting up" help:"Check the config, the policy and Slack, and say what to mend."`
	Policy  policyCmd  `cmd:"" group:"Setting up" help:"Check, test, explain and replay a policy."`
	Version versionCmd `cmd:"" group:"Setting up" help:"Print the version."`

	Propose  proposeCmd  `cmd:"" group:"For agents" help:"Propose an action, and print its result."`
	SSH      sshCmd      `cmd:"" name:"ssh" group:"For agents" help:"Run a command on a host, as ssh would."`
	Run      runCmd      `cmd:"" group:"For agents" help:"Start a program whose HTTP requests go through the sidecar."`
	MCP      mcpCmd      `cmd:"" name:"mcp" group:"For agents" help:"Offer the targets as tools to an MCP client on stdio."`
	Wait     waitCmd     `cmd:"" group:"For agents" help:"Wait for an action to end, and print its result."`
	Withdraw withdrawCmd `cmd:"" group:"For agents" help:"Take back an action that has not started."`

	List    listCmd    `cmd:"" group:"For people" help:"List the actions that wait for a decision."`
	Show    showCmd    `cmd:"" group:"For people" help:"Show an action's card, history and result."`
	Approve approveCmd `cmd:"" group:"For people" help:"Approve an action."`
	Deny    denyCmd    `cmd:"" group:"For people" help:"Deny an action."`
	Resolve resolveCmd `cmd:"" group:"For people" help:"Record what you found out about an action whose outcome or effect is unknown."`
	Audit   auditCmd   `cmd:"" group:"For people" help:"Export the sealed log, verify it, or get a receipt."`

	Pause  pauseCmd  `cmd:"" group:"In an emergency" help:"Stop an agent, a target or everything."`
	Resume resumeCmd `cmd:"" group:"In an emergency" help:"End a pause."`
	Pauses pausesCmd `cmd:"" group:"In an emergency" help:"List the pauses in force."`
}

type idArg struct {
	ID string `arg:"" help:"The action's id."`
}

// AfterApply catches an unset shell variable, which would otherwise change the call's path.
func (a idArg) AfterApply() error {
	if a.ID == "" {
		return errors.New("the action's id is empty")
	}
	return nil
}

func main() {
	args := os.Args[1:]
	if len(args) == 0 || args[0] == "help" {
		args = append(args[min(len(args), 1):], "--help")
	}
	// A usage error has to be JSON too, before any flag is parsed.
	u := &ui{json: slices.Contains(args, "--json")}
	os.Exit(int(u.report(run(untilSignal(), u, args))))
}

// untilSignal ends its context at the first signal, by which time a second is no longer caught.
func untilSignal() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		signal.Stop(signals)
		cancel()
	}()
	return ctx
}

func run(ctx context.Context, u *ui, args []string) error {
	var cli commands
	parser, err := kong.New(&cli,
		kong.Name(programName),
		kong.Description("Countersign runs beside an AI agent. What runs is exactly what was approved, at most once."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true, FlagsLast: true, WrapUpperBound: 100}),
		kong.KindMapper(reflect.String, kong.MapperFunc(exactString)),
		kong.Vars{"payments": payments.Address, "policies": strings.Join(rego.Names(), ",")},
		kong.BindTo(ctx, (*context.Context)(nil)),
		kong.Bind(u),
	)
	if err != nil {
		return err
	}
	parsed, err := parser.Parse(args)
	if err != nil {
		help := []string{"--help"}
		if fault, ok := errors.AsType[*kong.ParseError](err); ok && fault.Context != nil {
			for node := fault.Context.Selected(); node != nil && node.Parent != nil; node = node.Parent {
				help = slices.Insert(help, 0, node.Name)
			}
		}
		f := misuse("see "+commandLine(help...), "%v", err)
		switch help[0] {
		case "ssh":
			f.exit = exitNotCommand
		case "run":
			f.exit = exitNotStarted
		}
		return f
	}
	u.json = cli.JSON
	return parsed.Run()
}

// exactString replaces kong's own mapper, which rewrites bytes that are not UTF-8.
func exactString(ctx *kong.DecodeContext, target reflect.Value) error {
	token, err := ctx.Scan.PopValue("string")
	if err != nil {
		return err
	}
	target.SetString(token.String())
	return nil
}
