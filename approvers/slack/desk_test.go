package slack

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/envelope"
)

// A desk is the lifecycle in memory.
type desk struct {
	mu        sync.Mutex
	directory approvers.Directory
	cards     map[string]approvers.Card
	seen      map[string]bool
	voters    []approvers.Voter
	// before runs first in each method, and can stall or fail it.
	before func(method string) error
}

func (d *desk) enter(method string) error {
	d.mu.Lock()
	before := d.before
	d.mu.Unlock()
	if before == nil {
		return nil
	}
	return before(method)
}

func (d *desk) intercept(before func(method string) error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.before = before
}

func (d *desk) Card(_ context.Context, id string) (*approvers.Card, error) {
	if err := d.enter("Card"); err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	card, ok := d.cards[id]
	if !ok {
		return nil, approvers.ErrNoRecord
	}
	return &card, nil
}

func (d *desk) Once(_ context.Context, key string, _ time.Duration) (bool, error) {
	if err := d.enter("Once"); err != nil {
		return false, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	first := !d.seen[key]
	d.seen[key] = true
	return first, nil
}

// Vote trusts its caller with the digest and the voter, so that tests see what the channel itself lets through.
func (d *desk) Vote(_ context.Context, voter approvers.Voter, id string, ballot approvers.Ballot) (*approvers.Card, error) {
	if err := d.enter("Vote"); err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	card := d.cards[id]
	if !card.Open {
		return nil, &approvers.Refusal{Why: "action " + id + " takes no more votes: " + card.Status, Next: "There is nothing to decide."}
	}
	if ballot.Vote == approvers.Approve && slices.Contains(card.Needs.Approvers(), voter.Person) {
		return nil, &approvers.Refusal{Why: voter.Person + " has already approved", Next: "Someone else must approve it."}
	}
	var approval envelope.Approval
	for _, need := range card.Needs {
		approval.Asks = append(approval.Asks, envelope.Ask{Group: need.Group, Quorum: need.Quorum, Reason: need.Reasons[0]})
	}
	groups, _ := d.directory.Admit(voter, ballot.Vote, &approval)
	d.voters = append(d.voters, voter)
	card.Votes = append(slices.Clip(card.Votes), approvers.Vote{
		Person: voter.Person, Choice: ballot.Vote, Comment: ballot.Comment, Groups: groups, Vouched: voter.Vouched, Via: voter.Via,
	})
	card.Needs = d.directory.Tally(&approval, card.Votes)
	switch {
	case ballot.Vote == approvers.Deny:
		end(&card, "denied", "Denied by "+voter.Person+". Not run.")
	case card.Needs.Approved():
		end(&card, "approved", "Approved, and about to run. Not run.")
	default:
		card.Status = "Waiting for " + card.Needs.Missing() + ". Not run."
	}
	d.cards[id] = card
	return &card, nil
}

func end(card *approvers.Card, state, status string) {
	card.Open, card.State, card.Status, card.Deadline = false, state, status, 0
}
