package main

import (
	"context"
	"fmt"

	"github.com/countersign-dev/countersign/e2e/internal/rig"
)

// A side is one process between the load and the target.
type side struct {
	name    string
	process *rig.Process
	// ledger is the side's Redis, if it has one.
	ledger  *rig.Process
	address string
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
}

type starter func(settings, *target) (*side, error)

func (s *side) stop() {
	s.process.Kill()
	if s.ledger != nil {
		s.ledger.Kill()
	}
}

// reconcile checks that callers, target and record agree on what happened.
func (s *side) reconcile(ctx context.Context) error {
	if s.answered != s.delivered {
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
