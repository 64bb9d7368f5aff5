// Package secret reads the credentials of targets.
//   - A read gives today's value, so a rotation needs no restart. A value from
//     Vault's KV is at most as old as the cache allows.
//   - A dynamic secret serves one action, and is revoked when that ends.
//   - No error holds a value.
package secret

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/countersign-dev/countersign/executors/internal/vault"
	"github.com/countersign-dev/countersign/internal/secretref"
)

const defaultCache = 30 * time.Second

var errNoVault = errors.New("the config has no vault section")

// A Store hands out the secrets of one config. It is safe for concurrent use.
// The zero Store has no Vault.
type Store struct {
	vault *vault.Client
	cache time.Duration

	mu      sync.Mutex
	entries map[string]*entry
}

// NewStore reads no secret, and waits for no network. c may be nil.
func NewStore(c *vault.Config, log *slog.Logger) (*Store, error) {
	if c == nil {
		return new(Store), nil
	}
	client, err := vault.New(*c, log)
	if err != nil {
		return nil, err
	}
	client.Start()
	return &Store{vault: client, cache: cmp.Or(c.Cache, defaultCache), entries: map[string]*entry{}}, nil
}

// Vault returns Vault's address and namespace, or "" if there is none.
func (s *Store) Vault() string {
	if s.vault == nil {
		return ""
	}
	return s.vault.String()
}

// Close waits briefly for leases that are being revoked. Actions in progress keep theirs.
func (s *Store) Close() {
	if s.vault != nil {
		s.vault.Close()
	}
}

// A SignRequest is a PublicKey, Principal, KeyID, Command and TTL.
type SignRequest = vault.SignRequest

// SignSSH returns a certificate, in the form of authorized_keys, whose
// force-command is the request's command.
func (s *Store) SignSSH(ctx context.Context, role secretref.Ref, r SignRequest) (certificate string, err error) {
	if err = errNoVault; s.vault != nil {
		certificate, err = s.vault.SignSSH(ctx, role.VaultPath(), r)
	}
	if err != nil {
		return "", fmt.Errorf("signing with %s: %w", role, err)
	}
	return certificate, nil
}

// A Source is one secret. It is safe for concurrent use.
type Source struct {
	local
	// entry is nil unless the secret is in a Vault that is configured.
	entry *entry
}

// Source reads nothing yet. Sources with one Vault path share their reads.
func (s *Store) Source(ref secretref.Ref) *Source {
	source := &Source{ref: ref}
	if path := ref.VaultPath(); path != "" && s.vault != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.entries[path] == nil {
			s.entries[path] = &entry{store: s, path: path}
		}
		source.entry = s.entries[path]
	}
	return source
}

// String returns the reference, never the value.
func (s *Source) String() string { return s.ref.String() }

// InVault reports whether reading needs Vault. Such a secret is not read to check a config.
func (s *Source) InVault() bool { return s.ref.VaultPath() != "" }

// AsksElsewhere reports whether a read that starts about now would call Vault.
func (s *Source) AsksElsewhere() bool { return s.entry != nil && s.entry.cached(Imminent) == nil }

// Read returns the value, which is UTF-8 and not empty. The caller releases
// leases when its action ends, even if Read fails.
func (s *Source) Read(ctx context.Context, leases *Leases) (string, error) {
	if !s.InVault() {
		return s.read()
	}
	value, err := s.readVault(ctx, leases)
	if err != nil {
		return "", fmt.Errorf("secret %s: %w", s, err)
	}
	return value, nil
}

func (s *Source) readVault(ctx context.Context, leases *Leases) (string, error) {
	if s.entry == nil {
		return "", errNoVault
	}
	secret, err := leases.read(ctx, s.entry)
	if err != nil {
		return "", err
	}
	value, err := secret.Field(s.ref.Field())
	if err != nil {
		// Whoever sees the error may mend the secret at once.
		s.Forget()
	}
	return value, err
}

// Forget drops the cached value, which a target has refused.
func (s *Source) Forget() {
	if s.entry != nil {
		s.entry.kept.Store(nil)
	}
}
