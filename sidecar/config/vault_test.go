package config_test

import (
	"testing"
	"time"

	"github.com/countersign-dev/countersign/executors"
)

const vaultSection = `vault: {address: "https://vault.internal:8200", auth: {token: "file:not-written-yet"}}` + "\n"

func TestVaultSettingsReachTheirFields(t *testing.T) {
	c := load(t, minimal+`
vault: {address: "http://127.0.0.1:8200", namespace: team, cache: 5s, auth: {approle: {role_id: r, secret_id: "env:SHORT", mount: ci}}}
targets: {mq: {http: {url: "https://mq.internal", auth: {basic: {user: "vault:mq/creds/a#username", password: "vault:mq/creds/a#password"}}}}}`)
	equal(t, "vault", *c.Vault, executors.VaultConfig{
		Address: "http://127.0.0.1:8200", Namespace: "team", Cache: 5 * time.Second,
		Auth: executors.VaultAuth{AppRole: &executors.VaultAppRole{RoleID: "r", SecretID: ref("env:SHORT"), Mount: "ci"}},
	})
	equal(t, "the user", c.Targets["mq"].HTTP.Auth.Basic.UserRef.Field(), "username")
}

func TestVaultFaults(t *testing.T) {
	target := func(auth string) string {
		return `targets: {api: {http: {url: "https://a.example", auth: ` + auth + `}}}`
	}
	vault := func(auth string) string { return `vault: {address: "https://v", auth: ` + auth + `}` }
	for text, want := range map[string]string{
		target(`{bearer: "vault:secret/api#key"}`):                   `4: targets.api.http.auth.bearer: vault:secret/api#key needs a vault section; …`,
		vaultSection + target(`{bearer: "vault:secret/api"}`):        `5: targets.api.http.auth.bearer: no field of the secret is named; write "vault:secret/api#FIELD"`,
		vaultSection + target(`{bearer: "vault:secret/../sys#a"}`):   `5: targets.api.http.auth.bearer: not a plain Vault path; …`,
		vaultSection + `agents: {bot: {token: "vault:secret/b#t"}}`:  `5: agents.bot.token: only a target's secret can come from Vault…`,
		vaultSection + target(`{bearer: "file:not-written-yet"}`):    `5: targets.api.http.auth.bearer: the same secret as vault.auth.token…`,
		`vault: {address: "http://v:8200", auth: {token: "file:t"}}`: `4: vault.address: http:// would send secrets unencrypted; …`,
		`vault: {address: "https://v/v1/", auth: {token: "file:t"}}`: `4: vault.address: the URL holds more than Vault's address; …`,
		`vault: {address: "https://v"}`:                              `4: vault.auth: missing; …`,
		vault(`{token: "file:t", kubernetes: {role: r}}`):            `4: vault.auth: exactly one way to log in is needed; …`,
		vault(`{token: hunter2}`):                                    `4: vault.auth.token: a secret is given by reference…`,
		vault(`{token: "env:UNSET"}`):                                `4: vault.auth.token: secret env:UNSET is not set…`,
		vault(`{token: "env:LIKE_DANA"}`):                            `4: vault.auth.token: the same secret as people.dana.token…`,
		vault(`{approle: {role_id: r}}`):                             `4: vault.auth.approle.secret_id: missing; …`,
		vault(`{approle: {role_id: "env:R", secret_id: "file:s"}}`):  `4: vault.auth.approle.role_id: the role id is written out…`,
		vault(`{kubernetes: {role: r, mount: ../sys}}`):              `4: vault.auth.kubernetes.mount: not a plain path; …`,

		target(`{oauth2: {token_url: "http://login.example", client_id: a, client_secret: "env:SHORT"}}`): `4: targets.api.http.auth.oauth2.token_url: http:// would send…`,
	} {
		refused(t, minimal+text, want)
	}
}
