package sidecar

import (
	"context"

	"github.com/countersign-dev/countersign/executors"
	"github.com/countersign-dev/countersign/sidecar/config"
)

func checkVault(ctx context.Context, c *config.Config) []Finding {
	report, err := executors.ExamineVault(ctx, *c.Vault, c.Targets)
	if err != nil {
		return []Finding{{Subject: "Vault", Level: Failure, Detail: err.Error()}}
	}
	findings := []Finding{vaultFinding(report.Login)}
	if report.Login.Err != nil {
		findings[0].Remedy = "No reference was checked. The sidecar starts without Vault, and what needs Vault does not run."
	}
	for _, check := range report.References {
		findings = append(findings, vaultFinding(check))
	}
	policy := Finding{Subject: "Vault policy", Level: OK, Detail: report.Policy}
	if !report.Exact {
		policy.Level = Warning
	}
	return append(findings, policy)
}

func vaultFinding(check executors.VaultCheck) Finding {
	if check.Err != nil {
		return Finding{Subject: "Vault " + check.Subject, Level: Failure, Detail: check.Err.Error()}
	}
	return Finding{Subject: "Vault " + check.Subject, Level: OK, Detail: check.Found}
}
