package gate

import (
	"context"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/countersign-dev/countersign/executors"
	"github.com/countersign-dev/countersign/sidecar/ledger"
	"github.com/countersign-dev/countersign/sidecar/record"
)

// An outcome writes what came of an attempt.
type outcome func(*change) error

func notSent(why string) outcome {
	return func(c *change) error { return c.End(c.now, record.Failed, sidecarCause("%s", why)) }
}

func (g *Gate) outcomeOf(result *executors.Result, err error, plans *planner) outcome {
	if errors.Is(err, executors.ErrNotSent) {
		return notSent(err.Error())
	}
	if err != nil {
		return func(c *change) error {
			if c.State == record.Unknown {
				return nil
			}
			return c.End(c.now, record.Unknown, sidecarCause("%v", err))
		}
	}
	captured := result.Capture(g.limits.Result)
	return outcome(func(c *change) error {
		err := c.Execute(c.now, captured.Summary, captured.Body)
		c.result = captured.JSON
		c.keepResult(captured.JSON)
		return err
	}).then(plans.after(func() jsontext.Value { return captured.JSON }))
}

var errNotOurs = errors.New("the record does not hold this attempt")

// conclude records an attempt's outcome, also if others have given up on it or
// the ledger has lost it. running is the record as the attempt stored it, or
// nil if the attempt does not know that it did.
func (g *Gate) conclude(ctx context.Context, id string, running *held, owner record.Owner, write outcome) (*held, error) {
	h := running
	return persist(ctx, func() (*held, error) {
		var err error
		if h == nil {
			if h, err = g.load(ctx, id); errors.Is(err, errNoRecord) && running != nil {
				h = &held{Record: record.New(running.Proposal, running.Action), action: running.action}
			} else if err != nil {
				return nil, err
			}
		}
		c := g.begin(h)
		h = nil
		switch lost := running != nil && c.Owner == (record.Owner{}) && c.Proposal.Digest == running.Proposal.Digest; {
		case lost:
			c.Record = running.Clone()
		case c.Owner != owner:
			return nil, errNotOurs
		case c.State != record.Running && c.State != record.Unknown:
			return c.before, nil
		}
		if err := write(c); err != nil {
			return nil, err
		}
		return c.commit(ctx)
	})
}

// concludeLater keeps trying to record an outcome while the ledger is away.
func (g *Gate) concludeLater(id string, running *held, owner record.Owner, write outcome) {
	g.background.finish(func(ctx context.Context) {
		for wait := shortestRetry; pause(ctx, wait); wait = min(2*wait, time.Second) {
			_, err := g.conclude(ctx, id, running, owner, write)
			// A claim that was never confirmed is hardly worth holding up a shutdown or memory for.
			if !errors.Is(err, ledger.ErrUnavailable) || running == nil && wait == time.Second {
				return
			}
		}
	})
}

func sidecarCause(format string, args ...any) record.Cause {
	return record.Cause{By: record.BySidecar, Reason: strings.ToValidUTF8(fmt.Sprintf(format, args...), "\uFFFD")}
}
