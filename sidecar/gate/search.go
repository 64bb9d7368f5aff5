package gate

import (
	"context"
	"encoding/json/v2"
	"strings"

	"github.com/countersign-dev/countersign/sidecar/wire"
)

// A Filter narrows a [Query]. An empty field matches every action.
type Filter struct {
	Agent, Target, Task string
	// Text is the start of an id or digest, or part of a headline, in any case.
	Text string
}

func (f Filter) matches(a *wire.Listed) bool {
	if f.Agent != "" && f.Agent != a.Agent || f.Target != "" && f.Target != a.Target {
		return false
	}
	var action struct {
		Task string `json:"task_id"`
	}
	if f.Task != "" && (json.Unmarshal(a.Document, &action) != nil || action.Task != f.Task) {
		return false
	}
	const algorithm = "sha256:"
	text := strings.ToLower(f.Text)
	return strings.Contains(strings.ToLower(a.Headline), text) || strings.HasPrefix(strings.ToLower(a.ID), text) ||
		strings.HasPrefix(string(a.Digest), algorithm+strings.TrimPrefix(text, algorithm))
}

// Search is [Desk.List] with a filter. Its work is bounded, so a page may be
// short or empty and still have a Before.
func (d *Desk) Search(ctx context.Context, person string, q Query, f Filter) (*wire.Listing, error) {
	const batch, mostBatches = 250, 8
	if f == (Filter{}) {
		return d.List(ctx, person, q)
	}
	found, limit := &wire.Listing{Person: person}, q.Limit
	q.Limit = batch
	for range mostBatches {
		listing, err := d.List(ctx, person, q)
		if err != nil {
			return nil, err
		}
		for _, action := range listing.Actions {
			if !f.matches(&action) {
				continue
			}
			if len(found.Actions) == limit {
				found.Before = found.Actions[limit-1].ID
				return found, nil
			}
			found.Actions = append(found.Actions, action)
		}
		// A short batch with more behind it has used up the bound of List.
		if q.Before = listing.Before; q.Before == "" || len(listing.Actions) < batch {
			break
		}
	}
	found.Before = q.Before
	return found, nil
}
