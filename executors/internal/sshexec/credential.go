package sshexec

import (
	"context"
	"errors"
	"fmt"
	"path"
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
	case path.Base(path.Dir(auth.Sign.VaultPath())) != "sign":
		return nil, misconfigured("auth.sign", "not the path at which a role signs", `write "vault:MOUNT/sign/ROLE"; a stored key goes in auth.key`)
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
	return []protocol.SecretUse{{Field: "ssh." + keyField, Ref: k.ref, Check: func(file string) error {
		_, err := parseKey(file)
		return err
	}}}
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
	parsed, err := parseKey(file)
	if err != nil {
		// Whoever sees the error may mend the secret at once.
		k.source.Forget()
		return nil, fmt.Errorf("secret %s: %w", k.source, err)
	}
	k.last.Store(parsed)
	return &parsed.credential, nil
}

func parseKey(file string) (*parsedKey, error) {
	key, err := ssh.ParseRawPrivateKey([]byte(file))
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked {
		return nil, errors.New("it is a key with a passphrase")
	}
	signer, unusable := signerWithoutSHA1(key)
	// The parser's own errors can quote the text.
	if err != nil || unusable != nil || secretNumbers(key) == nil {
		return nil, errors.New("it is not an Ed25519, ECDSA or RSA private key")
	}
	return &parsedKey{credential{signer, newRedactor(file, key)}, file}, nil
}

// signerWithoutSHA1 leaves out what the library falls back to for RSA.
func signerWithoutSHA1(key any) (ssh.Signer, error) {
	signer, err := ssh.NewSignerFromKey(key)
	if rsa, ok := signer.(ssh.AlgorithmSigner); ok && signer.PublicKey().Type() == ssh.KeyAlgoRSA {
		return ssh.NewSignerWithAlgorithms(rsa, []string{ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256})
	}
	return signer, err
}

// refused forgets the key, which may have been rotated.
func (k *staticKey) refused(c *credential) string {
	k.source.Forget()
	return "add the key " + ssh.FingerprintSHA256(c.signer.PublicKey()) + " to that user's authorized_keys"
}
