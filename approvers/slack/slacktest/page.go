package slacktest

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// properties are those that Slack knows for each type; it refuses any other.
var properties = map[string]string{
	"modal":                  "title blocks close submit private_metadata callback_id clear_on_close notify_on_close external_id submit_disabled",
	"actions":                "block_id elements",
	"context":                "block_id elements",
	"divider":                "block_id",
	"header":                 "block_id text",
	"input":                  "block_id label element hint optional dispatch_action",
	"rich_text":              "block_id elements",
	"section":                "block_id text fields accessory expand",
	"plain_text":             "text emoji",
	"mrkdwn":                 "text verbatim",
	"button":                 "text action_id url value style confirm accessibility_label",
	"plain_text_input":       "action_id initial_value multiline min_length max_length dispatch_action_config focus_on_load placeholder",
	"rich_text_section":      "elements",
	"rich_text_quote":        "elements border",
	"rich_text_preformatted": "elements border language",
	"rich_text_list":         "elements style indent offset border",
	"text":                   "text style",
	"link":                   "url text unsafe style",
	"user":                   "user_id style",
	"usergroup":              "usergroup_id style",
	"channel":                "channel_id style",
	"broadcast":              "range style",
	"emoji":                  "name unicode skin_tone style",
	"date":                   "timestamp format url fallback style",
}

const unlimited = 1 << 30

// A page checks the blocks of one message or view, and reads them on the way.
type page struct {
	Reading
	modal    bool
	count    int
	richText bool
	inputs   []Input
	ids      []string
	faults   []string
}

func (p *page) fault(at, format string, args ...any) {
	p.faults = append(p.faults, at+": "+fmt.Sprintf(format, args...))
}

func (p *page) refusal(code string) *refusal {
	if len(p.faults) == 0 {
		return nil
	}
	return &refusal{code: code, faults: p.faults}
}

// kind returns the type of o if it is one of those allowed here, and checks its properties.
func (p *page) kind(at string, o object, allowed ...string) string {
	kind := o.text("type")
	if !slices.Contains(allowed, kind) {
		p.fault(at, "the type is %q, not one of %s", kind, strings.Join(allowed, ", "))
		return ""
	}
	for _, key := range slices.Sorted(maps.Keys(o)) {
		if key != "type" && !slices.Contains(strings.Fields(properties[kind]), key) {
			p.fault(at, "%s has no property %q", kind, key)
		}
	}
	return kind
}

// field returns a string of a bounded length. With least 0 it may be absent.
func (p *page) field(at string, o object, key string, least, most int) string {
	s, isString := o[key].(string)
	if o.has(key) && !isString {
		p.fault(at, "%s is not a string", key)
	}
	p.bound(at+"/"+key, length(s), least, most)
	return s
}

func (p *page) list(at string, o object, key string, least, most int) []object {
	items, isList := o[key].([]any)
	if !isList {
		p.fault(at, "%s is not an array", key)
	}
	p.bound(at+"/"+key, len(items), least, most)
	list := make([]object, len(items))
	for i, item := range items {
		list[i], _ = item.(map[string]any)
	}
	return list
}

func (p *page) bound(at string, n, least, most int) {
	switch {
	case n < least:
		p.fault(at, "must not be empty")
	case n > most:
		p.fault(at, "the length is %d, over %d", n, most)
	}
}

func (p *page) unique(at, what, id string) {
	if id == "" {
		return
	}
	if slices.Contains(p.ids, what+id) {
		p.fault(at, "%s %q is used twice", what, id)
	}
	p.ids = append(p.ids, what+id)
}

// textObject checks a text object and returns what Slack makes of it.
func (p *page) textObject(at string, o object, most int, allowed ...string) (read Reading) {
	kind, text := p.kind(at, o, allowed...), o.text("text")
	if kind == "" {
		return read
	}
	p.bound(at+"/text", escapedLength(text), 1, most)
	if kind == "mrkdwn" {
		automatic := o["verbatim"] != true
		read.markup(text, syntax{styles: true, urls: automatic, names: automatic})
		return read
	}
	read.Text = unescaper.Replace(text)
	if o["emoji"] != false {
		read.Formatting = emojiPattern.FindAllString(text, -1)
	}
	return read
}

func (p *page) label(at string, o object, most int) string {
	return p.textObject(at, o, most, "plain_text").Text
}

func (p *page) paragraph(at string, o object, most int) {
	p.add(p.textObject(at, o, most, "plain_text", "mrkdwn"))
}
