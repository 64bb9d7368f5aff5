package sidecar

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/internal/durable"
	"github.com/countersign-dev/countersign/sidecar/config"
)

func signingKey(c *config.Config) (ed25519.PrivateKey, error) {
	if c.SigningKey != nil {
		return c.SigningKey, nil
	}
	path := filepath.Join(c.Data, "signing.pem")
	key, err := generatedKey(path)
	if err != nil {
		return nil, fmt.Errorf("signing key %s: %w; restore the file, or remove it to get a new key and give up the actions that are waiting", path, err)
	}
	return key, nil
}

func keyring(c *config.Config, key ed25519.PrivateKey) *envelope.Keyring {
	own := envelope.TrustedKey{Key: envelope.PublicKey(key), Trust: envelope.Propose | envelope.Approve}
	if leavesApprovingToOthers(c) {
		own.Trust = envelope.Propose
	}
	return envelope.NewKeyring(key, append([]envelope.TrustedKey{own}, c.TrustedKeys...)...)
}

// leavesApprovingToOthers holds for an instance that takes no votes and trusts
// another key to approve. Whoever steals its own key then cannot approve with it.
func leavesApprovingToOthers(c *config.Config) bool {
	for _, person := range c.People {
		if c.SignsIn(person) {
			return false
		}
	}
	return c.Slack == nil && slices.ContainsFunc(c.TrustedKeys, func(k envelope.TrustedKey) bool { return k.Trust&envelope.Approve != 0 })
}

// generatedKey reads the key at path, making it first if there is none. The
// ledger's lock keeps a second process from making another.
func generatedKey(path string) (ed25519.PrivateKey, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if text, err = envelope.GenerateKeyPEM(); err == nil {
			err = durable.WriteFile(path, text)
		}
	}
	if err != nil {
		return nil, err
	}
	return envelope.ParsePrivateKey(text)
}
