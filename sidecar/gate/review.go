package gate

import (
	"context"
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
	return g.review(ctx, person, h)
}

func (g *Gate) review(ctx context.Context, person string, h *held) (*wire.Review, error) {
	action, err := g.view(ctx, h)
	if err != nil {
		return nil, err
	}
	card, err := g.card(ctx, h)
	if err != nil {
		return nil, err
	}
	action.Next = nextForPerson(h)
	return &wire.Review{Action: *action, Card: card, Claims: h.Claims, Person: person}, nil
}

func nextForPerson(h *held) string {
	switch {
	case h.State == record.Pending:
		return "Read the card, then approve or deny this digest."
	case h.Unresolved():
		return "Check at the target whether it took effect, then resolve it."
	case h.Effect() == record.Contradicted:
		return "Check the target: the action ran, and its effect was not found."
	}
	return "There is nothing to decide."
}

// card draws the action from the digested bytes.
func (g *Gate) card(ctx context.Context, h *held) (*approvers.Card, error) {
	card := &approvers.Card{ID: h.id(), Digest: h.Proposal.Digest, State: string(h.State), Effect: string(h.Effect())}
	a := h.action
	if trusted := a != nil && (!h.Asked() && h.Vouched == "" || g.authenticate(h) == nil); !trusted {
		// Whoever altered the record must not get their words onto a card.
		card.Headline, card.Status = "This action cannot be shown", "Its record is damaged, or was signed by a key that is not trusted."
		card.Unreadable = true
		return card, nil
	}
	card.Open, card.Agent, card.Reason, card.Votes = h.State == record.Pending, a.Actor, h.Proposal.Reason, g.votesOn(h)
	card.Headline, card.Task, card.Surface, card.Target = headline(h), a.TaskID, a.ActingSurface, a.Target
	card.Home, card.Checking = h.Proposal.Terms.Home, h.Checking()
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
	if h.Effect() == record.Contradicted {
		card.Alert = "It ran, but a read-back did not find its effect: " + h.Observation.Detail + ". Check the target."
		for _, ask := range h.approval().Asks {
			card.Tell = append(card.Tell, ask.Group)
		}
	}
	var err error
	if card.Fields, err = pinnedFields(a); err != nil {
		card.Unreadable = true
	}

	payload, err := g.ledger.Get(ctx, payloadKey(h.id()))
	if err != nil {
		return nil, err
	}
	description, err := executors.Describe(a, payload.Value)
	if err != nil && payload.Version == ledger.Absent && h.State.Over() {
		card.Warnings, card.Unreadable = append(card.Warnings, "The payload was not kept."), true
	} else if err != nil {
		card.Warnings, card.Unreadable = append(card.Warnings, "The request cannot be shown, and cannot be sent: "+err.Error()), true
	}
	for _, field := range description.Fields {
		card.Fields = append(card.Fields, approvers.Field(field))
	}
	return card, nil
}

func (g *Gate) tally(h *held) approvers.Tally {
	if h.State != record.Pending || h.approval() == nil {
		return nil
	}
	return g.directory.Tally(h.approval(), g.votesOn(h))
}

func headline(h *held) string {
	if approval := h.approval(); approval != nil && approval.Summary != "" {
		return approval.Summary
	}
	return executors.Headline(h.action) + " on " + h.action.Target.Name
}
