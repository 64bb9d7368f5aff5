package sshexec

import (
	"crypto/rand"
	"errors"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/countersign-dev/countersign/executors/internal/protocol"
	"github.com/countersign-dev/countersign/executors/internal/secret"
	"github.com/countersign-dev/countersign/internal/testtools/sshtest"
)

var keyTypes = []string{ssh.KeyAlgoED25519, ssh.KeyAlgoECDSA256, ssh.KeyAlgoRSA}

func TestThePinChoosesAmongTheHostsKeys(t *testing.T) {
	t.Parallel()
	var keys []sshtest.Key
	for _, keyType := range keyTypes {
		keys = append(keys, sshtest.NewKey(t, keyType))
	}
	c, _ := withKey(t, keys[1], sshtest.Options{HostKeys: keys})
	for i, key := range keys {
		c.HostKeys = []string{sshtest.NewKey(t, keyTypes[i]).Public, key.Public}
		equal(t, keyTypes[i], c.stdout("echo", "in"), "in\n")
	}
}

func TestHostCA(t *testing.T) {
	t.Parallel()
	ca, other, key := sshtest.NewKey(t, ssh.KeyAlgoRSA), sshtest.NewKey(t, ssh.KeyAlgoED25519), sshtest.NewKey(t, ssh.KeyAlgoRSA)
	sha1 := must(ssh.NewSignerWithAlgorithms(ca.Signer.(ssh.AlgorithmSigner), []string{ssh.KeyAlgoRSA}))
	for want, change := range map[string]struct {
		signer        ssh.Signer
		principals    string
		after, before uint64
	}{
		"":                 {ca.Signer, "web 127.0.0.1", 0, ssh.CertTimeInfinity},
		"is not host_ca":   {other.Signer, "127.0.0.1", 0, ssh.CertTimeInfinity},
		"SHA-1":            {sha1, "127.0.0.1", 0, ssh.CertTimeInfinity},
		"valid principals": {ca.Signer, "web", 0, ssh.CertTimeInfinity},
		"has expired":      {ca.Signer, "127.0.0.1", 0, 1},
		"not yet valid":    {ca.Signer, "127.0.0.1", 1 << 40, ssh.CertTimeInfinity},
		"no certificate":   {},
	} {
		o := sshtest.Options{HostKeys: []sshtest.Key{other, key}}
		if change.signer != nil {
			o.HostCertificate = &ssh.Certificate{
				Key: key.PublicKey(), CertType: ssh.HostCert, ValidPrincipals: strings.Fields(change.principals), ValidAfter: change.after, ValidBefore: change.before,
			}
			equal(t, "signing", o.HostCertificate.SignCert(rand.Reader, change.signer), nil)
		}
		c, _ := withKey(t, other, o)
		c.HostKeys, c.HostCAs = nil, []string{"@cert-authority *.internal " + ca.Public}
		if want == "" {
			equal(t, "the output", c.stdout("echo", "in"), "in\n")
		} else {
			c.refuses("is not the pinned host", want)
		}
	}
}

func TestKeysAsPeoplePasteThem(t *testing.T) {
	key := sshtest.NewKey(t, ssh.KeyAlgoED25519)
	for _, entry := range []string{
		key.Public, key.Public + " root@web 1\r\n", "web-1,10.0.0.1 " + key.Public, "|1|c2FsdA==|aGFzaA== " + key.Public,
		"# web-1:2222 SSH-2.0-OpenSSH_9.2\n[web-1]:2222\t" + key.Public + "\n\n" + key.Public,
	} {
		target := must(New(Config{Address: "Web-1", User: "deploy", HostKeys: []string{entry}, Auth: Auth{Sign: ref(sshtest.Sign)}}, limits, 0, nil))
		identity := target.Identity()
		equal(t, entry, []string{identity.Address, identity.User, identity.Trust, identity.Credential},
			[]string{"web-1:22", "deploy", ssh.FingerprintSHA256(key.PublicKey()), "sign vault:ssh/sign/agent"})
		equal(t, "local", target.Local(), false)
	}
}

func TestFaultsInAConfig(t *testing.T) {
	key := sshtest.NewKey(t, ssh.KeyAlgoED25519)
	pinning := func(entry string) func(*Config) { return func(c *Config) { c.HostKeys = []string{entry} } }
	for want, edit := range map[string]func(*Config){
		`ssh.host_key: no key is pinned, and the host is always checked; paste what "ssh-keyscan -p 2222 ::1"`: pinning("# nothing"),

		"ssh.host_key: this is a fingerprint": pinning(ssh.FingerprintSHA256(key.PublicKey())),
		"ssh.host_key: this is a PEM block":   pinning(key.Private),
		"ssh.host_key: not a public key":      pinning(key.Public[:40]),
		"ssh.host_key: the key is marked":     pinning("@revoked * " + key.Public),
		"ssh.host_key: the key is a CA's":     pinning("@cert-authority * " + key.Public),
		"ssh.host_ca: host_key is set too":    func(c *Config) { c.HostCAs = c.HostKeys },
		"ssh.address: missing":                func(c *Config) { c.Address = "" },
		"ssh.address: the address holds":      func(c *Config) { c.Address = "deploy@web-1" },
		"ssh.address: not a plain name":       func(c *Config) { c.Address = "ssh://web-1" },
		"ssh.address: the port":               func(c *Config) { c.Address = "web-1:0" },
		"ssh.user: missing":                   func(c *Config) { c.User = "" },
		"ssh.user: the name holds a comma":    func(c *Config) { c.User = "deploy,root" },
		"ssh.auth: no way to log in":          func(c *Config) { c.Auth = Auth{} },
		"ssh.auth: both":                      func(c *Config) { c.Auth.Sign = ref(sshtest.Sign) },
		"ssh.auth.sign: only Vault signs":     func(c *Config) { c.Auth = Auth{Sign: c.Auth.Key} },
		"ssh.auth.sign: not the path":         func(c *Config) { c.Auth = Auth{Sign: ref("vault:ssh/roles/agent")} },
		"is not an Ed25519, ECDSA or RSA":     func(c *Config) { c.Auth.Key = inFile(t, key.Public) },
	} {
		c := Config{Address: "[::1]:2222", User: "deploy", HostKeys: []string{key.Public}, Auth: Auth{Key: inFile(t, key.Private)}}
		edit(&c)
		target, err := New(c, limits, 0, new(secret.Store))
		if err == nil {
			err = target.CheckCredential()
		}
		if _, ok := errors.AsType[*protocol.ConfigError](err); !ok || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
