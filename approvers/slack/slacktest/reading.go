package slacktest

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A Reading is what a person gets from a message or a view.
type Reading struct {
	// Text is all that is shown but the buttons, a line or more for each block.
	// Markup is gone, a mention reads "@U123" and a date reads as its fallback.
	Text string
	// Preformatted are the rich-text code blocks in order. They are in Text too.
	Preformatted []string
	// Mentions are ids of users, user groups and channels, or "here", "channel", "everyone".
	Mentions []string
	// Links are the addresses that can be clicked.
	Links []string
	// Formatting are the spans that markup turned into a style or an emoji, as written.
	Formatting []string
	// Dates are shown in the reader's time zone.
	Dates []time.Time
	// Folded says that part of the text may hide behind "see more".
	Folded  bool
	Buttons []Button
}

// A Button is one that a person can press.
type Button struct {
	Label, BlockID, ActionID, Value, Style, URL string
	// Confirm is the question asked before the click is sent, if any.
	Confirm string
}

// Labels lists the labels of the buttons in order.
func (r Reading) Labels() []string {
	var labels []string
	for _, b := range r.Buttons {
		labels = append(labels, b.Label)
	}
	return labels
}

func (r *Reading) add(line Reading) {
	if r.Text != "" && line.Text != "" {
		r.Text += "\n"
	}
	r.Text += line.Text
	r.Preformatted = append(r.Preformatted, line.Preformatted...)
	r.Mentions = append(r.Mentions, line.Mentions...)
	r.Links = append(r.Links, line.Links...)
	r.Formatting = append(r.Formatting, line.Formatting...)
	r.Dates = append(r.Dates, line.Dates...)
}

func (r *Reading) mention(sigil, id string) {
	r.Text += sigil + id
	r.Mentions = append(r.Mentions, id)
}

func (r *Reading) link(url, label string) {
	r.Text += cmp.Or(label, url)
	r.Links = append(r.Links, url)
}

func (r *Reading) date(seconds int64, shown string) {
	r.Text += shown
	r.Dates = append(r.Dates, time.Unix(seconds, 0))
}

// A syntax says what Slack parses in a text beside <...>, which it always does.
type syntax struct{ styles, urls, names bool }

var (
	controlPattern = regexp.MustCompile(`<([^<>|]+)(?:\|([^<>]*))?>`)
	emojiPattern   = regexp.MustCompile(`:[a-z][a-z0-9_+-]*:|:[+-]1:`)
	urlPattern     = regexp.MustCompile(`\b(?:[a-z][a-z0-9+.-]*://[^\s<>]+|(?:[a-zA-Z0-9-]+\.)+(?:com|org|net|io|dev|ai|co)\b(?:/[^\s<>]*)?)`)
	namePattern    = regexp.MustCompile(`(?:^|\W)@(here|channel|everyone)\b`)

	// Each style has three groups: what comes before it, the span, and the span's content.
	stylePatterns = []*regexp.Regexp{
		regexp.MustCompile("(?s)()(```(.+?)```)"),
		regexp.MustCompile("()(`([^`\n]+)`)"),
		regexp.MustCompile(`(^|[^\pL\pN])(\*([^*\n]+)\*)\B`),
		regexp.MustCompile(`(^|[^\pL\pN])(_([^\n]+?)_)\b`),
		regexp.MustCompile(`(^|[^\pL\pN])(~([^~\n]+)~)\B`),
		regexp.MustCompile(`(?m)(^)((?:>|&gt;) ?(.*))`),
	}
)

// markup appends what Slack makes of mrkdwn or of a message's top-level text.
func (r *Reading) markup(text string, parse syntax) {
	if parse.styles {
		r.Formatting = append(r.Formatting, emojiPattern.FindAllString(text, -1)...)
		for _, style := range stylePatterns {
			for _, match := range style.FindAllStringSubmatch(text, -1) {
				r.Formatting = append(r.Formatting, match[2])
			}
			text = style.ReplaceAllString(text, "$1$3")
		}
	}
	controls := controlPattern.FindAllStringSubmatch(text, -1)
	for i, plain := range controlPattern.Split(text, -1) {
		r.plain(plain, parse)
		if i < len(controls) {
			r.control(unescaper.Replace(controls[i][1]), unescaper.Replace(controls[i][2]))
		}
	}
}

func (r *Reading) plain(text string, parse syntax) {
	text = unescaper.Replace(text)
	r.Text += text
	if parse.urls {
		r.Links = append(r.Links, urlPattern.FindAllString(text, -1)...)
	}
	if parse.names {
		for _, match := range namePattern.FindAllStringSubmatch(text, -1) {
			r.Mentions = append(r.Mentions, match[1])
		}
	}
}

// control reads <subject|label>. What is no mention or date is taken for a link.
func (r *Reading) control(subject, label string) {
	command, rest, _ := strings.Cut(subject, "^")
	switch {
	case command == "!date":
		seconds, _, _ := strings.Cut(rest, "^")
		n, _ := strconv.ParseInt(seconds, 10, 64) // A bad date reads as 1970.
		r.date(n, label)
	case command == "!subteam":
		r.mention("@", rest)
	case subject[0] == '@', subject[0] == '!':
		r.mention("@", subject[1:])
	case subject[0] == '#':
		r.mention("#", subject[1:])
	default:
		r.link(subject, label)
	}
}
