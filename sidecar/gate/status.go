package gate

import (
	"context"
	"strconv"
	"time"

	"github.com/countersign-dev/countersign/sidecar/audit"
	"github.com/countersign-dev/countersign/sidecar/ledger"
)

// mostCounted bounds the work of one [Gate.Status].
const mostCounted = 1000

// A Status is how a deployment stands in the ledger, whichever replica is asked.
type Status struct {
	// Pending has the number of each agent's actions that wait for people.
	Pending map[string]int
	// Unresolved stops at 1,000.
	Unresolved, Pauses int
	// Unsealed is the age of the oldest claim that no checkpoint covers.
	Unsealed time.Duration
}

// Status reads the ledger.
func (g *Gate) Status(ctx context.Context) (*Status, error) {
	s := &Status{Pending: map[string]int{}}
	for agent := range g.owners {
		open, err := g.ledger.Get(ctx, openCardsKey(agent))
		if err != nil {
			return nil, err
		}
		s.Pending[agent], _ = strconv.Atoi(string(open.Value)) // an absent counter is zero
	}
	unresolved, err := g.ledger.Range(ctx, unresolvedIndex, ledger.Span{Limit: mostCounted})
	if err != nil {
		return nil, err
	}
	s.Unresolved, s.Pauses = len(unresolved), len(g.pauses.Load().List)
	s.Unsealed, err = audit.Unsealed(ctx, g.ledger, g.clock())
	return s, err
}
