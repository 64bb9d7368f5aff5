package executors

import (
	"fmt"
	"log/slog"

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
func (t *target) bindVault(secrets *secret.Store) error {
	for _, use := range t.executor.Secrets() {
		if use.Ref.VaultPath() == "" {
			continue
		}
		if secrets.Vault() == "" {
			return &ConfigError{Field: use.Field, Problem: "no Vault is configured", Remedy: "add a vault section"}
		}
		t.identity.Credential += " at " + secrets.Vault()
		break
	}
	return nil
}
