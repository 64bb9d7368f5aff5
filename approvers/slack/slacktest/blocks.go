package slacktest

import (
	"cmp"
	"fmt"
	"strings"
)

// Slack's documented limits, in characters or elements.
const (
	maxID          = 255
	maxText        = 3000
	maxHeader      = 150
	maxField       = 2000
	maxFields      = 10
	maxContext     = 10
	maxActions     = 25
	maxButtonLabel = 75
	maxButtonValue = 2000
	maxInputLabel  = 2000
)

// A section may fold behind "see more" past either of these; Slack does not say when.
const (
	foldLength = 300
	foldLines  = 5
)

// blocks refuses the types that it cannot read, although Slack has more.
func (p *page) blocks(list []object, most int) {
	p.count = len(list)
	p.bound("blocks", len(list), 0, most)
	for i, block := range list {
		at := fmt.Sprint("blocks/", i)
		id := p.field(at, block, "block_id", 0, maxID)
		p.unique(at, "block_id", id)
		id = cmp.Or(id, fmt.Sprint("auto", i))
		switch p.kind(at, block, "actions", "context", "divider", "header", "input", "rich_text", "section") {
		case "actions":
			for j, element := range p.list(at, block, "elements", 1, maxActions) {
				p.button(fmt.Sprint(at, "/elements/", j), element, id)
			}
		case "context":
			for j, element := range p.list(at, block, "elements", 1, maxContext) {
				p.paragraph(fmt.Sprint(at, "/elements/", j), element, maxText)
			}
		case "header":
			p.add(p.textObject(at+"/text", block.child("text"), maxHeader, "plain_text"))
		case "input":
			p.input(at, block, id)
		case "rich_text":
			p.richText = true
			for j, part := range p.list(at, block, "elements", 1, unlimited) {
				p.richPart(fmt.Sprint(at, "/elements/", j), part, "rich_text_section", "rich_text_preformatted", "rich_text_quote", "rich_text_list")
			}
		case "section":
			p.section(at, block, id)
		}
	}
}

func (p *page) section(at string, block object, id string) {
	if block.has("text") || !block.has("fields") {
		p.paragraph(at+"/text", block.child("text"), maxText)
		text := block.child("text").text("text")
		if block["expand"] != true && (length(text) > foldLength || strings.Count(text, "\n") >= foldLines) {
			p.Folded = true
		}
	}
	if block.has("fields") {
		for j, field := range p.list(at, block, "fields", 1, maxFields) {
			p.paragraph(fmt.Sprint(at, "/fields/", j), field, maxField)
		}
	}
	if block.has("accessory") {
		p.button(at+"/accessory", block.child("accessory"), id)
	}
}

func (p *page) button(at string, o object, blockID string) {
	if p.kind(at, o, "button") == "" {
		return
	}
	b := Button{
		Label:    p.label(at+"/text", o.child("text"), maxButtonLabel),
		BlockID:  blockID,
		ActionID: p.field(at, o, "action_id", 0, maxID),
		Value:    p.field(at, o, "value", 0, maxButtonValue),
		URL:      p.field(at, o, "url", 0, maxText),
		Style:    o.text("style"),
	}
	p.field(at, o, "accessibility_label", 0, maxButtonLabel)
	p.unique(at, "action_id in "+blockID, b.ActionID)
	if o.has("style") && b.Style != "primary" && b.Style != "danger" {
		p.fault(at, "no style is called %q", b.Style)
	}
	if o.has("value") && b.Value == "" {
		p.fault(at+"/value", "must not be empty")
	}
	if confirm := o.child("confirm"); confirm != nil {
		p.label(at+"/confirm/title", confirm.child("title"), 100)
		p.label(at+"/confirm/confirm", confirm.child("confirm"), 30)
		p.label(at+"/confirm/deny", confirm.child("deny"), 30)
		b.Confirm = p.textObject(at+"/confirm/text", confirm.child("text"), 300, "plain_text", "mrkdwn").Text
	}
	p.Buttons = append(p.Buttons, b)
}

func (p *page) input(at string, block object, id string) {
	element := block.child("element")
	p.kind(at+"/element", element, "plain_text_input")
	if !p.modal {
		p.fault(at, "the stand-in models inputs only in modals")
	}
	most, _ := element["max_length"].(float64)
	p.bound(at+"/element/max_length", int(most), 0, maxText)
	in := Input{
		Label:     p.label(at+"/label", block.child("label"), maxInputLabel),
		BlockID:   id,
		ActionID:  p.field(at+"/element", element, "action_id", 0, maxID),
		Optional:  block["optional"] == true,
		MaxLength: cmp.Or(int(most), maxText),
	}
	p.add(Reading{Text: in.Label})
	if block.has("hint") {
		p.add(Reading{Text: p.label(at+"/hint", block.child("hint"), maxInputLabel)})
	}
	if element.has("placeholder") {
		p.label(at+"/element/placeholder", element.child("placeholder"), maxHeader)
	}
	p.inputs = append(p.inputs, in)
}

func (p *page) richPart(at string, part object, allowed ...string) {
	kind := p.kind(at, part, allowed...)
	if kind == "" {
		return
	}
	var line Reading
	for i, element := range p.list(at, part, "elements", 1, unlimited) {
		at := fmt.Sprint(at, "/elements/", i)
		switch kind {
		case "rich_text_list":
			p.richPart(at, element, "rich_text_section")
		case "rich_text_preformatted":
			p.richElement(at, element, &line, "text", "link")
		default:
			p.richElement(at, element, &line, "text", "link", "user", "usergroup", "channel", "broadcast", "emoji", "date")
		}
	}
	if kind == "rich_text_preformatted" {
		line.Preformatted = []string{line.Text}
	}
	p.add(line)
}

func (p *page) richElement(at string, o object, line *Reading, allowed ...string) {
	required := func(key string) string { return p.field(at, o, key, 1, unlimited) }
	switch kind := p.kind(at, o, allowed...); kind {
	case "text":
		line.Text += required("text")
	case "link":
		line.link(required("url"), o.text("text"))
	case "user", "usergroup":
		line.mention("@", required(kind+"_id"))
	case "channel":
		line.mention("#", required("channel_id"))
	case "broadcast":
		line.mention("@", required("range"))
	case "emoji":
		line.Text += ":" + required("name") + ":"
	case "date":
		seconds, ok := o["timestamp"].(float64)
		if !ok {
			p.fault(at, "timestamp is not a number")
		}
		line.date(int64(seconds), cmp.Or(o.text("fallback"), required("format")))
	}
}
