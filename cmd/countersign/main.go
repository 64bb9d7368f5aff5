// Countersign runs beside an AI agent, and lets it act only as approved.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"
)

type commands struct {
	Serve serveCmd `cmd:"" help:"Run the sidecar."`
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks for an orderly end, and the second is not caught.
	context.AfterFunc(ctx, stop)
	if err := kong.Parse(new(commands), kong.BindTo(ctx, (*context.Context)(nil))).Run(); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}
