package e2e

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/countersign-dev/countersign/approvers/slack/slacktest"
	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/internal/testtools/redistest"
	"github.com/countersign-dev/countersign/internal/testtools/sshtest"
	"github.com/countersign-dev/countersign/internal/testtools/vaulttest"
	"github.com/countersign-dev/countersign/sidecar/record"
)

const missionRules = `
ask contains {"reason": "a command in production"} if input.target.labels.env == "prod"

allow contains "staging" if input.target.name == "staging"
`

// A mission is a sidecar with every outside service.
type mission struct {
	*harness.Slack
	redis *redistest.Server
	vault *vaulttest.Server
	host  *sshtest.Server
	// static is the key in Vault's KV with which "staging" logs in.
	static sshtest.Key
}

func startMission(t *testing.T) *mission {
	t.Parallel()
	// Servers that start before the sidecar end after it.
	m := &mission{redis: redistest.Start(t, redistest.Options{Program: redistest.Redis, AOF: "always"}), vault: vaulttest.Start(t)}
	m.Slack = harness.NewSlack(t, rig.SocketMode)
	m.static = canaryKey(t, m.Sidecar)
	m.host = sshtest.StartWithVault(t, m.vault, sshtest.Options{AuthorizedKey: m.static.Public})
	m.vault.Put("secret/staging", vaulttest.Data{"key": m.static.Private})
	m.vault.Policy(harness.VaultPolicy, sshtest.Policy+"\n"+`path "secret/data/staging" { capabilities = ["read"] }`)
	m.UseVault(m.vault)
	signing, err := x509.MarshalPKCS8PrivateKey(canaryKey(t, m.Sidecar).Raw)
	check(t, err)
	m.Write("signing.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: signing})))

	c := m.Config
	c.Ledger, c.SigningKey = &rig.Ledger{URL: "redis://" + m.redis.Address}, "file:./signing.pem"
	c.Targets["web-1"], c.Targets["staging"] = sshTarget(m.host, "sign", sshtest.Sign), sshTarget(m.host, "key", "vault:secret/staging#key")
	c.Targets["web-1"].Labels = map[string]string{"env": "prod"}
	m.SetRules(missionRules)
	m.Start()
	return m
}

func TestRegoAsksSlackApprovesRedisConsumesVaultSignsAndSSHDRunsOnce(t *testing.T) {
	m := startMission(t)
	bot := m.Agent("bot")
	script := `cat >> "$0"; cp "$SSH_USER_AUTH" "$0.login"; echo deployed`
	deploy := command("sh", "-c", script, m.host.Path("runs"))
	deploy.Arguments.Stdin = "release 7\n"

	action, card := posted(t, m.Slack, deploy)
	harness.Contains(t, card.Text, "a command in production", script, "release 7", m.host.User+"@"+m.host.Address)
	equal(t, "the requests to sign before approval", m.vault.Asked(sshtest.SignPath), 0)
	equal(t, "a connection before approval", strings.Contains(m.host.Log(), "Connection from"), false)

	second := m.NewClick("dana", card, approveButton)
	harness.Contains(t, m.Press("lee", card, approveButton), counted)
	equal(t, "the result", bot.Await(action).Is(record.Executed).Result, harness.Result{Stdout: "deployed\n"})
	m.Card(action, "Ran once", "exit 0")
	harness.Contains(t, m.Answer(second), notCounted)
	m.Restart()
	equal(t, "presenting it again starts nothing", bot.Present(action, deploy).Status, http.StatusConflict)

	login, _, _, _, err := ssh.ParseAuthorizedKey([]byte(strings.TrimPrefix(m.host.Read("runs.login"), "publickey ")))
	check(t, err)
	certificate := login.(*ssh.Certificate)
	equal(t, "the certificate's key id", certificate.KeyId, string(action.Digest))
	harness.Contains(t, certificate.CriticalOptions["force-command"], script)
	harness.Contains(t, m.host.Log(), "ID "+string(action.Digest))
	equal(t, "what the runs wrote", m.host.Read("runs"), "release 7\n")
	equal(t, "the commands started", m.host.Commands(), 1)
	equal(t, "the certificates signed", m.vault.Asked(sshtest.SignPath), 1)
	equal(t, "the nonces consumed", len(m.redis.Client().Keys(t.Context(), "*nonce/*").Val()), 1)

	// The host has a copy of the static key, and prints it.
	m.Write("copy.key", m.static.Private)
	leak := command("cat", m.Path("copy.key"))
	leak.Target = "staging"
	equal(t, "the printed key", bot.Propose(leak).Is(record.Executed).Result.Stdout, "[redacted]\n")

	var kinds []string
	for _, entry := range m.Person("audrey").Audit() {
		if entry.ID == action.ID {
			kinds = append(kinds, string(entry.Kind))
		}
	}
	equal(t, "the claims", slices.Compact(kinds), []string{"decision", "vote", "decision", "match", "attempt", "outcome"})
	m.Stop()
	m.searchOutside(t)
}

// searchOutside looks where the harness does not: in all that Redis holds, and that Slack was sent.
func (m *mission) searchOutside(t *testing.T) {
	var slack strings.Builder
	for _, call := range m.Workspace.Calls(slacktest.AnyMethod) {
		fmt.Fprintln(&slack, call.Args)
	}
	m.redis.Do("CONFIG", "SET", "rdbcompression", "no")
	for place, text := range map[string]string{"Slack": slack.String(), "Redis": string(m.redis.Snapshot())} {
		harness.Contains(t, text, "echo deployed")
		for i, secret := range slices.Concat(m.Secrets, m.vault.Secrets()) {
			if strings.Contains(text, secret) && (place != "Slack" || secret != slacktest.BotToken) {
				t.Errorf("secret %d is in %s", i, place)
			}
		}
	}
}
