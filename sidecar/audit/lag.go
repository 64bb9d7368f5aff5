package audit

import (
	"context"
	"encoding/json/v2"
	"time"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/sidecar/ledger"
)

// Unsealed returns the age of the oldest claim that no checkpoint covers, or 0 if there is none.
// It takes the ledger's word for the checkpoint, so it serves monitoring and proves nothing.
func Unsealed(ctx context.Context, l ledger.Ledger, now time.Time) (time.Duration, error) {
	stored, err := l.Get(ctx, headKey)
	if err != nil {
		return 0, err
	}
	var sealed ledger.Position
	if head, err := parseCheckpoint(string(stored.Value)); err == nil {
		sealed = head.through
	}
	next, err := l.Log(ctx, sealed, 1)
	if err != nil || len(next) == 0 {
		return 0, err
	}
	var claim struct {
		At envelope.Timestamp `json:"at"`
	}
	if err := json.Unmarshal(next[0].Value, &claim); err != nil {
		return 0, err
	}
	return max(0, now.Sub(claim.At.Time())), nil
}
