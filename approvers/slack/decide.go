package slack

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/countersign-dev/countersign/approvers"
)

const (
	// clockSkew is how far the time of a request or click may be from ours.
	clockSkew = 5 * time.Minute
	// A click is remembered for longer than it could pass for fresh.
	clickMemory = 3 * clockSkew
)

func (a *App) fresh(t time.Time) bool { return a.now().Sub(t).Abs() <= clockSkew }

// An inquiry is everything that must be known before a click may do anything.
type inquiry struct {
	first     bool
	objection string
	card      *approvers.Card

	onceErr, vetErr, cardErr error
}

func (a *App) inquire(ctx context.Context, c *click) (q inquiry) {
	var wg sync.WaitGroup
	wg.Go(func() { q.first, q.onceErr = a.desk.Once(ctx, c.key, clickMemory) })
	wg.Go(func() { q.objection, q.vetErr = a.vet(ctx, c) })
	q.card, q.cardErr = a.desk.Card(ctx, c.id)
	wg.Wait()
	return q
}

// decide does what a click asks, if it may, and returns what to tell the person.
func (a *App) decide(ctx context.Context, c *click) answer {
	if !c.submitted && !a.fresh(c.at) {
		return tryAgain("It reached Countersign more than five minutes from when it was made.")
	}
	q := a.inquire(ctx, c)
	reply := a.act(ctx, c, q)
	reply.about = q.card
	if reply.title == notCountedTitle && (c.verb == review || c.turnsPage()) {
		reply.title = "Not shown"
	}
	return reply
}

func (a *App) act(ctx context.Context, c *click, q inquiry) answer {
	troubled := func(err error, reply answer) answer {
		a.log.Warn("a Slack click did not count", "action", c.id, "user", c.user, "error", err)
		return reply
	}
	switch {
	case q.onceErr != nil:
		return troubled(q.onceErr, tryAgain("Countersign could not reach its ledger."))
	case !q.first:
		return answer{title: "Already received", text: "This click had reached Countersign before. Look at the card to see what it did.", echo: true}
	case q.vetErr != nil:
		return troubled(q.vetErr, unconfirmed("who you are", failureOf(q.vetErr), a.now()))
	case q.objection != "":
		return notCounted("Only full members of this workspace can decide, and Slack says that your account is " + q.objection + ".")
	case errors.Is(q.cardErr, approvers.ErrNoRecord):
		return noRecord()
	case q.cardErr != nil:
		return troubled(q.cardErr, tryAgain("Countersign could not read the action."))
	case !q.card.Open:
		return tooLate(q.card)
	case q.card.Digest != c.digest:
		return notCounted("This click was for another version of the action, which has been reissued. Read the card again, then decide.")
	case c.turnsPage():
		// The pages were opened for an approver, and a look-up for each would use up Slack's allowance.
		return turnPage(c, q.card, layOut(q.card))
	}

	// Asked last, so that guests and repeated clicks cannot spend the few look-ups that Slack allows.
	vouched, err := a.vouch(ctx, c, q.card)
	if err != nil {
		return troubled(err, unconfirmed("which user groups you are in", failureOf(err), a.now()))
	}
	voter := approvers.Voter{Person: a.nameOf(c.user), Via: via, Vouched: vouched}
	mayVote := len(voter.Vouched) > 0 || a.listedFor(q.card, voter.Person)
	switch {
	case !mayVote:
		return a.notAllowed(q.card)
	case c.verb == deny:
		return a.vote(ctx, voter, c, approvers.Deny)
	case c.verb == askReason:
		view := drawReasonForm(c.subject, c.message, paragraph(identify(q.card)...), "")
		return answer{view: &view}
	case q.card.Unreadable:
		return notCounted("This action cannot be shown, so it cannot be approved. You can still deny it.")
	}
	l := layOut(q.card)
	switch {
	case c.verb != approve:
		return turnPage(c, q.card, l)
	case l.form == inMessage && c.view == "", l.form == inPages && c.page == len(l.pages):
		return a.vote(ctx, voter, c, approvers.Approve)
	}
	return notCounted("This action can be approved only where all of it has been shown. The card says where that is.")
}

func turnPage(c *click, card *approvers.Card, l layout) answer {
	if l.form != inPages {
		return notCounted("This action has no pages to review. The card says where to read it.")
	}
	number := 1
	switch c.verb {
	case nextPage:
		number = c.page + 1
	case previousPage:
		number = c.page - 1
	}
	view := drawPage(card, l.pages, min(max(number, 1), len(l.pages)), c.message)
	return answer{view: &view}
}

func (a *App) vote(ctx context.Context, voter approvers.Voter, c *click, choice approvers.Choice) answer {
	card, err := a.desk.Vote(ctx, voter, c.id, approvers.Ballot{Digest: c.digest, Vote: choice, Comment: c.reason})
	if refusal, ok := errors.AsType[*approvers.Refusal](err); ok {
		return notCounted(sentence(refusal.Why) + " " + refusal.Next)
	}
	switch {
	case errors.Is(err, approvers.ErrNoRecord):
		return noRecord()
	case err != nil:
		a.log.Error("a vote from Slack could not be confirmed", "action", c.id, "person", voter.Person, "error", err)
		return answer{title: "Not confirmed", text: "Your vote could not be confirmed, and may have counted. Look at the card; if your vote is not on it, click again."}
	}
	return counted(card, voter.Person, choice)
}
