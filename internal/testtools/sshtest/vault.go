package sshtest

import (
	"maps"
	"os/user"
	"testing"

	"github.com/countersign-dev/countersign/internal/testtools/vaulttest"
)

// Sign refers to the role of [StartWithVault], and Policy lets a token use it.
const (
	Sign   = "vault:" + SignPath
	Policy = `path "` + SignPath + `" { capabilities = ["update"] }`
	// SignPath is where Vault is asked to sign.
	SignPath = "ssh/sign/agent"
)

// StartWithVault gives Vault a CA and a role, and starts a server that trusts the CA.
func StartWithVault(t testing.TB, vault *vaulttest.Server, o Options) *Server {
	t.Helper()
	vault.Mount("ssh", "ssh")
	o.UserCA, _ = vault.Write("ssh/config/ca", vaulttest.Data{"generate_signing_key": true, "key_type": "ed25519"})["public_key"].(string)
	SetRole(t, vault, nil)
	return Start(t, o)
}

// SetRole writes the role that docs/ssh.md gives, with some settings changed.
func SetRole(t testing.TB, vault *vaulttest.Server, changes vaulttest.Data) {
	t.Helper()
	account, err := user.Current()
	check(t, err)
	role := vaulttest.Data{
		"key_type": "ca", "allow_user_certificates": true, "allowed_users": account.Username,
		"allow_user_key_ids": true, "allowed_critical_options": "force-command", "max_ttl": "2m",
	}
	maps.Copy(role, changes)
	vault.Write("ssh/roles/agent", role)
}
