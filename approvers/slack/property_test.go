package slack

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/approvers/slack/slacktest"
)

var alphabets = [][]string{
	{"a", "b", "c", "word ", "0", "\n"},
	{"&", "<", ">", "x"},
	{" ", "\t", "\n", "y"},
	{"é", "世", "😀", "\u0301", `"`, `\`},
	{"\u202e", "\u200b", "\U000E0100", "\u00a0", "\x00", "\xff", "\u2028", "⟨", "⟩", "⟨U+0041⟩", "z"},
	{"<!channel>", "<@U0LEE>", "<https://a.test|b>", "```", "*", ":smile:", "&amp;", " "},
}

type generator struct{ *rand.Rand }

func (g generator) text(longest int) string {
	var out strings.Builder
	alphabet := alphabets[g.IntN(len(alphabets))]
	for size := g.IntN(longest + 1); out.Len() < size; {
		out.WriteString(alphabet[g.IntN(len(alphabet))])
	}
	return out.String()
}

// word is short, except now and then.
func (g generator) word() string {
	if g.IntN(40) == 0 {
		return g.text(6000)
	}
	return g.text(30)
}

func (g generator) action(c *approvers.Card) {
	c.Headline, c.Agent, c.Task, c.Reason, c.Target.Address, c.Target.Trust = g.word(), g.word(), g.word(), g.word(), g.word(), g.word()
	c.Needs[0].Reasons, c.Fields = []string{g.word()}, nil
	for range []int{0, 0, 1, 2, 20}[g.IntN(5)] {
		c.Warnings = append(c.Warnings, g.word())
	}
	longest := []int{20, 300, 1500, 4000, 30_000}[g.IntN(5)]
	for range []int{0, 1, 1, 2, 3, 30}[g.IntN(6)] {
		c.Fields = append(c.Fields, approvers.Field{Name: g.word(), Value: g.text(longest), Derived: g.IntN(5) == 0})
	}
}

// standing changes all that can change while a digest stands.
func (g generator) standing(c *approvers.Card) {
	c.Status, c.Effect, c.Votes = g.text(10_000), "contradicted", nil
	c.Needs = slices.Clone(c.Needs)
	for range g.IntN(300) {
		c.Needs[0].Eligible = append(c.Needs[0].Eligible, g.word())
	}
	for range []int{1, 2, 5, 60}[g.IntN(4)] {
		person := []string{"dana", "slack:" + sam, g.word()}[g.IntN(3)]
		c.Votes = append(c.Votes, approvers.Vote{Person: person, Via: via, Choice: approvers.Approve, Comment: g.text(8000)})
	}
}

var mark = regexp.MustCompile(`⟨(U\+|0x)([0-9A-F]+)(?:×(\d+))?⟩`)

// unmark is what a careful reader does with the marks of [approvers.Visible].
func unmark(shown string) string {
	return mark.ReplaceAllStringFunc(shown, func(m string) string {
		parts := mark.FindStringSubmatch(m)
		code, _ := strconv.ParseInt(parts[2], 16, 32)
		if parts[1] == "0x" {
			return string([]byte{byte(code)})
		}
		count, _ := strconv.Atoi(parts[3])
		return strings.Repeat(string(rune(code)), max(count, 1))
	})
}

var continuation = regexp.MustCompile(`^[^\n]*? \(continued\)(: |\n)`)

// readToApprove returns what a person reads on their way to Approve, if there is one.
func (w *world) readToApprove(m slacktest.Message) (text string, where form) {
	switch m.Labels()[0] {
	case "Approve":
		return m.Text, inMessage
	case "Deny":
		return "", inFile
	}
	defer w.slack.CloseViews(dana)
	for w.click(dana, m, "Review"); ; w.click(dana, w.danasView(), "Next") {
		view := w.danasView()
		page := view.Text[:max(strings.LastIndex(view.Text, "The action continues"), strings.LastIndex(view.Text, "That is all"))]
		// Nobody can see white space at the edge of a page.
		text += strings.TrimSpace(continuation.ReplaceAllString(page, ""))
		if slices.Contains(view.Labels(), "Approve") {
			return text, inPages
		}
	}
}

func TestEveryByteIsReadableOrThereIsNoApprove(t *testing.T) {
	var seen [inFile + 1]int
	for seed := range uint64(300) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			g, w := generator{rand.New(rand.NewPCG(seed, 0))}, newWorld(t, callbacks)
			id, m := w.post(g.action)
			card := w.card(id)
			shown, where := w.readToApprove(m)
			seen[where]++
			if where != inFile {
				read := unmark(shown)
				values := append([]string{card.Headline}, card.Warnings...)
				for _, f := range append(card.Facts(), card.Fields...) {
					if f.Name != approvers.WhoMayApprove || where == inMessage {
						values = append(values, f.Name, f.Value)
					}
				}
				for _, value := range values {
					contains(t, read, value)
				}
			}

			for _, change := range []edit{g.standing, func(c *approvers.Card) { c.Open, c.State = false, "executed" }} {
				w.change(id, change)
				w.must(w.deliver(id).Err)
				if w.card(id).Open {
					equal(t, "buttons after votes", w.slack.Message(m.TS).Labels(), m.Labels()...)
				}
			}
			w.click(lee, m, "Deny")
			w.told(lee, "Not counted")
			for _, document := range w.slack.Documents() {
				if size := len(document.Blocks) + len(document.View); size > budget {
					t.Errorf("sent %d bytes at once", size)
				}
			}
		})
	}
	if slices.Min(seen[:]) < 20 {
		t.Errorf("cards in a message, in pages and in a file: %v; want at least 20 of each", seen)
	}
}

func TestTheFullestMessageHasRoomForEveryUpdate(t *testing.T) {
	w, g := newWorld(t, callbacks), generator{rand.New(rand.NewPCG(1, 0))}
	for _, filler := range []string{"x", "&<>", "😀", "\u202ea"} {
		card := w.card(w.propose())
		for size := 1; ; size += 7 {
			if withBody(strings.Repeat(filler, size))(card); layOut(card).form != inMessage {
				withBody(strings.Repeat(filler, size-7))(card)
				break
			}
		}
		for range 50 {
			g.standing(card)
			if size := len(encode(w.app.drawCard(card, layOut(card), general).Blocks)); size > budget {
				t.Fatalf("filled with %q, an update takes %d bytes", filler, size)
			}
		}
	}
}

func FuzzParseClick(f *testing.F) {
	w := newWorld(f, callbacks)
	_, m := w.post(withBody(strings.Repeat("x", 9000)))
	f.Add([]byte(w.newClick(dana, m, "Deny").Payload()))
	w.click(dana, m, "Review")
	f.Add([]byte(w.newClick(dana, w.danasView(), "Next").Payload()))
	w.click(dana, w.danasView(), "Deny with reason")
	submission, err := w.slack.NewSubmission(dana, w.danasView(), "Deny", "no")
	w.must(err)
	f.Add([]byte(submission.Payload()))
	f.Add([]byte(`{"type":"block_actions","user":{"id":"U1"},"actions":[{"action_id":"approve","value":"a b","action_ts":"1.2"}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := parseClick(data)
		if err != nil {
			return
		}
		_, known := faces[c.verb]
		if !known || !isUserID(c.user) || c.id == "" || c.digest == "" || c.key == "" {
			t.Errorf("accepted an incomplete click: %+v", c)
		}
		if c.submitted && c.verb != deny || c.submitted != c.at.IsZero() || c.view == "" && c.page != 0 {
			t.Errorf("accepted a click that could pass by a check: %+v", c)
		}
	})
}
