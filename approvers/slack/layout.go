package slack

import (
	"slices"
	"strings"

	"github.com/countersign-dev/countersign/approvers"
)

// A message's budget is split three ways, so that no vote or status can push it over.
const (
	budget       = 8000
	frameRoom    = 1400 // buttons, the id and the JSON around the rest
	standingRoom = 2200 // at least, for whatever changes while a digest stands
	actionRoom   = budget - frameRoom - standingRoom

	pageRoom  = 5600
	mostPages = 10

	// The JSON around the words of an entry.
	lineOverhead = 130
	boxOverhead  = 190
	longestLabel = 200
)

// A form is how much of an action Slack can hold, and so where Approve may be.
type form int

const (
	inMessage form = iota // Approve is on the message
	inPages               // Approve is on the last page of a modal
	inFile                // there is no Approve in Slack
)

// An entry is one thing that a person must read before approving.
type entry struct {
	role        role
	label, text string
}

type role int

const (
	headline role = iota
	warning
	fact
	claim // the agent's reason, which goes with the action and not among the facts
	field
)

func (e entry) cost() int {
	if e.role == field {
		return boxOverhead + cost(e.label) + cost(e.text)
	}
	return lineOverhead + cost(e.label) + cost(e.text)
}

func (e entry) writeTo(s *sheet) {
	switch {
	case e.role == headline:
		s.write(bold(e.text))
	case e.role != field:
		s.write(labelled(e.label, plain(e.text)))
	case e.text == "":
		s.write(bold(e.label + " (empty)"))
	default:
		s.write(bold(e.label))
		s.box(e.text)
	}
}

// A layout is the part of a card that is constant for its digest, made visible and measured.
type layout struct {
	form form
	// shown is what the message holds: everything if the form is inMessage, else a summary.
	shown []entry
	// pages hold everything if the form is inPages.
	pages [][]entry
}

func layOut(card *approvers.Card) layout {
	raw := introduction(card)
	if !overflowsPages(raw, card.Fields) {
		all := reveal(raw, card.Fields)
		if totalCost(all) <= actionRoom {
			return layout{form: inMessage, shown: all}
		}
		if pages := paginate(all); len(pages) <= mostPages {
			return layout{form: inPages, shown: summarize(raw), pages: pages}
		}
	}
	return layout{form: inFile, shown: summarize(raw)}
}

// introduction returns the raw entries that come before the card's fields.
func introduction(card *approvers.Card) []entry {
	entries := []entry{{role: headline, text: card.Headline}}
	for _, text := range card.Warnings {
		entries = append(entries, entry{warning, "⚠ Warning", text})
	}
	unvoted := *card
	unvoted.Votes = nil
	for _, f := range unvoted.Facts() {
		if f.Name != approvers.WhoMayApprove {
			entries = append(entries, entry{fact, f.Name, f.Value})
		}
	}
	if card.Reason != "" {
		entries[len(entries)-1].role = claim
	}
	return entries
}

// overflowsPages judges by lengths alone, so that a huge action is never scanned.
func overflowsPages(raw []entry, fields []approvers.Field) bool {
	room := mostPages * pageRoom
	for _, e := range raw {
		room -= lineOverhead + len(e.text)
	}
	for _, f := range fields {
		room -= boxOverhead + len(f.Name) + len(f.Value)
	}
	return room < 0
}

func reveal(raw []entry, fields []approvers.Field) []entry {
	all := make([]entry, 0, len(raw)+len(fields))
	for _, e := range raw {
		all = append(all, entry{e.role, e.label, approvers.VisibleLine(e.text)})
	}
	for _, f := range fields {
		name := approvers.VisibleLine(f.Name)
		if cost(name) > longestLabel {
			// Only text can run on to another page.
			all = append(all, entry{field, "A field named", name})
			name = "Its value"
		}
		all = append(all, entry{field, name, approvers.Visible(f.Value)})
	}
	return all
}

func totalCost(entries []entry) (total int) {
	for _, e := range entries {
		total += e.cost()
	}
	return total
}

// summarize shortens the introduction until it fits in a message. Warnings get at
// most a third of the room, so that they cannot crowd out the target.
func summarize(raw []entry) (shown []entry) {
	const longestText = 400
	room, warningRoom := actionRoom, actionRoom/3
	for _, e := range raw {
		if e.role == warning && warningRoom < 0 {
			continue
		}
		e.text = clip(e.text, longestText)
		if e.role == warning {
			if warningRoom -= e.cost(); warningRoom < 0 {
				e.text = "There are more warnings than fit here."
			}
		}
		if room -= e.cost(); room < 0 {
			break
		}
		shown = append(shown, e)
	}
	return shown
}

func paginate(entries []entry) (pages [][]entry) {
	// An entry is not begun at the foot of a page with less room than this for its text.
	const shortestPart = 300
	const edgeMarks = 2 * len("⟨U+0020⟩")
	var page []entry
	room := pageRoom
	for _, e := range entries {
		continued := e.label + " (continued)"
		for e.cost() > room {
			if textRoom := room - (entry{role: e.role, label: e.label}).cost() - edgeMarks; textRoom >= shortestPart {
				head, tail := cut(e.text, textRoom)
				page = append(page, entry{e.role, e.label, markEdges(head)})
				e.label, e.text = continued, markEdges(tail)
			}
			if pages, page, room = append(pages, page), nil, pageRoom; len(pages) > mostPages {
				return pages
			}
		}
		page, room = append(page, e), room-e.cost()
	}
	return append(pages, page)
}

// markEdges shows the white space that a page break has left at either end, where nobody would see it.
func markEdges(visible string) string {
	const blanks = " \t\n"
	if last := len(visible) - 1; last >= 0 && strings.Contains(blanks, visible[last:]) {
		visible = visible[:last] + approvers.Visible(visible[last:])
	}
	if visible != "" && strings.Contains(blanks, visible[:1]) {
		visible = approvers.Visible(visible[:1]) + visible[1:]
	}
	return visible
}

func writeEntries(s *sheet, entries []entry, roles ...role) {
	for _, e := range entries {
		if slices.Contains(roles, e.role) {
			e.writeTo(s)
		}
	}
}
