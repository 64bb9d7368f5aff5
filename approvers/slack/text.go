package slack

import (
	"encoding/json"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	slackapi "github.com/slack-go/slack"

	"github.com/countersign-dev/countersign/approvers"
)

// Slack does not say what it counts against its limits, so every size here is in
// bytes of JSON, which is at least the count of characters, escaped or not.
const (
	longestElement      = 2900
	longestNotification = 400
	ellipsis            = "…"
)

var (
	isTS          = regexp.MustCompile(`^\d{1,12}\.\d{1,9}$`).MatchString
	isUserID      = regexp.MustCompile(`^[UW][A-Z0-9]{1,30}$`).MatchString
	isUserGroupID = regexp.MustCompile(`^S[A-Z0-9]{1,30}$`).MatchString
)

// runeCost is the most that a character of visible text takes in JSON.
func runeCost(r rune) int {
	switch r {
	case '&', '<', '>':
		return len(`\u0026`)
	case '"', '\\', '\n', '\t':
		return len(`\n`)
	}
	return utf8.RuneLen(r)
}

func cost(visible string) (total int) {
	for _, r := range visible {
		total += runeCost(r)
	}
	return total
}

// cut splits visible text so that head costs at most room. It keeps marks such as ⟨U+202E⟩ whole.
func cut(visible string, room int) (head, tail string) {
	at, inMark := 0, false
	for i, r := range visible {
		if !inMark {
			at = i
		}
		inMark = r == '⟨' || inMark && r != '⟩'
		if room -= runeCost(r); room < 0 {
			return visible[:at], visible[at:]
		}
	}
	return visible, ""
}

// clip makes raw text visible on one line that costs at most room, and ends it
// with an ellipsis if that is not all. Its work is bounded by room.
func clip(raw string, room int) string {
	end := min(len(raw), max(room, 0))
	for back := 0; back < utf8.UTFMax && 0 < end && end < len(raw) && !utf8.RuneStart(raw[end]); back++ {
		end--
	}
	visible := approvers.VisibleLine(raw[:end])
	if end == len(raw) && cost(visible) <= room {
		return visible
	}
	head, _ := cut(visible, room-len(ellipsis))
	return head + ellipsis
}

// A line is a run of rich text. Slack parses nothing inside its text elements.
type line []slackapi.RichTextSectionElement

func styled(visible string, style *slackapi.RichTextSectionTextStyle) (l line) {
	for visible != "" {
		var head string
		head, visible = cut(visible, longestElement)
		l = append(l, slackapi.NewRichTextSectionTextElement(head, style))
	}
	return l
}

func plain(visible string) line { return styled(visible, nil) }
func bold(visible string) line {
	return styled(visible, &slackapi.RichTextSectionTextStyle{Bold: true})
}

func labelled(label string, value line) line { return append(bold(label+": "), value...) }

// mention names a user or user group. The id must come from the config or from an authenticated click.
func mention(id string) line {
	switch {
	case isUserID(id):
		return line{slackapi.NewRichTextSectionUserElement(id, nil)}
	case isUserGroupID(id):
		return line{slackapi.NewRichTextSectionUserGroupElement(id)}
	}
	const longestID = 32
	return plain(clip(id, longestID))
}

// date is drawn by Slack in the reader's time zone.
func date(t time.Time) line {
	fallback := t.UTC().Format("Mon 2 Jan 15:04 MST")
	return line{slackapi.NewRichTextSectionDateElement(t.Unix(), "{date_short_pretty} at {time} ({ago})", nil, &fallback)}
}

// size is the room that the line takes on a sheet.
func (l line) size() int {
	const lineBreak = len(`{"type":"text","text":"\n"},`)
	return len(encode(l)) + lineBreak
}

// encode returns the JSON of one of this package's own values, none of which can fail to encode.
func encode[T any](value T) []byte {
	data, _ := json.Marshal(value)
	return data
}

// A sheet collects lines and boxes of preformatted text into one block.
type sheet struct {
	elements []slackapi.RichTextElement
	section  *slackapi.RichTextSection
}

func (s *sheet) write(lines ...line) {
	for _, l := range lines {
		switch {
		case len(l) == 0:
		case s.section == nil:
			s.section = slackapi.NewRichTextSection(l...)
			s.elements = append(s.elements, s.section)
		default:
			s.section.Elements = append(append(s.section.Elements, plain("\n")...), l...)
		}
	}
}

func (s *sheet) box(visible string) {
	s.section = nil
	s.elements = append(s.elements, &slackapi.RichTextPreformatted{Type: slackapi.RTEPreformatted, Elements: plain(visible)})
}

func (s *sheet) block() slackapi.Block { return slackapi.NewRichTextBlock("", s.elements...) }

func paragraph(lines ...line) slackapi.Block {
	var s sheet
	s.write(lines...)
	return s.block()
}

func label(text string) *slackapi.TextBlockObject {
	return &slackapi.TextBlockObject{Type: slackapi.PlainTextType, Text: text, Emoji: new(false)}
}

// A message is blocks, and the text that a notification shows in their place.
type message struct {
	Text   string           `json:"text"`
	Blocks []slackapi.Block `json:"blocks"`
}

var entities = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// newMessage escapes the notification, where Slack looks for mentions even with mrkdwn off.
func newMessage(rawNotification string, blocks ...slackapi.Block) message {
	return message{Text: entities.Replace(clip(rawNotification, longestNotification)), Blocks: blocks}
}
