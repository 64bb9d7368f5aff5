package slack

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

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
	// text is raw.
	text string
	// about is named in the answer, which appears at the foot of the channel and not beside its card.
	about *approvers.Card
	more  []line
	// retry is set if the same click may work in a moment.
	retry bool
	// echo is set for a second delivery of a click, which was answered the first time.
	echo bool
}

const notCountedTitle = "Not counted"

func notCounted(why string) answer { return answer{title: notCountedTitle, text: why} }

func tryAgain(why string) answer {
	return answer{title: notCountedTitle, text: why + " Your click did nothing; please click again.", retry: true}
}

// unconfirmed says what Slack did not confirm, and whether and when another click can help.
func unconfirmed(what string, f *failure, now time.Time) answer {
	why := "Slack could not confirm " + what
	switch f.kind {
	case refused:
		return notCounted(why + " (" + f.reason + `). Another click will not help: ask whoever runs Countersign to run "countersign doctor".`)
	case limited:
		seconds := max(1, int(math.Ceil(f.until.Sub(now).Seconds())))
		return answer{title: notCountedTitle, text: fmt.Sprintf("%s, as it is busy. Your click did nothing; please click again in %d s.", why, seconds), retry: true}
	}
	return tryAgain(why + ".")
}

func noRecord() answer {
	return notCounted("Countersign has no record of this action. That does not show whether it ran.")
}

// counted does not quote the card's status, which is out of date a moment later.
func counted(card *approvers.Card, person string, choice approvers.Choice) answer {
	missing := "Still needed: " + card.Needs.Missing() + "."
	switch {
	case choice == approvers.Deny:
		return answer{title: "Counted", text: "You denied the action, and it will not run."}
	case card.Needs.Approved():
		return answer{title: "Counted", text: "You gave the last approval needed. The card will show the result."}
	case !slices.Contains(card.Needs.Approvers(), person):
		return answer{title: "Recorded", text: "Your approval adds nothing, as each group that you count for has enough. " + missing}
	}
	return answer{title: "Counted", text: "You approved. " + missing}
}

func tooLate(card *approvers.Card) answer {
	text := "This action takes no more votes. "
	if people := card.Needs.Approvers(); card.Needs.Approved() {
		text = "This action was already approved by " + strings.Join(people, ", ") + ", and no vote can undo that. "
	}
	return notCounted(text + card.Status)
}

// notAllowed names the user groups by mention, which in a private answer pings nobody.
func (a *App) notAllowed(card *approvers.Card) answer {
	const mostGroups = 5
	reply := notCounted("You are not an approver of this action.")
	reply.more = whoMayApprove(card, standingRoom)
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
	if r.about != nil {
		lines = append(lines, identify(r.about)...)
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
