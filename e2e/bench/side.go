package main

import (
	"context"
	"fmt"
	"time"

	"github.com/countersign-dev/countersign/e2e/internal/rig"
)

// A side is one process between the load and the target.
type side struct {
	name    string
	process *rig.Process
	address string
	// release, if set, ends what was started for the side beside its process.
	release func()
	// decidesOnly is set for a side that sends nothing on.
	decidesOnly bool
	// request returns the bytes that make the side send body to the target.
	request func(body string) []byte
	// success is part of every good answer.
	success []byte
	// recorded counts the calls in the side's own record, if it keeps one.
	recorded func(context.Context) (int, error)
	// footnote, if set, gives a line for the report.
	footnote func(context.Context) (string, error)

	rounds              []round
	answered, delivered int
	peak                int
}

type starter func(context.Context, settings, *target) (*side, error)

func (s *side) stop() {
	s.process.Kill()
	if s.release != nil {
		s.release()
	}
}

// take puts a row's load on the side for a while, and counts what came of it.
func (s *side) take(ctx context.Context, t *target, r row, duration time.Duration) (round, error) {
	received, used := t.received.Load(), usageOf(s.process).cpu
	result, err := load(ctx, s, refund(r.bodySize), r, duration)
	if err != nil {
		return result, fmt.Errorf("%s: %w\n%s", s.name, err, s.process.Output())
	}
	result.cpu = usageOf(s.process).cpu - used
	s.answered += result.answered
	s.delivered += int(t.received.Load() - received)
	return result, nil
}

// reconcile checks that callers, target and record agree on what happened.
func (s *side) reconcile(ctx context.Context) error {
	if !s.decidesOnly && s.answered != s.delivered {
		return fmt.Errorf("%d calls were answered, and the target received %d", s.answered, s.delivered)
	}
	if s.recorded == nil {
		return nil
	}
	recorded, err := s.recorded(ctx)
	if err == nil && recorded != s.delivered {
		err = fmt.Errorf("the ledger has %d executed actions, and the target received %d", recorded, s.delivered)
	}
	return err
}
