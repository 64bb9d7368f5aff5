package main

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/countersign-dev/countersign/sidecar"
	"github.com/countersign-dev/countersign/sidecar/config"
)

type serveCmd struct {
	configFlag
}

func (*serveCmd) Help() string {
	return "The config is reloaded when it changes, and on SIGHUP. SIGTERM or Ctrl-C lets running actions finish. A second signal ends it at once."
}

func (c *serveCmd) Run(ctx context.Context, u *ui) error {
	// Before the config is read, so that no request to reload it is missed.
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	conf, err := config.Load(c.path())
	if errors.Is(err, fs.ErrNotExist) {
		return misuse(noConfigHint(), "there is no config at %s", c.path())
	} else if err != nil {
		return err
	}
	tuneGC()
	if conf.Redis == nil {
		addSyncThread()
	}
	level := new(slog.LevelVar)
	level.Set(conf.Log.Level)
	s, err := sidecar.New(conf, thisBuild().Version, newLogger(level, conf.Log.JSON || u.json))
	if err != nil {
		return err
	}
	s.Follow(hangUps, level)
	return s.Run(ctx)
}

func noConfigHint() string {
	return "name one with --config, or write one with: " + commandLine("init")
}

func newLogger(level slog.Leveler, asJSON bool) *slog.Logger {
	options := &slog.HandlerOptions{Level: level}
	if asJSON {
		return slog.New(slog.NewJSONHandler(safeJSON{os.Stderr}, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}
