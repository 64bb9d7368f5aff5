package slacktest_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/approvers/slack/slacktest"
)

func section(text string) string {
	return fmt.Sprintf(`{"type":"section","text":{"type":"mrkdwn","verbatim":true,"text":%q}}`, text)
}

func preformatted(text string) string {
	return fmt.Sprintf(`{"type":"rich_text","elements":[{"type":"rich_text_preformatted","elements":[{"type":"text","text":%q}]}]}`, text)
}

func plain(text string) string { return fmt.Sprintf(`{"type":"plain_text","text":%q}`, text) }

func button(fields string) string {
	return `{"type":"button","text":` + plain("Go") + `,` + fields + `}`
}

func actions(buttons string) string { return `{"type":"actions","elements":[` + buttons + `]}` }

func times(n int, item string) string { return strings.Repeat(item+",", n-1) + item }

func x(n int) string { return strings.Repeat("x", n) }

func modal(fields, blocks string) string {
	return `{"type":"modal",` + fields + `,"blocks":[` + blocks + `]}`
}

var (
	titled = `"title":` + plain("Title")
	input  = `{"type":"input","block_id":"why","label":` + plain("Why") + `,"element":{"type":"plain_text_input","action_id":"text"}}`
)

func TestBlocksAreAcceptedUpToEachLimit(t *testing.T) {
	for name, c := range map[string]struct {
		limit  int
		blocks func(n int) string
	}{
		"blocks":          {50, func(n int) string { return times(n, `{"type":"divider"}`) }},
		"section":         {3000, func(n int) string { return section(x(n)) }},
		"escaped section": {600, func(n int) string { return section(strings.Repeat("&", n)) }},
		"header":          {150, func(n int) string { return `{"type":"header","text":` + plain(x(n)) + `}` }},
		"field":           {2000, func(n int) string { return `{"type":"section","fields":[` + plain(x(n)) + `]}` }},
		"fields":          {10, func(n int) string { return `{"type":"section","fields":[` + times(n, plain("x")) + `]}` }},
		"context":         {10, func(n int) string { return `{"type":"context","elements":[` + times(n, plain("x")) + `]}` }},
		"button value":    {2000, func(n int) string { return actions(button(`"value":"` + x(n) + `"`)) }},
		"block id":        {255, func(n int) string { return `{"type":"divider","block_id":"` + x(n) + `"}` }},
		"same block id":   {1, func(n int) string { return times(n, `{"type":"divider","block_id":"a"}`) }},
		"same action id":  {1, func(n int) string { return actions(times(n, button(`"action_id":"a"`))) }},
	} {
		t.Run(name, func(t *testing.T) {
			w := start(t, slacktest.Options{})
			w.post(`"blocks":[` + c.blocks(c.limit) + `]`)
			equal(t, w.Violations(), nil)
			equal(t, w.call("chat.postMessage", `{"channel":"C1","blocks":[`+c.blocks(c.limit+1)+`]}`), "invalid_blocks")
			w.violated("invalid_blocks")
		})
	}
}

func TestMalformedMessagesAreViolations(t *testing.T) {
	for blocks, want := range map[string]string{
		"":                                "no_text",
		section(""):                       "must not be empty",
		preformatted(""):                  "must not be empty",
		preformatted(x(11_000)):           "msg_blocks_too_long",
		`{"type":"divider","colour":"a"}`: `no property "colour"`,
		`{"type":"banner"}`:               `the type is "banner"`,
		actions(button(`"style":"loud"`)): "no style",
		`{"type":"header","text":{"type":"mrkdwn","text":"a"}}`:                `the type is "mrkdwn"`,
		`{"type":"section","text":{"type":"mrkdwn","text":"a","emoji":false}}`: `no property "emoji"`,
	} {
		w := start(t, slacktest.Options{})
		w.call("chat.postMessage", `{"channel":"C1","blocks":[`+blocks+`]}`)
		w.violated(want)
		equal(t, len(w.Messages()), 0)
	}
}

func TestMalformedViewsAreViolations(t *testing.T) {
	for view, want := range map[string]string{
		modal(`"title":`+plain(x(25)), section("a")):                    "view/title",
		modal(titled, times(101, section("a"))):                         "over 100",
		modal(titled+`,"private_metadata":"`+x(3001)+`"`, section("a")): "private_metadata",
		modal(titled, input):                                            "needs submit",
		modal(titled, preformatted(x(250_000))):                         "view_too_large",
	} {
		w := start(t, slacktest.Options{})
		w.open(w.click().TriggerID, view)
		w.violated(want)
		_, open := w.View(dana)
		equal(t, open, false)
	}
}

func TestMarkupIsReadAsSlackWould(t *testing.T) {
	w := start(t, slacktest.Options{})
	for text, want := range map[string]slacktest.Reading{
		"<!channel> <@U1> <!subteam^S1>": {Text: "@channel @U1 @S1", Mentions: []string{"channel", "U1", "S1"}},
		"<https://a.test|b.test>":        {Text: "b.test", Links: []string{"https://a.test"}},
		"map<a,b>":                       {Text: "mapa,b", Links: []string{"a,b"}},
		"&lt;!here&gt; &amp;amp;":        {Text: "<!here> &amp;"},
		"*a* _b_ `c` :tada:":             {Text: "a b c :tada:", Formatting: []string{":tada:", "`c`", "*a*", "_b_"}},
		"snake_case_name 2*3*4":          {Text: "snake_case_name 2*3*4"},
		"<!date^60^{time}|soon>":         {Text: "soon", Dates: []time.Time{time.Unix(60, 0)}},
		x(301):                           {Text: x(301), Folded: true},
	} {
		equal(t, w.post(`"blocks":[`+section(text)+`]`).Reading, want)
		equal(t, w.post(`"blocks":[`+preformatted(text)+`]`).Reading, slacktest.Reading{Text: text, Preformatted: []string{text}})
	}
}

func TestTopLevelTextIsParsedAndUnfurled(t *testing.T) {
	w := start(t, slacktest.Options{})
	const text = `"text":"*a* <!here> https://a.test"`
	m := w.post(text + `,"unfurl_links":false,"blocks":` + buttons)
	equal(t, m.Notification.Text, "a @here https://a.test")
	equal(t, m.Unfurls, []string{"https://a.test"})
	equal(t, w.post(text+`,"unfurl_links":false,"unfurl_media":false`).Unfurls, nil)
	equal(t, w.post(text+`,"mrkdwn":false,"parse":"none"`).Reading, slacktest.Reading{Text: "*a* @here https://a.test", Mentions: []string{"here"}})
}
