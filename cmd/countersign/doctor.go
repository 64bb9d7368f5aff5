package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/sidecar"
	"github.com/countersign-dev/countersign/sidecar/config"
)

type doctorCmd struct {
	configFlag
}

func (*doctorCmd) Help() string {
	return "It posts nothing, and is safe beside a running sidecar. It exits with 1 if anything fails."
}

// A checkup is OK unless a finding is a failure.
type checkup struct {
	OK       bool              `json:"ok"`
	Findings []sidecar.Finding `json:"findings"`
}

func (c *doctorCmd) Run(ctx context.Context, u *ui) error {
	findings := c.examine(ctx)
	if err := ctx.Err(); err != nil {
		return err
	}
	result := checkup{!slices.ContainsFunc(findings, func(f sidecar.Finding) bool { return f.Level == sidecar.Failure }), findings}
	if err := u.print(result, result.text()); err != nil || result.OK {
		return err
	}
	return exitError
}

func (c *doctorCmd) examine(ctx context.Context) []sidecar.Finding {
	const subject = "config"
	conf, err := config.Load(c.path())
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return []sidecar.Finding{{Subject: subject, Level: sidecar.Failure, Detail: "there is none at " + c.path(), Remedy: noConfigHint()}}
	case err != nil:
		return []sidecar.Finding{{Subject: subject, Level: sidecar.Failure, Detail: err.Error(), Remedy: "mend it and run this again; nothing else was checked"}}
	}
	return append([]sidecar.Finding{{Subject: subject, Level: sidecar.OK, Detail: c.path() + " loads"}}, sidecar.Doctor(ctx, conf)...)
}

func (c checkup) text() string {
	const indent = "\n         "
	var out strings.Builder
	for _, f := range c.Findings {
		// Faults in a config or a policy come one to a line.
		fmt.Fprintf(&out, "%-8s %s: %s", f.Level, approvers.VisibleLine(f.Subject), strings.ReplaceAll(approvers.Visible(f.Detail), "\n", indent+"  "))
		if f.Remedy != "" {
			out.WriteString(indent + "hint: " + approvers.VisibleLine(f.Remedy))
		}
		out.WriteString("\n")
	}
	return out.String()
}
