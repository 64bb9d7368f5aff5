package gate

import (
	"cmp"
	"context"
	"errors"
	"log/slog"

	"github.com/countersign-dev/countersign/sidecar/ledger"
)

const pageSize = 256

// walk visits the members of an index that sort before a bound. A member that
// cannot be handled does not hold up the rest; an unavailable ledger does. The
// walk then fails as the first such member did, so that it is made again.
func walk(ctx context.Context, l ledger.Ledger, index, before string, log *slog.Logger, visit func(member string) error) error {
	span := ledger.Span{Before: before, Limit: pageSize}
	var unusable error
	for ctx.Err() == nil {
		members, err := l.Range(ctx, index, span)
		if err != nil {
			return blame(ctx, l, index, err)
		}
		for _, member := range members {
			if err := visit(member); errors.Is(err, ledger.ErrUnavailable) {
				if err = blame(ctx, l, member, err); !onlySkipped(err) {
					return err
				}
				unusable = cmp.Or(unusable, err)
			} else if err != nil && !errors.Is(err, errNoRecord) && ctx.Err() == nil {
				log.Error("a record cannot be brought up to date", "entry", member, "error", err)
			}
		}
		if len(members) < pageSize {
			break
		}
		span.After = members[len(members)-1]
	}
	return unusable
}

// skipped is the failure of one key, in a ledger that serves the others.
type skipped struct {
	key   string
	cause error
}

func (s *skipped) Error() string { return s.key + ": " + s.cause.Error() }
func (s *skipped) Unwrap() error { return s.cause }

// blame tells one key's failure from an outage: Redis reports a key of the wrong type as it does those.
func blame(ctx context.Context, l ledger.Ledger, key string, err error) error {
	if l.Commit(ctx, ledger.NewBatch()) != nil {
		return err
	}
	return &skipped{key, err}
}

func onlySkipped(err error) bool {
	_, partial := errors.AsType[*skipped](err)
	return partial
}

func (g *Gate) walk(ctx context.Context, index, before string, visit func(member string) error) error {
	return walk(ctx, g.ledger, index, before, g.log, visit)
}
