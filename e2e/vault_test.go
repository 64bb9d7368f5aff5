package e2e

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/internal/testtools/vaulttest"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

const (
	paymentsKey = "vault:secret/payments#key"
	uncached    = "1ms"
)

// withPaymentsInVault returns a sidecar, yet to start, whose target echoes a credential from KV version 2.
func withPaymentsInVault(t *testing.T) (*harness.Sidecar, *vaulttest.Server) {
	t.Helper()
	v := vaulttest.Start(t)
	v.Put("secret/payments", vaulttest.Data{"key": harness.Canary})
	v.Policy(harness.VaultPolicy, `path "secret/data/payments" { capabilities = ["read"] }`)
	s := harness.New(t).UseVault(v)
	s.Payments().HTTP.Auth.Bearer = paymentsKey
	s.Target.Handle(echoAuthorization)
	return s, v
}

func echoAuthorization(w http.ResponseWriter, r *http.Request) {
	fmt.Fprint(w, r.Header.Get("Authorization"))
}

func useAppRole(s *harness.Sidecar, v *vaulttest.Server, settings vaulttest.Data) {
	roleID, secretID := v.AppRole("machines", harness.VaultPolicy, settings)
	s.Write("secret-id", secretID+"\n")
	s.Config.Vault.Auth = rig.VaultAuth{AppRole: map[string]string{"role_id": roleID, "secret_id": "file:./secret-id", "mount": "machines"}}
}

func rotatePaymentsKey(s *harness.Sidecar, v *vaulttest.Server) string {
	key := "sk_rotated_" + rand.Text()
	s.Secrets = append(s.Secrets, key)
	v.Put("secret/payments", vaulttest.Data{"key": key})
	return key
}

func bearerOf(call harness.Call) string {
	return strings.TrimPrefix(call.Header.Get("Authorization"), "Bearer ")
}

func TestEachVaultLoginSurvivesTheLossOfItsToken(t *testing.T) {
	t.Parallel()
	type login func(*harness.Sidecar, *vaulttest.Server) (lose func())
	each(t, map[string]login{
		"token file": func(s *harness.Sidecar, v *vaulttest.Server) func() {
			return func() {
				v.Write("auth/token/revoke", vaulttest.Data{"token": strings.TrimSpace(s.Read(harness.VaultTokenFile))})
				s.Write(harness.VaultTokenFile, v.Token(harness.VaultPolicy, nil))
			}
		},
		"approle": func(s *harness.Sidecar, v *vaulttest.Server) func() {
			useAppRole(s, v, nil)
			return func() { v.RevokeLogins("machines") }
		},
		"kubernetes": func(s *harness.Sidecar, v *vaulttest.Server) func() {
			cluster := v.Kubernetes("kubernetes", harness.VaultPolicy)
			project := func() {
				token := cluster.Rotate()
				s.Secrets = append(s.Secrets, token)
				s.Write("account.jwt", token)
			}
			project()
			s.Config.Vault.Auth = rig.VaultAuth{Kubernetes: map[string]string{"role": vaulttest.KubernetesRole, "token_file": "./account.jwt"}}
			return func() { project(); v.RevokeLogins("kubernetes") }
		},
	}, func(t *testing.T, setUp login) {
		s, v := withPaymentsInVault(t)
		s.Config.Vault.Cache = uncached
		lose := setUp(s, v)
		bot := s.Start().Agent("bot")
		equal(t, "the echo", bot.Propose(refund(small)).Is(record.Executed).Result.Body, "Bearer [redacted]")

		lose()
		key := rotatePaymentsKey(s, v)
		bot.Propose(refund(small)).Is(record.Executed)
		calls := s.Target.Received(2)
		equal(t, "the keys sent", []string{bearerOf(calls[0]), bearerOf(calls[1])}, []string{harness.Canary, key})
	})
}

func TestA401ClearsTheCacheAndIsNotResent(t *testing.T) {
	t.Parallel()
	s, v := withPaymentsInVault(t)
	s.Config.Vault.Cache = "1h"
	bot := s.Start().Agent("bot")
	bot.Propose(refund(small)).Is(record.Executed)

	key := rotatePaymentsKey(s, v)
	s.Target.Handle(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+key {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, "the old key was ", harness.Canary)
	})
	equal(t, "the status with the cached key", bot.Propose(refund(small)).Is(record.Executed).Result.Status, http.StatusUnauthorized)
	s.Target.Received(2)
	equal(t, "the status after it", bot.Propose(refund(small)).Is(record.Executed).Result.Status, http.StatusOK)
	s.Target.Received(3)
	equal(t, "reads", v.Asked("secret/"), 2)
}

func TestASealedVaultSpendsNoApproval(t *testing.T) {
	t.Parallel()
	s, v := withPaymentsInVault(t)
	v.Seal()
	bot := s.Start().Agent("bot")
	harness.Contains(t, string(bot.Read(bot.Propose(refund(small)).Is(record.Failed)).Body), paymentsKey, "sealed")

	action := approved(t, s, refund(large))
	harness.Eventually(t, "a try while Vault is sealed", func() bool { return strings.Contains(string(bot.Read(action).Body), "sealed") })
	bot.Read(action).Is(record.Approved)
	s.Target.Received(0)

	v.Unseal()
	bot.Await(action).Is(record.Executed)
	s.Target.ReceivedExactly(refund(large))
}

func TestAnApprovalThatOutlastsTheVaultTokenRuns(t *testing.T) {
	t.Parallel()
	s, v := withPaymentsInVault(t)
	useAppRole(s, v, vaulttest.Data{"token_ttl": "3s", "token_max_ttl": "5s"})
	s.Config.Vault.Cache = uncached
	s.Start().Agent("bot").Propose(refund(small)).Is(record.Executed)
	action := pending(t, s, refund(large))

	harness.Eventually(t, "the token's end", func() bool { return v.Leases("auth/machines/login") == 0 })
	logins := v.Asked("auth/machines/login")
	approveAndRun(t, s, action)
	equal(t, "new logins", v.Asked("auth/machines/login")-logins, 1)
	s.Target.ReceivedExactly(refund(small), refund(large))
}

func TestWhatDoesNotRunCausesNoVaultRead(t *testing.T) {
	t.Parallel()
	s, v := withPaymentsInVault(t)
	useAppRole(s, v, nil)
	s.Config.Vault.Cache = uncached
	s.SetRules(`
allow contains "small" if input.arguments.json.amount == 1200
deny contains "no deletes" if input.arguments.method == "DELETE"`)
	bot := s.Start().Agent("bot")

	bot.Propose(harness.Request(http.MethodDelete, "/v1/customers/1")).Is(record.Denied)
	s.Person("lee").Deny(pending(t, s, refund(large)), "no").Is(record.Denied)
	equal(t, "the repeat in the cool-down", bot.Propose(refund(large)).Is(record.Denied).Repeat, wire.SameDenial)
	waiting := approved(t, s, refund(large+1).OnRequest())
	bot.Present(waiting, refund(large+2)).Refused(wire.Drift)
	equal(t, "requests to Vault", v.Asked(""), 0)

	s.Target.Handle(hangUp)
	first := bot.WithKey("refund-1").Propose(refund(small)).Is(record.Unknown)
	equal(t, "reads for the action that ran", v.Asked("secret/"), 1)
	equal(t, "the repeat of its key", bot.WithKey("refund-1").Propose(refund(small)).Is(record.Unknown).ID, first.ID)
	twinGoesToAPerson(t, s, first, refund(small))
	equal(t, "reads after its repeat and its twin", v.Asked("secret/"), 1)

	s.Config.Vault.Address = strings.Replace(v.Address, "127.0.0.1", "localhost", 1)
	s.Restart()
	bot.Await(waiting).Is(record.Stale)
	equal(t, "reads after an approval for another Vault", v.Asked("secret/"), 1)
	s.Target.Received(1)
}
