package main

import (
	"context"
	"errors"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/countersign-dev/countersign/internal/demo"
	"github.com/countersign-dev/countersign/internal/demo/payments"
	"github.com/countersign-dev/countersign/internal/scaffold"
)

type demoCmd struct {
	Tour demoTourCmd `cmd:"" default:"1" help:"Watch an agent be allowed, held and refused. This is the default."`
	API  demoAPICmd  `cmd:"" help:"Serve the sample payments API that init's config points at."`
}

type demoTourCmd struct{}

func (demoTourCmd) Run(ctx context.Context, u *ui) error {
	// A closed terminal or pipe must not end the process before it has cleaned up.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP)
	defer stop()

	var ask demo.Ask
	if isTerminal(os.Stdin) {
		ask = u.confirm
	}
	report, err := demo.Run(ctx, u.prose(), ask)
	switch {
	case errors.Is(err, demo.ErrBroken):
		return err
	case err != nil && ctx.Err() != nil, errors.Is(err, errNoInput):
		u.note("The demo was stopped, and left nothing behind.")
		return exitInterrupted
	case err != nil:
		return err
	}
	return u.print(report, "\nSet up your own with: "+commandLine("init", "my-sidecar")+"\n")
}

type demoAPICmd struct {
	configFlag
	Listen string `default:"${payments}" help:"Where to listen."`
	Key    string `placeholder:"FILE" help:"A file with the key that callers must bear; by default the one that init wrote beside the config."`
}

func (c *demoAPICmd) Run(ctx context.Context, u *ui) error {
	if c.Key == "" {
		c.Key = filepath.Join(filepath.Dir(c.path()), scaffold.PaymentsKeyFile)
	}
	key, err := readSecretFile(c.Key)
	if err != nil {
		return misuse("name the key's file with --key, or the config beside it with --config, or write both with: "+commandLine("init"), "%v", err)
	}
	l, err := net.Listen("tcp", c.Listen)
	if err != nil {
		return fail(exitError, codeError, "choose another address with --listen, and put it in the config under targets.payments.http.url", "%v", err)
	}
	u.note("The sample payments API listens on http://%s, and prints each request that it receives.", l.Addr())
	return payments.Serve(ctx, l, key, func(r payments.Request) {
		if err := u.print(r, r.String()+"\n"); err != nil {
			u.note("warning: %v", err)
		}
	})
}
