package config

import (
	"strings"

	"github.com/countersign-dev/countersign/executors"
	"github.com/countersign-dev/countersign/internal/secretref"
)

func readVault(v value) *executors.VaultConfig {
	c := optional(v, func(s *section) executors.VaultConfig {
		return executors.VaultConfig{
			Address:   s.need("address", `give Vault's URL, such as "https://vault.internal:8200"`).text(),
			CA:        s.key("ca").ca(),
			Namespace: s.key("namespace").text(),
			Cache:     s.key("cache").duration(),
			Auth:      readVaultAuth(s.need("auth", "set one of token, approle and kubernetes")),
		}
	})
	v.p.hasVault = c != nil
	if c != nil && v.p.follow && !v.faulty() {
		v.check(executors.CheckVault(*c))
	}
	return c
}

func readVaultAuth(v value) executors.VaultAuth {
	s := v.section()
	defer s.close()
	return executors.VaultAuth{
		Token:      s.key("token").vaultProof(),
		AppRole:    optional(s.key("approle"), readAppRole),
		Kubernetes: optional(s.key("kubernetes"), readKubernetes),
	}
}

// vaultProof returns the reference of what Vault is shown at login. A file need
// not exist yet: Vault Agent writes it only once Vault is there.
func (v value) vaultProof() secretref.Ref {
	ref := v.ownReference()
	if ref.Path() != "" {
		return ref
	}
	if other, taken := v.p.tokens[v.read(ref)]; taken {
		v.shares(other)
	}
	return ref
}

func readAppRole(s *section) executors.VaultAppRole {
	const remedy = `copy it from "vault read auth/approle/role/NAME/role-id"`
	v := s.need("role_id", remedy)
	roleID := v.text()
	if _, err := secretref.Parse(roleID, ""); err == nil {
		v.fault("the role id is written out, not referred to; %s", remedy)
	}
	return executors.VaultAppRole{
		RoleID:   roleID,
		SecretID: s.need("secret_id", `refer to it, as in "file:./secret-id"`).vaultProof(),
		Mount:    s.key("mount").text(),
	}
}

func readKubernetes(s *section) executors.VaultKubernetes {
	return executors.VaultKubernetes{
		Role:  s.need("role", "name the role that this service account is bound to").text(),
		Token: s.key("token_file").parseReference(parseFile),
		Mount: s.key("mount").text(),
	}
}

// parseFile takes a path with or without "file:" in front.
func parseFile(text, dir string) (secretref.Ref, error) {
	return secretref.Parse("file:"+strings.TrimPrefix(text, "file:"), dir)
}
