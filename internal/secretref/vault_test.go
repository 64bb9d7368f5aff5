package secretref_test

import (
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/internal/secretref"
)

func TestVaultReferences(t *testing.T) {
	for text, want := range map[string][3]string{
		"vault:secret/payments#key":    {"vault:secret/payments#key", "secret/payments", "key"},
		"vault: /team/my app/#api key": {"vault:team/my app#api key", "team/my app", "api key"},
		"vault:ssh/sign/agent":         {"vault:ssh/sign/agent", "ssh/sign/agent", ""},
		"env:KEY":                      {"env:KEY", "", ""},
	} {
		ref, err := secretref.ParseCredential(text, "")
		if got := [3]string{ref.String(), ref.VaultPath(), ref.Field()}; err != nil || got != want {
			t.Errorf("%s: got %q, %v", text, got, err)
		}
	}
}

func TestVaultReferencesThatAreRefused(t *testing.T) {
	for _, text := range []string{
		"hunter2", "vault:", "vault:#hunter2", "vault:hunter2#", "vault:hunter2/../sys/raw#a", "vault:hunter2//b#a", "vault:hunter2/*#a",
		"vault:hunter2/+/b#a", "vault:hunter2?version=1#a", "vault:hunter2/%2e%2e#a", "vault:hunter2\"#a", "vault:hunter2\n/b#a",
		"vault:auth/token/lookup-self#id", "vault:/sys/raw#hunter2",
	} {
		if _, err := secretref.ParseCredential(text, ""); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v", text, err)
		}
	}
	if _, err := secretref.Parse("vault:secret/bot#token", ""); err == nil {
		t.Error("a token may come from Vault")
	}
}
