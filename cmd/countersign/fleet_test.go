package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/rego"
)

// sidecarWithoutRedis is a fleet's sidecar whose ledger's socket does not exist.
func sidecarWithoutRedis(t *testing.T) *site {
	s := &site{shell: newShell(t).with("AGENT_TOKEN=" + strings.Repeat("a1", 16))}
	key, err := envelope.GenerateKeyPEM()
	must(t, err)
	must(t, os.WriteFile(filepath.Join(s.dir, "key.pem"), key, 0o600))
	must(t, os.CopyFS(filepath.Join(s.dir, "policy"), rego.Starter))
	s.write("countersign.yaml", `name: support
ledger: unix:./redis.sock
signing_key: file:./key.pem
agents:
  bot: {token: "env:AGENT_TOKEN"}
targets:
  payments: {http: {url: "https://payments.invalid"}}
`)
	return s
}

func TestDoctorDoesNotBlameTheACLForARedisThatIsAway(t *testing.T) {
	find(t, `(?m)^failure +ledger: .*\n +hint: Check that Redis is running`, sidecarWithoutRedis(t).run(exitError, "doctor").stdout)
}

func TestAPersonAtAFleetsSidecarIsSentToADesk(t *testing.T) {
	contains(t, sidecarWithoutRedis(t).run(exitRefused, "list").stderr, "lists no people", "a desk's config")
}
