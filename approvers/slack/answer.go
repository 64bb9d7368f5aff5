package slack

import (
	"slices"
	"strings"

	slackapi "github.com/slack-go/slack"

	"github.com/countersign-dev/countersign/approvers"
)

const (
	longestQuote  = 400
	longestAnswer = 2500
)

// An answer is what one person is told about their click: a view, or else words.
type answer struct {
	view *slackapi.ModalViewRequest

	title string
	// text and about are raw. about is the action's headline: a private answer
	// appears at the foot of the channel, not beside its card.
	text, about string
	more        []line
	// retry is set if the same click may work in a moment.
	retry bool
	// echo is set for a second delivery of a click, which was answered the first time.
	echo bool
}

func notCounted(why string) answer { return answer{title: "Not counted", text: why} }

func tryAgain(why string) answer {
	return answer{title: "Not counted", text: why + " Your click did nothing; please click again.", retry: true}
}

func noRecord() answer {
	return notCounted("Countersign has no record of this action. That does not show whether it ran.")
}

func counted(card *approvers.Card, choice approvers.Choice) answer {
	text := "Your approval is counted. "
	if choice == approvers.Deny {
		text = "Your denial is counted. "
	}
	return answer{title: "Counted", text: text + card.Status, about: card.Headline}
}

func tooLate(card *approvers.Card) answer {
	text := "This action takes no more votes. "
	if people := card.Needs.Approvers(); card.Needs.Approved() {
		text = "This action was already approved by " + strings.Join(people, ", ") + ". "
	}
	return answer{title: "Not counted", text: text + card.Status, about: card.Headline}
}

// notAllowed names the user groups by mention, which in a private answer pings nobody.
func (a *App) notAllowed(card *approvers.Card) answer {
	const mostGroups = 5
	reply := notCounted("You are not an approver of this action.")
	reply.about, reply.more = card.Headline, whoMayApprove(card, standingRoom)
	for _, need := range card.Needs[:min(len(card.Needs), mostGroups)] {
		if id := a.config.Groups[need.Group].UserGroup; id != "" {
			reply.more = append(reply.more, labelled("User group of "+clip(need.Group, longestName), mention(id)))
		}
	}
	return reply
}

// sentence gives a clause from an error a capital and a full stop.
func sentence(clause string) string {
	if clause == "" {
		return ""
	}
	// A clause may begin with a person's name, which must stay as it is written.
	if word, _, _ := strings.Cut(clause, " "); slices.Contains([]string{"action", "the", "your"}, word) {
		clause = strings.ToUpper(clause[:1]) + clause[1:]
	}
	return strings.TrimSuffix(clause, ".") + "."
}

func (r answer) block() slackapi.Block {
	lines := []line{append(bold(r.title+". "), plain(clip(r.text, longestAnswer))...)}
	if r.about != "" {
		lines = append(lines, labelled("Action", plain(clip(r.about, longestQuote))))
	}
	return paragraph(append(lines, r.more...)...)
}

func (r answer) message() message { return newMessage(r.title+". "+r.text, r.block()) }

// modal returns the answer as the next view of the modal that c was made in, or opened.
func (r answer) modal(c *click) slackapi.ModalViewRequest {
	switch {
	case r.view != nil:
		return *r.view
	case r.retry && c.submitted:
		return drawReasonForm(c.subject, c.message, r.block(), c.reason)
	case r.retry && c.view != "":
		// The button has gone with the view that this one replaces.
		r.more = append(r.more, plain("Close this and start again from the card."))
	}
	return modal(r.title, r.block())
}
