package harness

import (
	"encoding/json/v2"
	"os/exec"

	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/internal/testtools/vaulttest"
	"github.com/countersign-dev/countersign/sidecar"
)

const (
	// VaultPolicy is the policy, for the test to write, that the sidecar's Vault token has.
	VaultPolicy = "sidecar"
	// VaultTokenFile holds that token.
	VaultTokenFile = "vault.token"
)

// UseVault configures a Vault that was started before the sidecar was made.
// Every token and password that it ever hands out counts as a secret.
func (s *Sidecar) UseVault(v *vaulttest.Server) *Sidecar {
	s.t.Helper()
	s.Write(VaultTokenFile, v.Token(VaultPolicy, nil)+"\n")
	s.Config.Vault = &rig.Vault{Address: v.Address, CA: v.CA, Auth: rig.VaultAuth{Token: "file:./" + VaultTokenFile}}
	s.lateSecrets = v.Secrets
	return s
}

// Doctor writes the config and runs "countersign doctor". It returns the findings by subject.
func (s *Sidecar) Doctor() (findings map[string]sidecar.Finding, ok bool) {
	s.t.Helper()
	s.WriteConfig()
	output, failure := exec.Command(binary, "doctor", "--json", "--config", s.Path(rig.ConfigFile)).CombinedOutput()
	s.remember(output)
	var checkup struct {
		Findings []sidecar.Finding `json:"findings"`
	}
	if err := json.Unmarshal(output, &checkup); err != nil {
		s.t.Fatalf("doctor: %v, %v:\n%s", failure, err, output)
	}
	findings = map[string]sidecar.Finding{}
	for _, finding := range checkup.Findings {
		findings[finding.Subject] = finding
	}
	return findings, failure == nil
}
