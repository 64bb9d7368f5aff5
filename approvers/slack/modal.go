package slack

import (
	"fmt"

	slackapi "github.com/slack-go/slack"

	"github.com/countersign-dev/countersign/approvers"
)

const (
	reasonInput   = "reason"
	longestReason = 1000
)

// A bookmark is what a modal remembers. Slack keeps it out of the person's reach.
type bookmark struct {
	Subject string `json:"subject"`
	// Page counts from 1, and is 0 in a modal that shows no page.
	Page int `json:"page,omitzero"`
	// From is the message from which the modal was opened.
	From place `json:"from"`
}

func modal(title string, blocks ...slackapi.Block) slackapi.ModalViewRequest {
	return slackapi.ModalViewRequest{Type: slackapi.VTModal, Title: label(title), Close: label("Close"), Blocks: slackapi.Blocks{BlockSet: blocks}}
}

// drawPage puts Approve below the text, not in the modal's footer, which is in reach without scrolling.
// Votes have a row of their own, so that one tap too many on Next does not land on Approve.
func drawPage(card *approvers.Card, pages [][]entry, number int, from place) slackapi.ModalViewRequest {
	var page sheet
	for _, e := range pages[number-1] {
		e.writeTo(&page)
	}
	var turns []verb
	if number > 1 {
		turns = append(turns, previousPage)
	}
	votes, note := []verb{approve, deny, askReason}, "That is all of the action."
	if number < len(pages) {
		turns, votes, note = append(turns, nextPage), votes[1:], "The action continues on the next page."
	}
	blocks := []slackapi.Block{page.block(), slackapi.NewDividerBlock(), paragraph(append([]line{plain(note), deadline(card)}, identify(card)...)...)}
	if len(turns) > 0 {
		blocks = append(blocks, buttons(card, turns...))
	}
	view := modal(fmt.Sprintf("Review: page %d of %d", number, len(pages)), append(blocks, buttons(card, votes...))...)
	view.PrivateMetadata = string(encode(bookmark{Subject: subjectOf(card).String(), Page: number, From: from}))
	return view
}

// drawReasonForm asks why, below an introduction. typed is what the person has written so far.
func drawReasonForm(about subject, from place, introduction slackapi.Block, typed string) slackapi.ModalViewRequest {
	input := slackapi.NewPlainTextInputBlockElement(nil, reasonInput)
	input.MaxLength, input.InitialValue = longestReason, typed
	view := modal("Deny with reason", introduction,
		slackapi.NewInputBlock(reasonInput, label("Reason"), label("The agent is told this, and the card shows it."), input))
	view.Submit, view.Close, view.CallbackID = label("Deny"), label("Cancel"), string(deny)
	view.PrivateMetadata = string(encode(bookmark{Subject: about.String(), From: from}))
	return view
}

func drawWaiting() slackapi.ModalViewRequest {
	return modal("One moment", paragraph(plain("Countersign is working on it. If this does not change, close it and look at the card.")))
}
