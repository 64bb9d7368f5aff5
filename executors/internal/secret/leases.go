package secret

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/countersign-dev/countersign/executors/internal/vault"
)

// beforeSending covers connecting and consuming, which come between a read and its use.
const beforeSending = 30 * time.Second

// Leases are what one action has read from Vault. It reads each path once, so
// a user and a password from one path belong together. The zero value is ready.
type Leases struct {
	// Timeout is how long the action may run. Its leases are made to last that long.
	Timeout time.Duration

	mu   sync.Mutex
	held []held
}

type held struct {
	entry  *entry
	secret *vault.Secret
}

func (l *Leases) read(ctx context.Context, e *entry) (*vault.Secret, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, h := range l.held {
		if h.entry == e {
			return h.secret, nil
		}
	}
	secret, err := e.read(ctx, beforeSending+l.Timeout)
	if err == nil {
		l.held = append(l.held, held{e, secret})
	}
	return secret, err
}

// Any reports whether the action has a secret that ends with it.
func (l *Leases) Any() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.ContainsFunc(l.held, func(h held) bool { return h.secret.Lease != nil })
}

// Release revokes what the action leased, in the background. Calling it again does nothing.
func (l *Leases) Release() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, h := range l.held {
		h.secret.Lease.Revoke()
	}
	l.held = nil
}
