package gate

import (
	"context"
	"errors"
	"slices"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/executors"
	"github.com/countersign-dev/countersign/sidecar/ledger"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// Review returns an action with its card and claims, if the person may see it.
func (g *Gate) Review(ctx context.Context, person, id string) (*wire.Review, error) {
	h, err := g.current(ctx, id)
	if err != nil {
		return nil, err
	}
	if !g.directory.MaySee(approvers.Voter{Person: person}, h.approval()) {
		return nil, errNoRecord
	}
	return g.review(ctx, h)
}

func (g *Gate) review(ctx context.Context, h *held) (*wire.Review, error) {
	action, err := g.view(ctx, h)
	if err != nil {
		return nil, err
	}
	card, err := g.card(ctx, h)
	if err != nil {
		return nil, err
	}
	action.Next = nextForPerson(h)
	return &wire.Review{Action: *action, Card: card, Claims: h.Claims}, nil
}

func nextForPerson(h *held) string {
	switch {
	case h.State == record.Pending:
		return "Read the card, then approve or deny this digest."
	case h.State.Over() && h.State != record.Executed && !h.NotRun():
		return "Check at the target whether it ran."
	}
	return "There is nothing to decide."
}

// card draws the action from the digested bytes.
func (g *Gate) card(ctx context.Context, h *held) (*approvers.Card, error) {
	card := &approvers.Card{ID: h.id(), Digest: h.Proposal.Digest, State: string(h.State), Effect: string(record.Unobserved)}
	a := h.action
	if a == nil || h.Asked() && g.authenticate(h) != nil {
		// Whoever altered the record must not get their words onto a card.
		card.Headline, card.Status = "This action cannot be shown", "Its record is damaged, or was signed by a key that is not trusted."
		card.Unreadable = true
		return card, nil
	}
	card.Open, card.Agent, card.Reason, card.Votes = h.State == record.Pending, a.Actor, h.Proposal.Reason, g.votesOn(h)
	card.Headline, card.Task, card.Surface, card.Target = headline(h), a.TaskID, a.ActingSurface, a.Target
	if a.Approval != nil {
		card.Needs, card.Warnings = g.directory.Tally(a.Approval, card.Votes), slices.Clip(a.Approval.Warnings)
	}
	if h.Proposal.Reissued != "" {
		card.Warnings = append(card.Warnings, "Reissued because "+h.Proposal.Reissued+". Earlier votes no longer count.")
	}
	if h.State.Waiting() {
		card.Deadline = h.Deadline
	}
	card.Status = h.Standing(card.Needs)

	payload, err := g.ledger.Get(ctx, payloadKey(h.id()))
	if err != nil {
		return nil, err
	}
	description, err := executors.Describe(a, payload.Value)
	if err != nil {
		card.Warnings, card.Unreadable = append(card.Warnings, "The request cannot be shown, and cannot be sent: "+err.Error()), true
	}
	for _, field := range description.Fields {
		card.Fields = append(card.Fields, approvers.Field(field))
	}
	return card, nil
}

func headline(h *held) string {
	if approval := h.approval(); approval != nil && approval.Summary != "" {
		return approval.Summary
	}
	return executors.Headline(h.action) + " on " + h.action.Target.Name
}

// A Query selects actions to list.
type Query struct {
	// States are the states wanted; none means all.
	States []record.State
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
	listing := &wire.Listing{Before: q.Before}
	for range mostPages {
		ids, err := g.newest(ctx, q.States, g.directory.SeesAll(person), listing.Before, q.Limit+1)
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
				listing.Actions = append(listing.Actions, wire.Listed{Action: action, Agent: h.action.Actor, Target: h.action.Target.Name, Headline: headline(h)})
			}
		}
		if len(ids) <= q.Limit {
			listing.Before = ""
			break
		}
	}
	return listing, nil
}

func (g *Gate) newest(ctx context.Context, states []record.State, automaticToo bool, before string, limit int) ([]string, error) {
	var ids []string
	for _, state := range states {
		for _, asked := range []bool{true, false} {
			if !asked && !automaticToo {
				continue
			}
			members, err := g.ledger.Range(ctx, stateIndex(asked, state), ledger.Span{Before: before, Limit: limit, Descending: true})
			if err != nil {
				return nil, err
			}
			ids = append(ids, members...)
		}
	}
	slices.Sort(ids)
	ids = slices.Compact(ids)
	slices.Reverse(ids)
	return ids[:min(len(ids), limit)], nil
}

// Audit returns a stretch of the audit log to an auditor or operator.
func (g *Gate) Audit(ctx context.Context, person, after string, limit int) (*wire.AuditPage, error) {
	if !g.directory.SeesAll(person) {
		return nil, wire.Refuse(wire.Forbidden, "Ask the operator to add you to the group "+approvers.Auditors+".", "%s may not read the audit log", person)
	}
	entries, err := g.ledger.Log(ctx, ledger.Position(after), limit)
	if errors.Is(err, ledger.ErrPosition) {
		return nil, wire.Invalid("after must be the value that an earlier page gave")
	}
	page := &wire.AuditPage{After: after}
	for _, entry := range entries {
		page.Claims, page.After = append(page.Claims, entry.Value), string(entry.Position)
	}
	return page, err
}
