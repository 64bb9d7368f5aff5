package gate

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/policy"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// Vote counts a person's vote on a pending action. The last approval that is
// needed issues the envelope; one deny ends the action.
func (g *Gate) Vote(ctx context.Context, voter approvers.Voter, id string, ballot *wire.Ballot) (*wire.Review, error) {
	if err := checkBallot(ballot); err != nil {
		return nil, err
	}
	h, err := g.update(ctx, id, func(c *change) error { return c.count(voter, ballot) })
	if err != nil {
		return nil, err
	}
	g.runSoon(h)
	return g.review(ctx, voter.Person, h)
}

func (c *change) count(voter approvers.Voter, ballot *wire.Ballot) error {
	g, id := c.gate, c.id()
	if !g.directory.MaySee(voter, c.approval()) {
		return notApprover(voter.Person, approvers.ErrNotApprover)
	}
	votes := g.votesOn(c.held)
	if c.State != record.Pending {
		return wire.Refuse(wire.NotPending, "There is nothing to decide.", "action %s takes no more votes: %s", id, c.Standing(nil)).About(c.Record)
	}
	if err := g.authenticate(c.before); err != nil {
		return wire.Refuse(wire.NotPending, "Tell the operator.", "this instance cannot trust action %s: %v", id, err).About(c.Record)
	}
	if c.Proposal.Incarnation != c.incarnation {
		return wire.Refuse(wire.DigestMismatch, "Review it again once its sidecar has reissued it.",
			"the ledger was restored, so action %s may have run and must be reissued", id).About(c.Record)
	}
	if ballot.Digest != c.Proposal.Digest {
		why := "that is not its digest"
		if c.Proposal.Reissued != "" {
			why = "it was reissued because " + c.Proposal.Reissued
		}
		return wire.Refuse(wire.DigestMismatch, "Review the action as it is now, then vote on its digest.",
			"your vote is for another version of action %s: %s", id, why).About(c.Record)
	}
	groups, err := g.directory.Admit(voter, ballot.Vote, c.action.Approval)
	if err != nil {
		return notApprover(voter.Person, err).About(c.Record)
	}
	if ballot.Vote == approvers.Approve && slices.ContainsFunc(votes, func(v approvers.Vote) bool { return v.Person == voter.Person }) {
		return wire.Refuse(wire.AlreadyVoted, "Someone else must approve it; you can still deny it.",
			"you, as %s, have already approved action %s, which still needs %s", voter.Person, id, g.directory.Tally(c.action.Approval, votes).Missing()).About(c.Record)
	}

	vote := approvers.Vote{
		ActionID: id, Digest: ballot.Digest, Person: voter.Person, Choice: ballot.Vote, Comment: ballot.Comment,
		Groups: groups, Vouched: voter.Vouched, At: c.now, Via: voter.Via,
	}
	signed, err := approvers.SignedVote.Sign(g.keys, &vote)
	if err != nil {
		return err
	}
	if err := c.Vote(&vote, signed, g.eligible(c.action, votes)); err != nil || c.State != record.Pending {
		return err
	}
	if tally := g.directory.Tally(c.action.Approval, append(votes, vote)); tally.Approved() {
		return c.approve(tally.Approvers())
	}
	return nil
}

func notApprover(person string, why error) *wire.Problem {
	next := "Ask a member of the groups that the action names."
	if errors.Is(why, approvers.ErrOwner) {
		next = "Ask someone else to approve it; you can still deny it."
	}
	return wire.Refuse(wire.Forbidden, next, "your vote, as %s, does not count: %v", person, why)
}

func (c *change) approve(people []string) error {
	g := c.gate
	by := make([]envelope.Approver, len(people))
	for i, person := range people {
		by[i].Person = person
	}
	claims := envelope.NewClaims(g.issuer, c.action, c.Proposal.Digest, by, c.now.Time(), c.times().Run)
	permit, err := g.keys.Issue(claims)
	if err != nil {
		return err
	}
	return c.Approve(c.now, people, permit, envelope.At(claims.ExpiresAt()))
}

// votesOn returns the stored votes that a trusted key signed for this action and digest.
func (g *Gate) votesOn(h *held) []approvers.Vote {
	var votes []approvers.Vote
	for _, signed := range h.Votes {
		if vote, err := approvers.SignedVote.Verify(g.keys, signed); err == nil && vote.ActionID == h.id() && vote.Digest == h.Proposal.Digest {
			votes = append(votes, *vote)
		}
	}
	return votes
}

// approval says who was asked, also after a reissue that ended in a denial.
func (h *held) approval() *envelope.Approval {
	if h.action != nil && h.action.Approval != nil {
		return h.action.Approval
	}
	// A contradiction is the default group's business, though nobody was asked.
	groups := h.Proposal.Terms.Groups
	if groups == "" && h.Effect() == record.Contradicted {
		groups = policy.DefaultGroup
	}
	if groups == "" {
		return nil
	}
	var asked envelope.Approval
	for group := range strings.SplitSeq(groups, ",") {
		asked.Asks = append(asked.Asks, envelope.Ask{Group: group})
	}
	return &asked
}
