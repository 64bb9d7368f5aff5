package sidecar

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/countersign-dev/countersign/approvers/slack"
	"github.com/countersign-dev/countersign/sidecar/config"
	"github.com/countersign-dev/countersign/sidecar/load"
)

// A Level says how much a finding matters.
type Level string

// The levels. A failure keeps some action from being decided or run.
const (
	OK      Level = "ok"
	Warning Level = "warning"
	Failure Level = "failure"
)

// A Finding is the result of one check.
type Finding struct {
	Subject string `json:"subject"`
	Level   Level  `json:"level"`
	Detail  string `json:"detail"`
	Remedy  string `json:"remedy,omitempty"`
}

// Doctor checks what a config depends on. It changes no action, so it can run beside a sidecar.
func Doctor(ctx context.Context, c *config.Config) []Finding {
	var findings []Finding
	if runsActions(c) {
		findings = append(checkPolicy(ctx, c), checkUpstreams(ctx, c)...)
	}
	if c.Listen.Secure() {
		findings = append(findings, checkCertificate("listen", c.Listen.TLS))
	}
	if c.Admin.Secure() {
		findings = append(findings, checkCertificate("admin", c.Admin.TLS))
	}
	if c.Redis != nil {
		findings = append(findings, checkRedis(ctx, c)...)
	} else {
		findings = append(findings, checkDisk(c)...)
	}
	findings = append(findings, checkKubernetes(ctx, c)...)
	if c.Vault != nil {
		findings = append(findings, checkVault(ctx, c)...)
	}
	if c.Slack != nil {
		for _, f := range slack.New(slackSettings(c), nil, time.Now, slog.New(slog.DiscardHandler)).Check(ctx) {
			findings = append(findings, Finding{f.Subject, Level(f.Level.String()), f.Detail, f.Remedy})
		}
	}
	return findings
}

func checkPolicy(ctx context.Context, c *config.Config) []Finding {
	l := &livePolicy{config: c, log: slog.New(slog.DiscardHandler)}
	if err := l.load(ctx, false); err != nil {
		return []Finding{{"policy", Failure, err.Error(), "Correct the policy; the sidecar does not start without one."}}
	}
	findings := []Finding{{Subject: "policy", Level: OK, Detail: "loads as " + l.inForce.ID()}}
	if err := l.broken(); err != nil {
		findings = append(findings, Finding{"policy", Warning, err.Error(), "Until this is mended, the last good bundle stays in force."})
	}
	for _, group := range unknownGroups(c, l.inForce) {
		findings = append(findings, Finding{"policy", Failure, group.Err.Error(), "Define the group or correct the rule; until then what it asks about is denied."})
	}
	return findings
}

func checkDisk(c *config.Config) []Finding {
	// The folder is made at the first start.
	folder := c.Data
	for _, err := os.Stat(folder); err != nil && folder != filepath.Dir(folder); _, err = os.Stat(folder) {
		folder = filepath.Dir(folder)
	}
	free, reserve := load.Space(folder, c.Limits.DiskReserve)
	detail := fmt.Sprintf("%d MiB are free for %s, and limits.disk_reserve keeps %d MiB", free>>20, c.Data, reserve>>20)
	switch {
	case reserve == 0:
		return nil
	case free < reserve:
		return []Finding{{"disk", Failure, detail, "Free space, or shorten times.keep; until then every proposal is refused."}}
	}
	return []Finding{{Subject: "disk", Level: OK, Detail: detail}}
}
