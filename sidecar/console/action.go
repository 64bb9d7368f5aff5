package console

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

func actionPath(id string) string { return root + "actions/" + url.PathEscape(id) }

type actionView struct {
	*wire.Review
	// Request is sheet number Sheet of Sheets, counted from one.
	Request       []block
	Sheet, Sheets int
	PayloadSize   int
	// Answer is the first sheet of the result.
	Answer    []block
	AnswerCut bool

	// Live is set if the page refreshes itself.
	Live bool

	MayApprove, MayDeny bool
	// Barred says why the person may not approve an open card.
	Barred string
	// Comment is what they typed for a vote that was refused.
	Comment string
}

func (a *actionView) Previous() int  { return a.Sheet - 1 }
func (a *actionView) Following() int { return a.Sheet + 1 }

// Meaning says how much a kind of claim claims, or is "".
func (*actionView) Meaning(kind record.ClaimKind) string { return meanings[kind] }

var meanings = map[record.ClaimKind]string{
	record.DecisionClaim:    "by policy or by people",
	record.VoteClaim:        "one person's answer",
	record.MatchClaim:       "the action against its approval",
	record.AttemptClaim:     "recorded before sending",
	record.OutcomeClaim:     "how it ended",
	record.ObservationClaim: "what a read-back found",
	record.ResolutionClaim:  "one person's finding",
	record.BodyClaim:        "the answer as relayed",
}

func (c *Console) action(v *visit) error { return c.showAction(v, nil) }

func (c *Console) showAction(v *visit, problem *wire.Problem) error {
	review, err := c.Desk.Review(v.r.Context(), v.Person, v.r.PathValue("id"))
	if err != nil {
		return err
	}
	request, answer := sheets(review.Card.Fields), sheets(resultFields(review.Result))
	asked, _ := strconv.Atoi(v.query("page")) // anything else means the first
	view := &actionView{
		Review: review, Sheet: min(max(asked, 1), len(request)), Sheets: len(request),
		Answer: answer[0], AnswerCut: len(answer) > 1, Comment: v.posted("comment"),
	}
	// What a person is deciding on must not change under them.
	view.Live = problem == nil && !review.Card.Open && (!review.State.Over() || review.Checking)
	view.Request = request[view.Sheet-1]
	var document struct {
		Approval  *envelope.Approval        `json:"approval"`
		Arguments map[string]jsontext.Value `json:"arguments"`
	}
	if json.Unmarshal(review.Document, &document) == nil {
		view.PayloadSize = payloadSize(document.Arguments)
		if review.Card.Open && document.Approval != nil {
			c.offerVotes(view, document.Approval)
		}
	}
	c.render(v, page{Template: "action", Title: brief(review.Card.Headline), Problem: problem}, view)
	return nil
}

// payloadSize finds the one argument that is bound by length and hash.
func payloadSize(arguments map[string]jsontext.Value) int {
	for _, argument := range arguments {
		var bound envelope.Payload
		if json.Unmarshal(argument, &bound) == nil && bound.Length > 0 {
			return bound.Length
		}
	}
	return 0
}

// offerVotes only chooses the buttons. The gate decides what counts.
func (c *Console) offerVotes(view *actionView, approval *envelope.Approval) {
	_, err := c.Directory.Admit(approvers.Voter{Person: view.Person}, approvers.Approve, approval)
	view.MayDeny = !errors.Is(err, approvers.ErrNotApprover)
	switch {
	case !view.MayDeny:
		view.Barred = "You may read this action, but are in none of the groups that it asks."
	case err != nil:
		view.Barred = sentence(err.Error())
	case view.Card.Unreadable:
		view.Barred = "This action cannot be shown, so it cannot be approved."
	case slices.ContainsFunc(view.Card.Votes, func(vote approvers.Vote) bool { return vote.Person == view.Person }):
		view.Barred = "You have approved this. It still needs " + view.Card.Needs.Missing() + "."
	default:
		view.MayApprove = view.Sheet == view.Sheets
	}
}

func (c *Console) vote(v *visit) error {
	id := v.r.PathValue("id")
	ballot := &wire.Ballot{Digest: envelope.Digest(v.posted("digest")), Vote: approvers.Choice(v.posted("vote")), Comment: v.posted("comment")}
	_, err := c.Desk.Cast(v.r.Context(), approvers.Voter{Person: v.Person, Via: v.Via}, id, ballot)
	return c.backToAction(v, id, err)
}

// payload is the agent's bytes, so no browser may ever interpret them.
func (c *Console) payload(v *visit) error {
	id := v.r.PathValue("id")
	payload, err := c.Desk.Payload(v.r.Context(), v.Person, id)
	if err != nil {
		return err
	}
	v.w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": id + ".bin"}))
	v.w.Header().Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'; sandbox")
	v.send(http.StatusOK, "application/octet-stream", payload)
	return nil
}
