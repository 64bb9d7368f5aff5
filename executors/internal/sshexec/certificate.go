package sshexec

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/countersign-dev/countersign/executors/internal/protocol"
	"github.com/countersign-dev/countersign/executors/internal/secret"
	"github.com/countersign-dev/countersign/internal/secretref"
)

const (
	// certificateLife has to cover only the login, not the run.
	certificateLife = time.Minute
	// clockSkew is how far Vault's clock may be ahead of ours.
	clockSkew = 2 * time.Minute
)

// A certifier logs in with a new key for each action, which Vault binds to that action's command.
type certifier struct {
	role    secretref.Ref
	secrets *secret.Store
}

func (c *certifier) reference() string { return "sign " + c.role.String() }

func (c *certifier) Secrets() []protocol.SecretUse {
	return []protocol.SecretUse{{Field: "ssh.auth.sign", Ref: c.role, Signs: true}}
}

func (*certifier) AsksElsewhere() bool { return true }

// CheckCredential has nothing to read: all of it is in Vault.
func (*certifier) CheckCredential() error { return nil }

func (c *certifier) obtain(ctx context.Context, p purpose, _ *secret.Leases) (*credential, error) {
	_, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	signer, err := ssh.NewSignerFromKey(private)
	if err != nil {
		return nil, err
	}
	text, err := c.secrets.SignSSH(ctx, c.role, secret.SignRequest{
		PublicKey: string(ssh.MarshalAuthorizedKey(signer.PublicKey())),
		Principal: p.user, KeyID: string(p.digest), Command: p.command, TTL: certificateLife,
	})
	if err != nil {
		return nil, err
	}
	signed, _, _, _, _ := ssh.ParseAuthorizedKey([]byte(text)) // a failure leaves no certificate
	certificate, _ := signed.(*ssh.Certificate)
	if flaw := flawOf(certificate, signer.PublicKey(), p, time.Now()); flaw != "" {
		return nil, fmt.Errorf("the certificate from %s was not used: %s", c.role, flaw)
	}
	signer, err = ssh.NewCertSigner(certificate, signer)
	return &credential{signer: signer}, err
}

// flawOf says how a certificate differs from the one that was asked for, and
// what to do. Further critical options can only restrict it.
func flawOf(c *ssh.Certificate, key ssh.PublicKey, p purpose, now time.Time) string {
	switch {
	case c == nil || c.CertType != ssh.UserCert || !bytes.Equal(c.Key.Marshal(), key.Marshal()):
		return `it is not a user certificate for the key that was sent; name a role of Vault's SSH engine, as "vault:MOUNT/sign/ROLE"`
	case c.CriticalOptions["force-command"] != p.command:
		return `its force-command is not the approved command; set allowed_critical_options="force-command" on the role`
	case c.KeyId != string(p.digest):
		return "its key id is not the action's digest; set allow_user_key_ids=true on the role"
	case !slices.Equal(c.ValidPrincipals, []string{p.user}):
		return fmt.Sprintf("it is not for the user %s alone; check the role's allowed_users and default_user", p.user)
	case len(c.Extensions) > 0:
		return fmt.Sprintf("it also grants %.200s; remove default_extensions from the role", strings.Join(slices.Sorted(maps.Keys(c.Extensions)), ", "))
	case c.ValidBefore > uint64(now.Add(certificateLife+clockSkew).Unix()):
		return "it lasts longer than the minute that was asked for; check the role's ttl, and the clocks here and on Vault"
	}
	return ""
}

func (*certifier) refused(c *credential) string {
	ca := c.signer.PublicKey().(*ssh.Certificate).SignatureKey
	return "check that sshd's TrustedUserCAKeys has the CA " + ssh.FingerprintSHA256(ca) + ", and that its clock agrees with Vault's"
}
