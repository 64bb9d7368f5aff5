package audit

import (
	"context"
	"strings"
	"time"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/sidecar/ledger"
	"github.com/countersign-dev/countersign/sidecar/record"
)

const configErrorKind, reloadKind = "config_error", "reload"

// ConfigError records that the config on disk was not put in force.
func (j *Journal) ConfigError(ctx context.Context, why error) {
	j.add(ctx, fact{key: lastConfigKey, event: record.Event{Kind: configErrorKind, Detail: why.Error()}})
}

// Reload records which keys are about to change, since a summary does not show a
// new secret. Unless it fails, all that the journal was told before is recorded too.
func (j *Journal) Reload(ctx context.Context, keys []string) error {
	if _, err := j.step(ctx); err != nil {
		return err
	}
	batch := ledger.NewBatch()
	event := record.Event{Kind: reloadKind, At: envelope.At(time.Now()), By: j.By, Detail: strings.Join(keys, ", ")}
	if err := event.AppendTo(batch); err != nil {
		return err
	}
	return j.Ledger.Commit(ctx, batch)
}
