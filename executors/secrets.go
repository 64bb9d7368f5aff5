package executors

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/countersign-dev/countersign/executors/internal/protocol"
	"github.com/countersign-dev/countersign/executors/internal/secret"
	"github.com/countersign-dev/countersign/executors/internal/vault"
)

type (
	// A VaultConfig is an Address, CA, Namespace, Cache time and Auth.
	VaultConfig = vault.Config
	// A VaultAuth sets exactly one of Token, AppRole and Kubernetes.
	VaultAuth = vault.Auth
	// A VaultAppRole is a RoleID, SecretID and Mount.
	VaultAppRole = vault.AppRole
	// A VaultKubernetes is a Role, Token and Mount.
	VaultKubernetes = vault.Kubernetes

	// A VaultReport has the Login, the References, the least Policy and whether that is Exact.
	VaultReport = vault.Report
	// A VaultCheck has a Subject, and what was Found or the Err.
	VaultCheck = vault.Check
)

var silent = slog.New(slog.DiscardHandler)

// CheckVault validates c without network. The error is a [*ConfigError].
func CheckVault(c VaultConfig) error {
	client, err := vault.New(c, silent)
	if err == nil {
		client.Close()
	}
	return err
}

// ExamineVault logs in and tries the targets' references. It mints nothing,
// leaves no token behind, and reports no value.
func ExamineVault(ctx context.Context, c VaultConfig, targets map[string]TargetConfig) (VaultReport, error) {
	var uses []protocol.SecretUse
	for _, name := range slices.Sorted(maps.Keys(targets)) {
		t, err := newTarget("", name, targets[name], Limits{}, new(secret.Store))
		if err != nil {
			return VaultReport{}, fmt.Errorf("target %q: %w", name, err)
		}
		for _, use := range t.executor.Secrets() {
			if use.Ref.VaultPath() != "" {
				use.Field = "targets." + name + "." + use.Field
				uses = append(uses, use)
			}
		}
		t.executor.Close()
	}
	client, err := vault.New(c, silent)
	if err != nil {
		return VaultReport{}, err
	}
	defer client.Close()
	return client.Examine(ctx, uses), nil
}

// checkReferences reports a Vault reference whose form does not fit its use.
func (t *target) checkReferences() error {
	for _, use := range t.executor.Secrets() {
		switch ref := use.Ref; {
		case ref.VaultPath() == "":
		case use.Signs && ref.Field() != "":
			return &ConfigError{Field: use.Field, Problem: "a role that signs has no field", Remedy: fmt.Sprintf("write %q", "vault:"+ref.VaultPath())}
		case !use.Signs && ref.Field() == "":
			return &ConfigError{Field: use.Field, Problem: "no field of the secret is named", Remedy: fmt.Sprintf("write %q", ref.String()+"#FIELD")}
		}
	}
	return nil
}

// bindVault puts into the target's identity which Vault its references mean.
func (t *target) bindVault(named string) error {
	for _, use := range t.executor.Secrets() {
		if use.Ref.VaultPath() == "" {
			continue
		}
		if named == "" {
			return &ConfigError{Field: use.Field, Problem: "no Vault is configured", Remedy: "add a vault section"}
		}
		t.identity.Credential += " at " + named
		break
	}
	return nil
}
