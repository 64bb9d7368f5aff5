package main

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/countersign-dev/countersign/internal/suggest"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// As for env and docker, these are the outcomes that are not the program's own.
const (
	exitNotStarted exitCode = 125 + iota
	exitNotExecutable
	exitNotFound
)

type runCmd struct {
	Command []string `arg:"" passthrough:"partial" help:"The program and its arguments."`

	Task        string         `env:"COUNTERSIGN_TASK" placeholder:"ID" help:"The task that its actions are part of; by default cli."`
	Wait        *time.Duration `placeholder:"DURATION" help:"How long each request waits for people; by default the sidecar's times.wait."`
	KubeContext string         `placeholder:"TARGET" help:"The target that kubectl uses unless it is given --context."`
	agentFlags
}

func (*runCmd) Help() string {
	return `The program uses its targets' real URLs, and holds none of their credentials. For example:

	countersign run -- curl https://api.example.com/v1/balance
	countersign run --task release-12 --wait 5m -- git push

Proxy settings are advice to a program, not a wall around it. The exit code is the program's, 128+N
after signal N, 125 if Countersign failed, 126 if the program cannot be run and 127 if it is not found.`
}

func (c *runCmd) Run(ctx context.Context, u *ui) error {
	code, err := c.execute(ctx, u)
	if err != nil {
		_ = u.report(err) // its code could pass for the program's
	}
	return code
}

func (c *runCmd) execute(ctx context.Context, u *ui) (exitCode, error) {
	argv := c.Command
	if argv[0] == "--" {
		argv = argv[1:]
	}
	if len(argv) == 0 {
		return exitNotStarted, misuse("for example: "+commandLine("run", "--", "git", "push"), "give a program to run")
	}
	a, setup, err := c.reach(ctx, u)
	if err != nil {
		return exitNotStarted, err
	}
	defer a.Close()
	if filepath.Base(argv[0]) == "node" {
		if version, err := exec.CommandContext(ctx, argv[0], "--version").Output(); err == nil && nodeIgnoresProxy(string(version)) {
			u.note("warning: this Node ignores the proxy unless a library applies it; use Node 22.21, 24.5 or later, or a base URL")
		}
	}

	// From here on a signal must not end this process before it has cleaned up.
	signals, stop := catchSignals()
	defer stop()
	dir, err := os.MkdirTemp("", "countersign-run-")
	if err != nil {
		return exitNotStarted, err
	}
	defer os.RemoveAll(dir)
	relay, err := startRelay(a, u)
	if err != nil {
		return exitNotStarted, err
	}
	defer relay.close()

	s := surroundings{setup: setup, token: relay.renewal.first, kubeContext: c.KubeContext, user: wire.ProxyUser{Task: cmp.Or(c.Task, defaultTask), Self: relay.address()}}
	if c.Wait != nil {
		s.user.Wait = c.Wait.String()
	}
	settings, err := s.prepare(dir)
	if err != nil {
		return exitNotStarted, err
	}
	if err := ctx.Err(); err != nil {
		return exitInterrupted, err
	}
	return supervise(argv, append(inherited(os.Environ(), setup, c.path()), settings...), signals)
}

func nodeIgnoresProxy(version string) bool {
	var major, minor int
	if _, err := fmt.Sscanf(version, "v%d.%d", &major, &minor); err != nil {
		return false
	}
	return major < 22 || major == 22 && minor < 21 || major == 23 || major == 24 && minor < 5
}

// reach also shows that the token is an agent's, before any program is given it.
func (c *runCmd) reach(ctx context.Context, u *ui) (*agent, *wire.ProxySetup, error) {
	if c.Wait != nil && *c.Wait < 0 {
		return nil, nil, misuse("give 0 to return at once", "--wait cannot be negative")
	}
	if err := requireText(c.Task); err != nil {
		return nil, nil, err
	}
	a, err := c.connect()
	if err != nil {
		return nil, nil, err
	}
	if base, err := url.Parse(a.address); err == nil && base.Host != "" && len(base.Path) > 1 {
		return nil, nil, misuse("give the listener's own address", "a proxy cannot be reached below a path, as in %s", a.address)
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	setup, err := a.ProxySetup(ctx)
	if err != nil {
		return nil, nil, a.explain(err)
	}
	var names []string
	for _, target := range setup.Targets {
		names = append(names, target.Name)
	}
	if c.KubeContext != "" && !slices.Contains(names, c.KubeContext) {
		return nil, nil, misuse(suggest.Hint(c.KubeContext, names), "the sidecar has no HTTP target %q", c.KubeContext)
	}
	if c.Wait != nil && c.Wait.Seconds() > setup.MaxWaitSeconds {
		u.note("warning: the sidecar lets a request wait %gs at most; times.max_wait in its config gives longer", setup.MaxWaitSeconds)
	}
	return a, setup, nil
}
