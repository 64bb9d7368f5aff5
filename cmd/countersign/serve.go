package main

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"runtime/debug"

	"github.com/countersign-dev/countersign/sidecar"
	"github.com/countersign-dev/countersign/sidecar/config"
)

type serveCmd struct {
	configFlag
}

func (*serveCmd) Help() string {
	return "SIGTERM or Ctrl-C lets running actions finish. A second signal ends it at once."
}

func (c *serveCmd) Run(ctx context.Context, u *ui) error {
	conf, err := config.Load(c.path())
	if errors.Is(err, fs.ErrNotExist) {
		return misuse(noConfigHint(), "there is no config at %s", c.path())
	} else if err != nil {
		return err
	}
	tuneGC()
	conf.Log.JSON = conf.Log.JSON || u.json
	s, err := sidecar.New(conf, newLogger(conf.Log))
	if err != nil {
		return err
	}
	return s.Run(ctx)
}

func noConfigHint() string {
	return "name one with --config, or write one with: " + commandLine("init")
}

// tuneGC trades memory for fewer collections, unless the operator has chosen.
func tuneGC() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetGCPercent(200)
	}
}

func newLogger(c config.Log) *slog.Logger {
	options := &slog.HandlerOptions{Level: c.Level}
	if c.JSON {
		return slog.New(slog.NewJSONHandler(safeJSON{os.Stderr}, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}
