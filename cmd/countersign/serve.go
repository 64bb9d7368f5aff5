package main

import (
	"context"
	"log/slog"
	"os"

	"github.com/countersign-dev/countersign/sidecar"
	"github.com/countersign-dev/countersign/sidecar/config"
)

type serveCmd struct {
	Config string `default:"countersign.yaml" env:"COUNTERSIGN_CONFIG" placeholder:"FILE" help:"The config file."`
}

func (c *serveCmd) Run(ctx context.Context) error {
	conf, err := config.Load(c.Config)
	if err != nil {
		return err
	}
	s, err := sidecar.New(conf, newLogger(conf.Log))
	if err != nil {
		return err
	}
	return s.Run(ctx)
}

func newLogger(c config.Log) *slog.Logger {
	options := &slog.HandlerOptions{Level: c.Level}
	if c.JSON {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}
