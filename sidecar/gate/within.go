package gate

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/countersign-dev/countersign/sidecar/wire"
)

// ProposeWithin is [Gate.Propose] for a caller that cannot sit out a slow target.
// An automatic action that still runs after patience is answered as it stands.
// Its caller then counts as gone, so a twin goes to a person until the result is read.
func (g *Gate) ProposeWithin(ctx context.Context, actor string, asked *wire.Proposal, wait, patience time.Duration) (*wire.Action, error) {
	var started atomic.Pointer[string]
	present, leave := context.WithCancel(ctx)
	defer leave()
	var action *wire.Action
	var err error
	done := make(chan struct{})
	g.background.finish(func(context.Context) {
		defer close(done)
		action, err = g.propose(present, actor, asked, "", wait, func(id string) { started.Store(&id) })
	})
	for overdue := time.NewTimer(patience); ; overdue.Reset(shortestRetry) {
		select {
		case <-done:
			return action, err
		case <-overdue.C:
		}
		// While it connects there is no record, and so no id to come back for.
		if id := started.Load(); id != nil {
			if h, err := g.load(context.WithoutCancel(ctx), *id); err == nil && !h.State.Over() {
				running := outline(h)
				g.Missed(&running)
				return &running, nil
			}
		}
	}
}
