package vault

import (
	"cmp"
	"crypto/tls"
	"net/url"
	"strings"
	"time"

	"github.com/countersign-dev/countersign/executors/internal/protocol"
	"github.com/countersign-dev/countersign/executors/internal/trust"
	"github.com/countersign-dev/countersign/internal/secretref"
)

// A Config says how to reach Vault.
type Config struct {
	Address string
	// CA is the absolute path of a PEM file that replaces the system's roots, or "".
	CA        string
	Namespace string
	// Cache is how long a KV value is kept. Zero means 30 seconds.
	Cache time.Duration
	Auth  Auth
}

// An Auth says how to log in. Exactly one field is set.
type Auth struct {
	Token      secretref.Ref
	AppRole    *AppRole
	Kubernetes *Kubernetes
}

// An AppRole is a login with a secret id. An empty Mount means "approle".
type AppRole struct {
	RoleID   string
	SecretID secretref.Ref
	Mount    string
}

// Kubernetes is a login with a service account's token. A zero Token means the
// pod's own, and an empty Mount "kubernetes".
type Kubernetes struct {
	Role  string
	Token secretref.Ref
	Mount string
}

const (
	podToken    = "file:/var/run/secrets/kubernetes.io/serviceaccount/token"
	secretIDKey = "secret_id"
)

func misconfigured(field, problem, remedy string) error {
	return &protocol.ConfigError{Field: field, Problem: problem, Remedy: remedy}
}

// endpoint never quotes the address, into which someone may have pasted a secret.
func (c Config) endpoint() (address string, secure *tls.Config, err error) {
	u, err := url.Parse(strings.TrimRight(c.Address, "/"))
	switch {
	case err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Hostname() == "":
		return "", nil, misconfigured("address", "not an http or https URL", `write one such as "https://vault.internal:8200"`)
	case u.User != nil || strings.ContainsAny(c.Address, "?#") || strings.HasSuffix(u.Path, "/v1") || strings.HasPrefix(u.Path+"/", "/ui/"):
		return "", nil, misconfigured("address", "the URL holds more than Vault's address", `write it as in VAULT_ADDR, such as "https://vault.internal:8200"`)
	case u.Scheme == "http" && !trust.IsLoopback(u.Hostname()):
		return "", nil, misconfigured("address", "http:// would send secrets unencrypted", "use https://; plain HTTP is only for loopback")
	case u.Scheme == "http" && c.CA != "":
		return "", nil, misconfigured("ca", "a CA has no effect on an http:// URL", "use https://, or remove ca")
	}
	secure = &tls.Config{MinVersion: tls.VersionTLS12, ClientSessionCache: tls.NewLRUClientSessionCache(1)}
	if c.CA != "" {
		if secure.RootCAs, _, err = trust.ReadCA(c.CA); err != nil {
			return "", nil, misconfigured("ca", err.Error(), trust.CARemedy)
		}
	}
	return u.String(), secure, nil
}

// A method is a checked [Auth].
type method struct {
	// proof is read anew for each login, since its file may have been rewritten.
	proof secretref.Ref
	// path is "" if the proof is itself the token.
	path string
	// The role and the proof are posted to path under these keys.
	role, roleKey, proofKey string
}

func (a Auth) method() (m method, err error) {
	var name, mount string
	ways := 0
	if !a.Token.IsZero() {
		m = method{proof: a.Token}
		ways++
	}
	if r := a.AppRole; r != nil {
		name, mount = "approle", r.Mount
		m = method{proof: r.SecretID, role: r.RoleID, roleKey: "role_id", proofKey: secretIDKey}
		ways++
	}
	if k := a.Kubernetes; k != nil {
		name, mount = "kubernetes", k.Mount
		m = method{proof: k.Token, role: k.Role, roleKey: "role", proofKey: "jwt"}
		if m.proof.IsZero() {
			m.proof, err = secretref.Parse(podToken, "")
		}
		ways++
	}
	if ways != 1 {
		return m, misconfigured("auth", "exactly one way to log in is needed", "set one of token, approle and kubernetes")
	}
	if name == "" {
		return m, nil
	}
	m.path = "auth/" + cmp.Or(strings.TrimPrefix(strings.Trim(mount, "/"), "auth/"), name) + "/login"
	if !secretref.IsVaultPath(m.path) {
		return m, misconfigured("auth."+name+".mount", "not a plain path", `write it as "vault auth list" shows it`)
	}
	return m, err
}
