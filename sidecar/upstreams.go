package sidecar

import (
	"context"
	"fmt"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors"
	"github.com/countersign-dev/countersign/sidecar/config"
)

// checkUpstreams starts or reaches each MCP target, and calls no tool.
func checkUpstreams(ctx context.Context, c *config.Config) []Finding {
	targets := map[string]executors.TargetConfig{}
	for name, target := range c.Targets {
		if target.MCP != nil {
			targets[name] = target
		}
	}
	if len(targets) == 0 {
		return nil
	}
	boundary, err := executors.New(executors.Options{Deployment: c.Name, Targets: targets, Vault: c.Vault, Keys: envelope.NewKeyring(nil)})
	if err != nil {
		return []Finding{{Subject: "MCP", Level: Failure, Detail: err.Error()}}
	}
	defer boundary.Close()
	var findings []Finding
	for _, report := range boundary.ExamineMCP(ctx) {
		f := Finding{Subject: "MCP target " + report.Target, Level: OK, Detail: fmt.Sprintf("speaks revision %s; tools: %d", report.Revision, report.Tools)}
		if report.Err != nil {
			f.Level, f.Detail, f.Remedy = Failure, report.Err.Error(), "Check targets."+report.Target+".mcp. The sidecar starts without this target's tools, and keeps trying."
		}
		findings = append(findings, f)
	}
	return findings
}
