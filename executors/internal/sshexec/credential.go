package sshexec

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"golang.org/x/crypto/ssh"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors/internal/protocol"
	"github.com/countersign-dev/countersign/executors/internal/secret"
	"github.com/countersign-dev/countersign/internal/secretref"
)

// An authenticator is one way to log in. Its exported methods are those of [protocol.Target].
type authenticator interface {
	Secrets() []protocol.SecretUse
	CheckCredential() error
	AsksElsewhere() bool
	// reference goes into the target's identity.
	reference() string
	obtain(context.Context, purpose, *secret.Leases) (*credential, error)
	// refused is told that the host turned the credential down, and says what to do.
	refused(*credential) string
}

// A purpose is what a credential is wanted for.
type purpose struct {
	user, command string
	digest        envelope.Digest
}

type credential struct {
	signer ssh.Signer
	// redactor is nil for a key that exists only in our memory.
	redactor *redactor
}

func newAuthenticator(auth Auth, secrets *secret.Store) (authenticator, error) {
	const remedy = `write auth: {sign: "vault:ssh/sign/ROLE"} for a certificate for each action, or auth: {key: "file:PATH"}`
	switch {
	case auth.Sign.IsZero() && auth.Key.IsZero():
		return nil, misconfigured("auth", "no way to log in is set", remedy)
	case auth.Sign.IsZero():
		return &staticKey{ref: auth.Key, source: secrets.Source(auth.Key)}, nil
	case !auth.Key.IsZero():
		return nil, misconfigured("auth", "both sign and key are set", "keep one of them")
	case auth.Sign.VaultPath() == "":
		return nil, misconfigured("auth.sign", "only Vault signs", remedy)
	}
	return &certifier{auth.Sign, secrets}, nil
}

// A staticKey logs in with the same key for every action.
type staticKey struct {
	ref    secretref.Ref
	source *secret.Source
	last   atomic.Pointer[parsedKey]
}

type parsedKey struct {
	credential
	file string
}

const keyField = "auth.key"

func (k *staticKey) reference() string { return "key " + k.ref.String() }

func (k *staticKey) Secrets() []protocol.SecretUse {
	return []protocol.SecretUse{{Field: "ssh." + keyField, Ref: k.ref}}
}

func (k *staticKey) AsksElsewhere() bool { return k.source.AsksElsewhere() }

func (k *staticKey) CheckCredential() error {
	if k.source.InVault() {
		return nil
	}
	if _, err := k.obtain(context.Background(), purpose{}, new(secret.Leases)); err != nil {
		return misconfigured(keyField, err.Error(), `put a private key there, as made by "ssh-keygen -t ed25519 -N '' -f FILE"`)
	}
	return nil
}

func (k *staticKey) obtain(ctx context.Context, _ purpose, leases *secret.Leases) (*credential, error) {
	file, err := k.source.Read(ctx, leases)
	if err != nil {
		return nil, err
	}
	if last := k.last.Load(); last != nil && last.file == file {
		return &last.credential, nil
	}
	key, err := ssh.ParseRawPrivateKey([]byte(file))
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked {
		return nil, fmt.Errorf("secret %s is a key with a passphrase", k.source)
	}
	signer, unusable := ssh.NewSignerFromKey(key)
	// The parser's own errors can quote the text.
	if err != nil || unusable != nil || secretNumbers(key) == nil {
		return nil, fmt.Errorf("secret %s is not an Ed25519, ECDSA or RSA private key", k.source)
	}
	parsed := &parsedKey{credential{signer, newRedactor(file, key)}, file}
	k.last.Store(parsed)
	return &parsed.credential, nil
}

// refused forgets the key, which may have been rotated.
func (k *staticKey) refused(c *credential) string {
	k.source.Forget()
	return "add the key " + ssh.FingerprintSHA256(c.signer.PublicKey()) + " to that user's authorized_keys"
}
