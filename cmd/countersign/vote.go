package main

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

const digestPrefix = "sha256:"

var digestDigits = regexp.MustCompile(`^[0-9a-f]{12,64}$`)

// voteFlags bind a vote to what the person saw.
type voteFlags struct {
	idArg
	// Digest is a pointer so that an empty shell variable is refused, and not taken for no digest.
	Digest *string `placeholder:"DIGEST" help:"Vote only if this is still the action's digest: all of it, or 12 or more of its first digits."`
	personFlags
}

func (*voteFlags) Help() string {
	return "Without --digest it prints the whole card and votes on that card, at a terminal after asking."
}

func (f *voteFlags) vote(ctx context.Context, u *ui, p *person, choice approvers.Choice, comment string) (*wire.Review, error) {
	review, err := p.review(ctx, f.ID)
	if err != nil {
		return nil, err
	}
	if review.State != record.Pending {
		return nil, fail(exitRefused, wire.NotPending, "see its history with: "+p.command("show", review.ID),
			"action %s takes no more votes: %s", review.ID, review.Card.Status).about(&review.Action)
	}
	if choice == approvers.Approve {
		if err := p.checkApprovalCounts(review); err != nil {
			return nil, err
		}
	}
	if f.Digest != nil {
		err = p.matchDigest(*f.Digest, review)
	} else {
		err = p.showCard(ctx, u, choice, comment, review)
	}
	if err != nil {
		return nil, err
	}

	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	voted, err := p.Vote(ctx, review.ID, wire.Ballot{Digest: review.Digest, Vote: choice, Comment: comment})
	if err != nil && !turnedDown(err) {
		return nil, fail(exitError, codeNoAnswer, "find out with: "+p.command("show", review.ID), "your vote may have been counted: %v", cause(err))
	}
	return voted, p.explain(err)
}

// checkApprovalCounts spares a person reading a card in vain. The sidecar has the last word.
func (p *person) checkApprovalCounts(review *wire.Review) error {
	name, needs := review.Person, review.Card.Needs
	hint := "someone else must approve it; you can still deny it with: " + p.voteCommand(approvers.Deny, review)
	switch {
	case name == "":
	case slices.ContainsFunc(review.Card.Votes, func(v approvers.Vote) bool { return v.Person == name }):
		return fail(exitRefused, wire.AlreadyVoted, hint, "%s has already approved action %s, which still needs %s", name, review.ID, needs.Missing()).about(&review.Action)
	case slices.ContainsFunc(needs, func(n approvers.Need) bool { return n.Excluded == name }) &&
		!slices.ContainsFunc(needs, func(n approvers.Need) bool { return slices.Contains(n.Eligible, name) }):
		return fail(exitRefused, wire.Forbidden, hint, "the vote of %s would not count: %v", name, approvers.ErrOwner).about(&review.Action)
	}
	return nil
}

func (p *person) matchDigest(given string, review *wire.Review) error {
	digits := strings.TrimPrefix(strings.ToLower(given), digestPrefix)
	if !digestDigits.MatchString(digits) {
		return misuse(p.reviewAgain(review.ID), "--digest takes 12 to 64 hex digits, not %q", given)
	}
	if strings.HasPrefix(string(review.Digest), digestPrefix+digits) {
		return nil
	}
	f := fail(exitRefused, wire.DigestMismatch, p.reviewAgain(review.ID), "no vote was cast: %s is not the digest of action %s", given, review.ID)
	if review.Reissued != "" {
		f.Detail += ", which was reissued because " + review.Reissued
	}
	return f.about(&review.Action)
}

// showCard prints the card, and returns nil if the vote may be cast on it.
func (p *person) showCard(ctx context.Context, u *ui, choice approvers.Choice, comment string, review *wire.Review) error {
	if _, err := fmt.Fprintln(u.prose(), review.Card.Text(time.Local)); err != nil {
		return err
	}
	if !isTerminal(os.Stdin) {
		if review.Reissued == "" {
			return nil
		}
		// Whoever chose this id may have read the earlier card, and nobody is here to read this one.
		var reason []string
		if comment != "" {
			reason = []string{"--reason=" + comment}
		}
		return fail(exitRefused, wire.DigestMismatch, "read the card as it is now, then run: "+p.voteCommand(choice, review, reason...),
			"no vote was cast: action %s was reissued because %s", review.ID, review.Reissued).about(&review.Action)
	}
	yes, err := u.confirm(ctx, fmt.Sprintf("Do you %s this action (digest %s)?", choice, approvers.VisibleLine(review.Digest.Short())))
	if yes {
		return nil
	}
	f := fail(exitError, codeCancelled, "", "no vote was cast").about(&review.Action)
	if err != nil {
		f.exit = exitInterrupted
	} else if choice == approvers.Approve {
		f.Next = "it still waits for a decision; to deny it, run: " + p.voteCommand(approvers.Deny, review)
	}
	return f
}

func (p *person) voteCommand(choice approvers.Choice, review *wire.Review, more ...string) string {
	return p.command(append([]string{string(choice), review.ID, "--digest", review.Digest.Short()}, more...)...)
}

// voteText confirms a vote, and says where the action stands after it.
func voteText(verb string, review *wire.Review) string {
	cast := fmt.Sprintf("You %s action %s (digest %s).", verb, review.ID, review.Digest.Short())
	return approvers.VisibleLine(cast) + "\n" + approvers.VisibleLine(review.Card.Status) + "\n"
}
