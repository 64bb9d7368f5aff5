// Package audit seals a ledger's claims into Merkle logs, and archives, exports and verifies them.
//   - A log is signed only by the process that began it, from a tree in its own
//     memory. So nothing that happens to the ledger yields two trees under one origin.
//   - A log's first record names the checkpoint before it, and says if claims may have been lost.
//   - No claim is trimmed before it is sealed and synced to a file.
//   - Verifying needs public keys only, and memory that does not grow with the log.
//
// docs/audit.md has the formats.
package audit

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/countersign-dev/countersign/sidecar/ledger"
)

const (
	headKey, sealLeaseKey      = "audit/head", "audit/lease"
	cursorKey, archiveLeaseKey = "archive/cursor", "archive/lease"
	sealsIndex                 = "seals"

	every     = 500 * time.Millisecond
	leaseLife = 5 * time.Second
	stateLife = 10 * 365 * 24 * time.Hour

	// MostInSeal bounds the claims that one checkpoint adds.
	MostInSeal = 2000
)

// repeat runs step until ctx ends, with a pause whenever it reports no more to do.
func repeat(ctx context.Context, log *slog.Logger, failure string, step func(context.Context) (more bool, err error)) {
	var lastErr string
	for ctx.Err() == nil {
		more, err := step(ctx)
		// The gate reports a ledger that is away.
		expected := errors.Is(err, ledger.ErrConflict) || errors.Is(err, ledger.ErrIncarnation) || errors.Is(err, ledger.ErrUnavailable)
		if err != nil && !expected && ctx.Err() == nil && err.Error() != lastErr {
			log.Error(failure, "error", err)
			lastErr = err.Error()
		}
		if !more || err != nil {
			sleep(ctx, every)
		}
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
