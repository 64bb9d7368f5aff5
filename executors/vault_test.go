package executors_test

import (
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/executors"
	"github.com/countersign-dev/countersign/internal/secretref"
	"github.com/countersign-dev/countersign/internal/testtools/vaulttest"
)

const readsSecrets = `
path "secret/data/*" { capabilities = ["read"] }
path "secret/data/theirs" { capabilities = ["deny"] }
path "team/kv/*" { capabilities = ["read"] }
path "mq/creds/*" { capabilities = ["read"] }
path "sys/leases/revoke" { capabilities = ["update"] }`

func credentialRef(text string) secretref.Ref { return must(secretref.ParseCredential(text, "")) }

func bearerFrom(reference string) executors.HTTPAuth {
	return executors.HTTPAuth{Bearer: credentialRef(reference)}
}

// stocked has the canary at secret/api#key, and the policy "reader".
func stocked(v *vaulttest.Server) *vaulttest.Server {
	v.Policy("reader", readsSecrets)
	v.Put("secret/api", vaulttest.Data{"key": canary})
	return v
}

func byToken(t testing.TB, v *vaulttest.Server) executors.VaultConfig {
	token := ref("file:" + writeFile(t, v.Token("reader", nil)))
	return executors.VaultConfig{Address: v.Address, CA: v.CA, Cache: time.Hour, Auth: executors.VaultAuth{Token: token}}
}

// byAppRole caches nothing, so that each action needs a token.
func byAppRole(t testing.TB, v *vaulttest.Server, settings vaulttest.Data) executors.VaultConfig {
	roleID, secretID := v.AppRole("approle", "reader", settings)
	role := &executors.VaultAppRole{RoleID: roleID, SecretID: ref("file:" + writeFile(t, secretID))}
	return executors.VaultConfig{Address: v.Address, Cache: time.Nanosecond, Auth: executors.VaultAuth{AppRole: role}}
}

func vaultGate(t testing.TB, c executors.VaultConfig, url string, auth executors.HTTPAuth) *gate {
	g := newGate(t, executors.TargetConfig{HTTP: &executors.HTTPConfig{URL: url}})
	g.options.Vault, g.options.Targets["api"].HTTP.Auth = &c, auth
	g.reload()
	return g
}

// notSent returns why an action failed, which it must have before consumption.
func (g *gate) notSent(parts ...string) string {
	g.t.Helper()
	before := g.consumed.Load()
	_, err := g.execute(g.allow(get))
	if !errors.Is(err, executors.ErrNotSent) || g.consumed.Load() != before {
		g.t.Fatalf("got %v, and want nothing sent or consumed", err)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			g.t.Errorf("%q is missing from: %v", part, err)
		}
	}
	if strings.Contains(err.Error(), canary) {
		g.t.Errorf("the secret is in: %v", err)
	}
	return err.Error()
}

func (g *gate) runTogether(n int) {
	var actions sync.WaitGroup
	for range n {
		actions.Go(func() { equal(g.t, "the status", g.run(get).Status, http.StatusOK) })
	}
	actions.Wait()
}

func (s *server) lastAuthorization() string {
	calls := s.received()
	return calls[len(calls)-1].header.Get("Authorization")
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func TestVaultFaultsNameThePathAndTheField(t *testing.T) {
	v, s := stocked(vaulttest.Start(t)), serve(t, ok)
	v.Mount("team/kv", "kv")
	v.Put("secret/odd", vaulttest.Data{"pin": 918273645, "nested": vaulttest.Data{"key": canary}, "blank": " ", "lines": canary + "\nmore"})
	for _, name := range []string{"deleted", "destroyed", "theirs"} {
		v.Put("secret/"+name, vaulttest.Data{"key": canary})
	}
	v.Write("secret/delete/deleted", vaulttest.Data{"versions": []int{1}})
	v.Write("secret/destroy/destroyed", vaulttest.Data{"versions": []int{1}})
	c := byToken(t, v)
	for reference, want := range map[string]string{
		"vault:secret/api#kee":       `no field "kee"; the fields are ["key"]`,
		"vault:secret/odd#pin":       "is a number",
		"vault:secret/odd#nested":    "is an object",
		"vault:secret/odd#blank":     "is empty",
		"vault:secret/odd#lines":     "holds a line break",
		"vault:secret/absent#key":    "no secret at secret/absent",
		"vault:team/kv/absent#key":   "no secret at team/kv/absent",
		"vault:secret/deleted#key":   "version, 1, is deleted",
		"vault:secret/destroyed#key": "version, 1, is destroyed",
		"vault:secret/theirs#key":    `does not allow "read" on secret/data/theirs`,
		"vault:unmounted/api#key":    "nothing is mounted there",
		"vault:secret/data/api#key":  `leave out "data/" and write secret/api`,
	} {
		if text := vaultGate(t, c, s.URL, bearerFrom(reference)).notSent(reference, want); strings.Contains(text, "918273645") {
			t.Errorf("a value is in: %s", text)
		}
	}
	s.want(t, 0, 0)
}

func TestTheVaultCache(t *testing.T) {
	v, s := stocked(vaulttest.Start(t)), serve(t, ok)
	c := byToken(t, v)
	g := vaultGate(t, c, s.URL, bearerFrom("vault:secret/api#key"))
	equal(t, "asks while cold", g.prepare(get).AsksElsewhere(), true)
	g.runTogether(20)
	equal(t, "asks while warm", g.prepare(get).AsksElsewhere(), false)
	equal(t, "reads", v.Asked("secret/"), 1)
	equal(t, "look-ups of the mount", v.Asked("sys/internal/ui/mounts/"), 1)

	c.Cache = time.Nanosecond
	expiring := vaultGate(t, c, s.URL, bearerFrom("vault:secret/api#key"))
	expiring.run(get)
	v.Seal()
	expiring.notSent("vault:secret/api#key", "sealed")
	equal(t, "the status from the cache", g.run(get).Status, http.StatusOK)
}

func TestAnEngineThatBecomesKV2IsFollowed(t *testing.T) {
	v, s := stocked(vaulttest.Start(t)), serve(t, ok)
	v.Mount("team/kv", "kv")
	v.Put("team/kv/api", vaulttest.Data{"key": "first"})
	g := vaultGate(t, byAppRole(t, v, nil), s.URL, bearerFrom("vault:team/kv/api#key"))
	g.run(get)
	equal(t, "from version 1", s.lastAuthorization(), "Bearer first")

	v.Write("sys/mounts/team/kv/tune", vaulttest.Data{"options": vaulttest.Data{"version": "2"}})
	v.Put("team/kv/api", vaulttest.Data{"key": "second"})
	g.run(get)
	equal(t, "from version 2", s.lastAuthorization(), "Bearer second")
}

func TestARevokedTokenIsReplacedAndAForbiddenPathIsNoReasonTo(t *testing.T) {
	v, s := stocked(vaulttest.Start(t)), serve(t, ok)
	g := vaultGate(t, byAppRole(t, v, nil), s.URL, bearerFrom("vault:secret/api#key"))
	g.runTogether(10)
	equal(t, "logins", v.Asked("auth/approle/login"), 1)

	v.RevokeLogins("approle")
	g.runTogether(10)
	equal(t, "logins after the revocation", v.Asked("auth/approle/login"), 2)

	v.Policy("reader", `path "secret/data/other" { capabilities = ["read"] }`)
	for range 10 {
		g.notSent("does not allow")
	}
	equal(t, "logins after the refusals", v.Asked("auth/approle/login"), 2)
	g.Close()
	equal(t, "tokens left behind", v.Leases("auth/approle/login"), 0)
}

func TestAWrongSecretIDIsNamedAndCanBeMended(t *testing.T) {
	v, s := stocked(vaulttest.Start(t)), serve(t, ok)
	c := byAppRole(t, v, nil)
	file := c.Auth.AppRole.SecretID
	right := must(file.Read())
	equal(t, "writing", os.WriteFile(file.Path(), []byte(canary), 0o600), nil)
	g := vaultGate(t, c, s.URL, bearerFrom("vault:secret/api#key"))
	g.notSent("cannot log in", file.String(), "auth/approle/login")

	equal(t, "writing", os.WriteFile(file.Path(), []byte(right), 0o600), nil)
	equal(t, "the status", g.run(get).Status, http.StatusOK)
}

func TestAGivenTokenIsRenewedWhileIdleAndNeverRevoked(t *testing.T) {
	v, s := stocked(vaulttest.Start(t)), serve(t, ok)
	token := v.Token("reader", vaulttest.Data{"period": "4s"})
	c := executors.VaultConfig{Address: v.Address, Auth: executors.VaultAuth{Token: ref("file:" + writeFile(t, token))}}
	g := vaultGate(t, c, s.URL, bearerFrom("vault:secret/api#key"))
	await(t, "renewals beyond the token's first life", func() bool { return v.Asked("auth/token/renew-self") >= 3 })
	equal(t, "the status", g.run(get).Status, http.StatusOK)
	g.Close()
	equal(t, "revocations", v.Asked("auth/token/revoke"), 0)
}

func TestVaultsOwnCA(t *testing.T) {
	v, s := stocked(vaulttest.StartTLS(t)), serve(t, ok)
	c := byToken(t, v)
	equal(t, "the status", vaultGate(t, c, s.URL, bearerFrom("vault:secret/api#key")).run(get).Status, http.StatusOK)

	t.Setenv("VAULT_SKIP_VERIFY", "true")
	t.Setenv("VAULT_CACERT", v.CA)
	c.CA = ""
	vaultGate(t, c, s.URL, bearerFrom("vault:secret/api#key")).notSent("certificate", "set ca")
}

// Only Vault Enterprise has namespaces, so a proxy takes the header off.
func TestTheNamespaceIsTheConfigsAndVariablesHaveNoSay(t *testing.T) {
	v, s, decoy := stocked(vaulttest.Start(t)), serve(t, ok), serve(t, ok)
	var seen sync.Map
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		h := r.Out.Header
		seen.Store(fmt.Sprint(h.Values("X-Vault-Namespace"), h.Values("X-Vault-Wrap-TTL"), h.Values("X-Extra"), h.Get("X-Vault-Token") == v.RootToken), true)
		h.Del("X-Vault-Namespace")
		r.SetURL(must(url.Parse(v.Address)))
	}})
	t.Cleanup(proxy.Close)
	c := byAppRole(t, v, nil)
	c.Address, c.Namespace = proxy.URL, "/admin/payments/"
	for name, value := range map[string]string{
		"VAULT_ADDR": decoy.URL, "VAULT_AGENT_ADDR": decoy.URL, "VAULT_PROXY_ADDR": decoy.URL, "HTTP_PROXY": decoy.URL,
		"VAULT_TOKEN": v.RootToken, "VAULT_NAMESPACE": "other", "VAULT_WRAP_TTL": "1m", "VAULT_HEADERS": `{"X-Extra":"1"}`,
		"VAULT_CACERT": "/no/such/file", "VAULT_MAX_RETRIES": "many",
	} {
		t.Setenv(name, value)
	}
	g := vaultGate(t, c, s.URL, bearerFrom("vault:secret/api#key"))
	g.run(get)
	equal(t, "the credential", s.lastAuthorization(), "Bearer "+canary)
	equal(t, "its identity", g.allow(get).Action.Target.Credential, "bearer vault:secret/api#key at "+proxy.URL+" namespace admin/payments")
	equal(t, "a variable afterwards", os.Getenv("VAULT_MAX_RETRIES"), "many")
	for headers := range seen.Range {
		equal(t, "the headers", headers.(string), "[admin/payments] [] [] false")
	}
	decoy.want(t, 0, 0)
}

func TestVaultsRedirectIsNotFollowed(t *testing.T) {
	s, other := serve(t, ok), serve(t, ok)
	standby := serve(t, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, other.URL, http.StatusTemporaryRedirect)
	})
	c := executors.VaultConfig{Address: standby.URL, Auth: executors.VaultAuth{Token: ref("file:" + writeFile(t, canary))}}
	vaultGate(t, c, s.URL, bearerFrom("vault:secret/api#key")).notSent("redirects")
	other.want(t, 0, 0)
}

func BenchmarkCredential(b *testing.B) {
	c, file := byToken(b, stocked(vaulttest.Start(b))), writeFile(b, canary)
	equal(b, "ageing the file", os.Chtimes(file, time.Time{}, time.Now().Add(-time.Hour)), nil)
	for _, source := range []struct{ name, reference string }{{"file", "file:" + file}, {"vault", "vault:secret/api#key"}} {
		b.Run(source.name, func(b *testing.B) {
			g := vaultGate(b, c, serveCheaply(b, smallBody), bearerFrom(source.reference))
			arguments := jsontext.Value(postOf(smallBody))
			g.run(string(arguments))
			p := g.allow(string(arguments))
			b.ReportAllocs()
			for b.Loop() {
				p.Request = must(g.Prepare("api", arguments))
				must(g.execute(p)).Capture(1 << 20)
			}
		})
	}
}
