package gate

import (
	"context"
	"errors"
	"slices"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/sidecar/ledger"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// A Query selects actions to list.
type Query struct {
	// States are the states wanted; none means all.
	States []record.State
	// Unresolved keeps only the actions that wait for a person's finding.
	Unresolved bool
	// Before is the previous page's [wire.Listing.Before], or "".
	Before string
	Limit  int
}

// List returns the newest actions that the person may see.
func (g *Gate) List(ctx context.Context, person string, q Query) (*wire.Listing, error) {
	// Bounds the work of one call for someone who may see few of many actions.
	const mostPages = 20
	if len(q.States) == 0 {
		q.States = record.States()
	}
	indexes := []string{unresolvedIndex}
	if !q.Unresolved {
		indexes = stateIndexes(q.States, g.directory.SeesAll(person))
	}
	listing := &wire.Listing{Before: q.Before}
	for range mostPages {
		ids, err := g.newest(ctx, indexes, listing.Before, q.Limit+1)
		if err != nil {
			return nil, err
		}
		for _, id := range ids {
			if len(listing.Actions) == q.Limit {
				return listing, nil
			}
			listing.Before = id
			h, err := g.current(ctx, id)
			if errors.Is(err, ledger.ErrUnavailable) {
				return nil, err
			}
			if err == nil && h.action != nil && slices.Contains(q.States, h.State) && g.directory.MaySee(approvers.Voter{Person: person}, h.approval()) {
				action := outline(h)
				action.Next = nextForPerson(h)
				listed := wire.Listed{Action: action, Agent: h.action.Actor, Target: h.action.Target.Name, Headline: headline(h)}
				listed.Needs = g.tally(h)
				listing.Actions = append(listing.Actions, listed)
			}
		}
		if len(ids) <= q.Limit {
			listing.Before = ""
			break
		}
	}
	return listing, nil
}

func stateIndexes(states []record.State, automaticToo bool) (indexes []string) {
	for _, state := range states {
		if indexes = append(indexes, stateIndex(true, state)); automaticToo {
			indexes = append(indexes, stateIndex(false, state))
		}
	}
	return indexes
}

func (g *Gate) newest(ctx context.Context, indexes []string, before string, limit int) ([]string, error) {
	var ids []string
	for _, index := range indexes {
		members, err := g.ledger.Range(ctx, index, ledger.Span{Before: before, Limit: limit, Descending: true})
		if err != nil {
			return nil, err
		}
		ids = append(ids, members...)
	}
	slices.Sort(ids)
	ids = slices.Compact(ids)
	slices.Reverse(ids)
	return ids[:min(len(ids), limit)], nil
}
