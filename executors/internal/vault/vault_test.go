package vault

import (
	"crypto/ed25519"
	"errors"
	"log/slog"
	"maps"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/countersign-dev/countersign/executors/internal/protocol"
	"github.com/countersign-dev/countersign/internal/secretref"
	"github.com/countersign-dev/countersign/internal/testtools/vaulttest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newClient(t *testing.T, v *vaulttest.Server, settings vaulttest.Data) *Client {
	roleID, secretID := v.AppRole("approle", "sidecar", settings)
	t.Setenv("SECRET_ID", secretID)
	auth := Auth{AppRole: &AppRole{RoleID: roleID, SecretID: must(secretref.Parse("env:SECRET_ID", ""))}}
	c := must(New(Config{Address: v.Address, Auth: auth}, slog.New(slog.NewTextHandler(t.Output(), nil))))
	t.Cleanup(c.Close)
	return c
}

func TestSigningUnderTheLeastPolicyAndEachRemedy(t *testing.T) {
	v := vaulttest.Start(t)
	v.Mount("ssh", "ssh")
	v.Write("ssh/config/ca", vaulttest.Data{"generate_signing_key": true, "key_type": "ed25519"})
	setRole := func(changes vaulttest.Data) {
		role := vaulttest.Data{"key_type": "ca", "allow_user_certificates": true, "allow_user_key_ids": true, "allowed_users": "deploy"}
		maps.Copy(role, changes)
		v.Write("ssh/roles/agent", role)
	}
	c := newClient(t, v, vaulttest.Data{"token_no_default_policy": true})
	uses := []protocol.SecretUse{{Ref: must(secretref.ParseCredential("vault:ssh/sign/agent", "")), Signs: true}}
	v.Policy("sidecar", c.Examine(t.Context(), uses).Policy)
	if err := c.Examine(t.Context(), uses).References[0].Err; err != nil || v.Asked("ssh/") != 0 {
		t.Fatalf("the check got %v, and must not sign", err)
	}

	key := must(ssh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize)))
	request := SignRequest{PublicKey: string(ssh.MarshalAuthorizedKey(key)), Principal: "deploy", KeyID: "sha256:1", Command: "echo 'a, b'", TTL: time.Minute}
	refused := func(path, want string) {
		if _, err := c.SignSSH(t.Context(), path, request); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	refused("ssh/sign/agent", "create it")
	refused("ssh/sign/admin", `does not allow "update" on ssh/sign/admin`)
	for want, changes := range map[string]vaulttest.Data{
		"set allow_user_key_ids":          {"allow_user_key_ids": false},
		"role's allowed_users":            {"allowed_users": "root"},
		"role's allowed_critical_options": {"allowed_critical_options": "source-address"},
		"set allow_user_certificates":     {"allow_user_certificates": false, "allow_host_certificates": true},
		"role's max_ttl":                  {"max_ttl": "10s"},
		"role's allowed_user_key_lengths": {"allowed_user_key_lengths": vaulttest.Data{"rsa": 4096}},
	} {
		setRole(changes)
		refused("ssh/sign/agent", want)
	}

	setRole(nil)
	parsed, _, _, _, err := ssh.ParseAuthorizedKey([]byte(must(c.SignSSH(t.Context(), "ssh/sign/agent", request))))
	got := must(parsed, err).(*ssh.Certificate)
	if got.KeyId != request.KeyID || got.CriticalOptions["force-command"] != request.Command || len(got.Extensions) > 0 {
		t.Errorf("got %+v", got)
	}
}

func TestAForbiddenPathEarnsAnOldTokenOneLoginWhichMayFail(t *testing.T) {
	v := vaulttest.Start(t)
	v.Policy("sidecar", `path "secret/data/ours" { capabilities = ["read"] }`)
	v.Put("secret/ours", vaulttest.Data{"key": "value"})
	c := newClient(t, v, vaulttest.Data{"secret_id_num_uses": 1})
	must(c.Read(t.Context(), "secret/ours", 0))
	c.session.current.born = time.Now().Add(-2 * doubtAfter)

	for range 5 {
		if _, err := c.Read(t.Context(), "secret/theirs", 0); err == nil || !strings.Contains(err.Error(), "does not allow") {
			t.Errorf("got %v", err)
		}
	}
	must(c.Read(t.Context(), "secret/ours", 0))
	if logins := v.Asked("auth/approle/login"); logins != 2 {
		t.Errorf("%d logins, want 2", logins)
	}
}

func TestAWrongSecretIDDoesNotLockTheRole(t *testing.T) {
	v := vaulttest.Start(t)
	v.Policy("sidecar", `path "secret/data/ours" { capabilities = ["read"] }`)
	v.Put("secret/ours", vaulttest.Data{"key": "value"})
	c := newClient(t, v, nil)
	right := os.Getenv("SECRET_ID")
	t.Setenv("SECRET_ID", "expired")
	for range 10 {
		if _, err := c.Read(t.Context(), "secret/ours", 0); err == nil || !strings.Contains(err.Error(), "cannot log in") {
			t.Errorf("got %v", err)
		}
		c.session.refused.until = c.session.refused.until.Add(-time.Minute)
	}
	t.Setenv("SECRET_ID", right)
	if _, err := c.Read(t.Context(), "secret/ours", 0); err != nil {
		t.Errorf("the right secret id got %v", err)
	}
}

func TestATokenThatIsReplacedWhileIdleIsRenewed(t *testing.T) {
	v := vaulttest.Start(t)
	v.Policy("sidecar", `path "secret/data/ours" { capabilities = ["read"] }`)
	t.Setenv("TOKEN", v.Token("sidecar", vaulttest.Data{"renewable": false}))
	c := must(New(Config{Address: v.Address, Auth: Auth{Token: must(secretref.Parse("env:TOKEN", ""))}}, slog.New(slog.DiscardHandler)))
	t.Cleanup(c.Close)
	await := func(path string) {
		for deadline := time.Now().Add(time.Minute); v.Asked(path) == 0; time.Sleep(20 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("gave up waiting for %s", path)
			}
		}
	}
	c.Start()
	await(lookUpSelf)
	t.Setenv("TOKEN", v.Token("sidecar", vaulttest.Data{"period": "8s"}))
	await(renewSelf)
}

func TestATokenLastsForALeaseFromAnEngineThatReplacedKV(t *testing.T) {
	v := vaulttest.Start(t)
	e := v.Dynamic("mq")
	v.Policy("sidecar", `path "mq/*" { capabilities = ["read"] }`)
	c := newClient(t, v, vaulttest.Data{"token_ttl": "1m", "token_max_ttl": "24h"})
	before := mount{Path: "mq/", Type: "kv"}
	before.Options.Version = "2"
	c.mounts.Store(e.Path, before)
	if lease := must(c.Read(t.Context(), e.Path, time.Hour)).Lease; !lease.token.lasts(time.Hour) {
		t.Errorf("the token ends at %s", lease.token.expires)
	}
}

func TestNothingButAnSSHEngineIsAskedToSign(t *testing.T) {
	v := vaulttest.Start(t)
	v.Mount("kv", "kv")
	v.Put("kv/sign/web", vaulttest.Data{"key": "value"})
	v.Policy("sidecar", `path "kv/*" { capabilities = ["read", "update"] }`)
	c := newClient(t, v, nil)
	_, err := c.SignSSH(t.Context(), "kv/sign/web", SignRequest{})
	checks := c.Examine(t.Context(), []protocol.SecretUse{
		{Ref: must(secretref.ParseCredential("vault:kv/sign/web", "")), Signs: true},
		{Ref: must(secretref.ParseCredential("vault:kv/sign/web#key", "")), Check: func(string) error { return errors.New("is no key") }},
	}).References
	for err, want := range map[error]string{err: "in the kv engine", checks[0].Err: "in the kv engine", checks[1].Err: "is no key"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if got := v.Read("kv/sign/web"); got["key"] != "value" {
		t.Errorf("the secret became %v", got)
	}
}
