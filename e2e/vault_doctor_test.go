package e2e

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/internal/testtools/sshtest"
	"github.com/countersign-dev/countersign/internal/testtools/vaulttest"
	"github.com/countersign-dev/countersign/sidecar"
	"github.com/countersign-dev/countersign/sidecar/record"
)

// withEveryKindOfSecret has a target for each, and a Vault role with no rights yet.
func withEveryKindOfSecret(t *testing.T) (*harness.Sidecar, *vaulttest.Server, *vaulttest.Engine) {
	s, v := withPaymentsInVault(t)
	v.Policy(harness.VaultPolicy, "# nothing")
	useAppRole(s, v, vaulttest.Data{"token_no_default_policy": true})
	v.Mount("team/kv", "kv")
	v.Put("team/kv/legacy", vaulttest.Data{"key": harness.Canary})
	engine := v.Dynamic("mq")

	clientSecret, accessToken := rand.Text(), rand.Text()
	s.Secrets = append(s.Secrets, clientSecret, accessToken)
	v.Put("secret/crm", vaulttest.Data{"client_secret": clientSecret})
	issuer := harness.NewTarget(t).Up()
	issuer.Handle(func(w http.ResponseWriter, r *http.Request) {
		if _, secret, _ := r.BasicAuth(); secret == clientSecret {
			fmt.Fprintf(w, `{"access_token":%q,"token_type":"bearer","expires_in":3600}`, accessToken)
		}
	})

	for name, auth := range map[string]rig.Auth{
		"legacy": {Bearer: "vault:team/kv/legacy#key"},
		"queue":  {Basic: map[string]string{"user": "vault:" + engine.Path + "#username", "password": "vault:" + engine.Path + "#password"}},
		"crm":    {OAuth2: &rig.OAuth2{TokenURL: issuer.URL(), ClientID: "sidecar", ClientSecret: "vault:secret/crm#client_secret", Scopes: []string{"read"}}},
	} {
		s.Config.Targets[name] = &rig.Target{HTTP: rig.HTTP{URL: s.Target.URL() + "/" + name, Auth: auth}}
	}
	s.Target.Handle(func(w http.ResponseWriter, r *http.Request) {
		want := "Bearer " + harness.Canary
		if strings.HasPrefix(r.URL.Path, "/crm/") {
			want = "Bearer " + accessToken
			defer fmt.Fprint(w, clientSecret)
		}
		if r.Header.Get("Authorization") != want && !engine.Admits(r) {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, password, _ := r.BasicAuth()
		fmt.Fprint(w, r.Header.Get("Authorization"), password)
	})
	s.Config.Targets["web-1"] = sshTarget(sshtest.StartWithVault(t, v, sshtest.Options{}), "sign", sshtest.Sign)
	s.SetRules(`allow contains "anything"`)
	return s, v, engine
}

const leastVaultPolicy = `# The least that this config needs. Apply it with "vault policy write NAME FILE".
path "auth/token/renew-self" { capabilities = ["update"] }
path "auth/token/revoke-self" { capabilities = ["update"] }
path "mq/creds/agent" { capabilities = ["read"] }
path "secret/data/crm" { capabilities = ["read"] }
path "secret/data/payments" { capabilities = ["read"] }
path "ssh/sign/agent" { capabilities = ["update"] }
path "sys/capabilities-self" { capabilities = ["update"] }
path "team/kv/legacy" { capabilities = ["read"] }
path "sys/leases/revoke" {
  capabilities = ["update"]
  allowed_parameters = { "lease_id" = ["mq/creds/agent/*"] }
}`

func TestDoctorsVaultPolicyIsEnoughAndNoMore(t *testing.T) {
	t.Parallel()
	s, v, engine := withEveryKindOfSecret(t)
	v.Seal()
	away, ok := s.Doctor()
	equal(t, "doctor's verdict on a sealed Vault", ok, false)
	harness.Contains(t, away["Vault login"].Detail, "sealed")
	v.Unseal()
	denied, ok := s.Doctor()
	equal(t, "doctor's verdict without rights", ok, false)
	harness.Contains(t, denied["Vault targets.payments.http.auth.bearer"].Detail, paymentsKey, "does not allow")
	equal(t, "the first policy", denied["Vault policy"], away["Vault policy"])
	equal(t, "its level", away["Vault policy"].Level, sidecar.Warning)

	v.RevokeLogins("machines")
	for _, policy := range []string{away["Vault policy"].Detail, leastVaultPolicy} {
		v.Policy(harness.VaultPolicy, policy)
		findings, ok := s.Doctor()
		if !ok {
			t.Errorf("doctor fails under %s: %v", policy, findings)
		}
		equal(t, "the next policy", findings["Vault policy"].Detail, leastVaultPolicy)
	}
	equal(t, "what doctor minted and left", engine.Minted()+v.Asked("ssh/")+v.Leases("auth/machines/login"), 0)

	bot := s.Start().Agent("bot")
	equal(t, "the output", bot.Propose(command("echo", "signed")).Is(record.Executed).Result.Stdout, "signed\n")
	for _, name := range []string{"payments", "legacy", "queue", "crm"} {
		p := get("/v1/items")
		p.Target = name
		result := bot.Propose(p).Is(record.Executed).Result
		equal(t, "the status from "+name, result.Status, http.StatusOK)
		harness.Contains(t, result.Body, "[redacted]")
	}
	harness.Eventually(t, "the revocation", func() bool { return engine.Live() == 0 })
	equal(t, "leases", engine.Minted(), 1)
	s.Stop()
	harness.Eventually(t, "the token's revocation", func() bool { return v.Leases("auth/machines/login") == 0 })

	allowsNothingMore(t, v)
}

func allowsNothingMore(t *testing.T, v *vaulttest.Server) {
	v.Write("mq/roles/admin", vaulttest.Data{"tags": "administrator"})
	theirs, err := v.Root.Logical().Read("mq/creds/admin")
	check(t, err)
	client, err := v.Root.Clone()
	check(t, err)
	client.SetToken(v.Token(harness.VaultPolicy, vaulttest.Data{"no_default_policy": true}))
	forbidden := func(what string, err error) {
		if err == nil || !strings.Contains(err.Error(), "permission denied") {
			t.Errorf("%s: got %v", what, err)
		}
	}
	for _, path := range []string{
		"secret/data/other", "secret/data/payments/more", "secret/metadata/payments", "secret/payments",
		"team/kv/other", "team/data/kv/legacy", "mq/creds/admin", "mq/roles/agent", "sys/mounts",
	} {
		_, err := client.Logical().Read(path)
		forbidden("reading "+path, err)
	}
	for _, path := range []string{"secret/data/payments", "team/kv/legacy", "ssh/sign/admin", "ssh/roles/agent", "auth/token/create", "sys/leases/revoke", "sys/leases/revoke/" + theirs.LeaseID} {
		_, err := client.Logical().Write(path, vaulttest.Data{"lease_id": theirs.LeaseID})
		forbidden("writing "+path, err)
	}
}

func TestDoctorNamesAMissingVaultField(t *testing.T) {
	t.Parallel()
	s, _ := withPaymentsInVault(t)
	s.Payments().HTTP.Auth.Bearer = "vault:secret/payments#token"
	findings, ok := s.Doctor()
	equal(t, "doctor's verdict", ok, false)
	equal(t, "the login", findings["Vault login"].Level, sidecar.OK)
	harness.Contains(t, findings["Vault targets.payments.http.auth.bearer"].Detail, "vault:secret/payments#token", `the fields are ["key"]`)
}
