package slack

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	slackapi "github.com/slack-go/slack"

	"github.com/countersign-dev/countersign/approvers"
)

// A verb is what a button does; it is the button's action id.
type verb string

const (
	approve      verb = "approve"
	deny         verb = "deny"
	askReason    verb = "deny_with_reason"
	review       verb = "review"
	nextPage     verb = "next_page"
	previousPage verb = "previous_page"
)

var faces = map[verb]struct {
	text  string
	style slackapi.Style
}{
	approve:      {"Approve", slackapi.StylePrimary},
	deny:         {"Deny", slackapi.StyleDanger},
	askReason:    {"Deny with reason", slackapi.StyleDefault},
	review:       {"Review", slackapi.StylePrimary},
	nextPage:     {"Next", slackapi.StyleDefault},
	previousPage: {"Previous", slackapi.StyleDefault},
}

func buttons(card *approvers.Card, verbs ...verb) slackapi.Block {
	var row []slackapi.BlockElement
	for _, v := range verbs {
		row = append(row, slackapi.NewButtonBlockElement(string(v), subjectOf(card).String(), label(faces[v].text)).WithStyle(faces[v].style))
	}
	return slackapi.NewActionBlock("", row...)
}

// drawCard returns the card's message for one channel.
func (a *App) drawCard(card *approvers.Card, l layout, channel string) message {
	room := budget - frameRoom - totalCost(l.shown)
	take := func(lines ...line) []line {
		for _, each := range lines {
			room -= each.size()
		}
		return lines
	}
	closing := take(progress(card), deadline(card), a.onCall(card, channel), a.consoleLink(card))
	status := take(effect(card))
	status = append(take(plain(icon(card)+" "+clip(card.Status, room/3))), status...)
	who := take(whoMayApprove(card, room/2)...)
	votes := a.votes(card, room)

	var top, facts, action sheet
	writeEntries(&top, l.shown, headline)
	top.write(status...)
	writeEntries(&top, l.shown, warning)
	writeEntries(&facts, l.shown, fact)
	facts.write(slices.Concat(who, votes, closing, []line{reference(card)})...)
	writeEntries(&action, l.shown, claim, field)
	a.writeDirections(&action, card, l.form)

	blocks := []slackapi.Block{top.block(), facts.block()}
	if len(action.elements) > 0 {
		blocks = append(blocks, action.block())
	}
	if card.Alert != "" {
		return newMessage(alertLead+": "+card.Headline, blocks...)
	}
	if !card.Open {
		return newMessage(card.State+": "+card.Headline, blocks...)
	}
	verbs := []verb{deny, askReason}
	if first, ok := map[form]verb{inMessage: approve, inPages: review}[l.form]; ok && !card.Unreadable {
		verbs = slices.Insert(verbs, 0, first)
	}
	return newMessage("Approval needed: "+card.Headline, append(blocks, buttons(card, verbs...))...)
}

const longestName = 64

func shownID(card *approvers.Card) string     { return clip(card.ID, longestName) }
func shownDigest(card *approvers.Card) string { return clip(card.Digest.Short(), longestName) }

func reference(card *approvers.Card) line {
	return labelled("Digest", plain(shownDigest(card)+" · action "+shownID(card)))
}

func (a *App) consoleLink(card *approvers.Card) line {
	if a.config.ActionURL == "" {
		return nil
	}
	return line{slackapi.NewRichTextSectionLinkElement(a.config.ActionURL+url.PathEscape(shownID(card)), "Open in the console", nil)}
}

// identify names an action away from its card.
func identify(card *approvers.Card) []line {
	return []line{labelled("Action", plain(clip(card.Headline, longestQuote))), reference(card)}
}

// writeDirections says where the action can be read, if not here.
func (a *App) writeDirections(s *sheet, card *approvers.Card, f form) {
	show := "countersign show " + shownID(card)
	switch {
	case card.Unreadable:
		s.write(bold("This action cannot be shown, so it cannot be approved."))
	case f == inMessage:
	case a.config.ActionURL != "" && (f != inPages || !card.Open):
		s.write(plain("The action is too long for Slack. The console, linked above, shows all of it and takes votes."))
	case !card.Open:
		s.write(plain("The action is too long for this message. To read all of it:"))
		s.box(show)
	case f == inPages:
		s.write(plain("The action is too long for this message. Review shows all of it, and Approve is on its last page."))
	default:
		s.write(plain("The action is too long to approve in Slack. To read and approve it:"))
		s.box(show + "\ncountersign approve " + shownID(card) + " --digest " + shownDigest(card))
	}
}

func icon(card *approvers.Card) string {
	switch card.Effect {
	case "confirmed":
		return "✅"
	case "contradicted":
		return "🚨"
	}
	switch card.State {
	case "pending":
		return "⏳"
	case "approved", "running":
		return "🔄"
	case "executed":
		// Not a tick: the target may have answered with an error.
		return "🏁"
	case "denied":
		return "⛔"
	case "unknown":
		return "❓"
	}
	return "🚫"
}

func effect(card *approvers.Card) line {
	var text string
	switch card.Effect {
	case "confirmed":
		text = "confirmed by looking at the target"
	case "contradicted":
		text = "⚠ contradicted: the target does not show the expected change"
	case "unknown":
		text = "unknown: looking at the target did not settle it"
	default:
		if card.State != "executed" && card.State != "unknown" {
			return nil
		}
		text = "unobserved (no later check of the target was made)"
		if card.Checking {
			text = "not known yet: the target is being checked"
		}
	}
	return labelled("Effect", plain(text))
}

// progress counts approvals by group, where one is not enough.
func progress(card *approvers.Card) line {
	const longestText = 200
	var counts []string
	seats := 0
	for _, need := range card.Needs {
		counts, seats = append(counts, fmt.Sprintf("%s %d of %d", need.Group, len(need.Approved), need.Quorum)), seats+need.Quorum
	}
	if !card.Open || seats < 2 {
		return nil
	}
	return labelled("Approvals so far", plain(clip(strings.Join(counts, ", "), longestText)))
}

func deadline(card *approvers.Card) line {
	switch {
	case card.Deadline == 0:
		return nil
	case card.Open:
		return labelled("Decide by", date(card.Deadline.Time()))
	}
	return labelled("Must start by", date(card.Deadline.Time()))
}

// onCall holds the only mentions on a new card, so nobody else is pinged.
func (a *App) onCall(card *approvers.Card, channel string) line {
	const mostHandles = 5
	var ids []string
	var handles line
	called := slices.Clip(card.Tell)
	for _, need := range card.Needs {
		if card.Open && len(need.Approved) < need.Quorum {
			called = append(called, need.Group)
		}
	}
	for _, name := range called {
		if group := a.config.Groups[name]; group.Channel == channel && group.OnCall != "" && !slices.Contains(ids, group.OnCall) && len(ids) < mostHandles {
			ids, handles = append(ids, group.OnCall), slices.Concat(handles, plain(" "), mention(group.OnCall))
		}
	}
	if handles == nil {
		return nil
	}
	return labelled("On call", handles[1:])
}

func whoMayApprove(card *approvers.Card, room int) []line {
	var items []item
	for _, f := range (&approvers.Card{Needs: card.Needs}).Facts() {
		if f.Name == approvers.WhoMayApprove {
			items = append(items, item{bold(approvers.WhoMayApprove + ": "), f.Value})
		}
	}
	return fit(items, room, "groups")
}

func (a *App) votes(card *approvers.Card, room int) []line {
	var items []item
	for _, vote := range card.Votes {
		lead := bold("Approved by ")
		if vote.Choice == approvers.Deny {
			lead = bold("Denied by ")
		}
		lead = append(lead, a.person(vote)...)
		if vote.Comment != "" {
			lead = append(lead, plain(": ")...)
		}
		items = append(items, item{lead, vote.Comment})
	}
	return fit(items, room, "votes")
}

func (a *App) person(vote approvers.Vote) line {
	if id := a.config.People[vote.Person]; id != "" {
		return append(plain(clip(vote.Person, longestName)+" "), mention(id)...)
	}
	if id, ok := strings.CutPrefix(vote.Person, via+":"); ok && vote.Via == via && isUserID(id) {
		return mention(id)
	}
	return plain(clip(vote.Person, longestName))
}

// An item is a line whose raw text may be shortened.
type item struct {
	lead line
	raw  string
}

// fit shares room among the items, and counts those for which there is none.
func fit(items []item, room int, noun string) (lines []line) {
	const shortestText, countRoom, textOverhead = 80, 100, 60
	room -= countRoom
	for i, it := range items {
		share := room/(len(items)-i) - it.lead.size() - textOverhead
		l := slices.Concat(it.lead, plain(clip(it.raw, max(share, shortestText))))
		if room -= l.size(); room < 0 {
			return append(lines, plain(fmt.Sprintf("%s and %d more %s", ellipsis, len(items)-i, noun)))
		}
		lines = append(lines, l)
	}
	return lines
}

func (a *App) drawReminder(card *approvers.Card, channel string) message {
	const lead = "Still waiting for a decision"
	return newMessage(lead+": "+card.Headline, paragraph(slices.Concat(
		[]line{append(bold(lead+". "), plain("Open the thread to decide.")...)}, identify(card), []line{deadline(card), a.onCall(card, channel)})...))
}

func drawSpentReminder(card *approvers.Card) message {
	const text = "This reminder no longer applies. The card in the thread says where the action stands."
	return newMessage(text, paragraph(append([]line{plain(text)}, identify(card)...)...))
}
