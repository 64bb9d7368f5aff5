package approvers

import (
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode"
)

func TestVisible(t *testing.T) {
	for text, want := range map[string]string{
		"map<a,b> <!channel> ``` 日本語 é 🙂":           "map<a,b> <!channel> ``` 日本語 é 🙂",
		"{\n\t\"a\": 1\n}":                          "{\n\t\"a\": 1\n}",
		"pay\u202Eevil":                             "pay⟨U+202E⟩evil",
		"a\u200Bb\U000E0100":                        "a⟨U+200B⟩b⟨U+E0100⟩",
		"a" + strings.Repeat("\u00A0", 500) + "b":   "a⟨U+00A0×500⟩b",
		"a" + strings.Repeat(" ", 500) + "b":        "a⟨U+0020×500⟩b",
		"a" + strings.Repeat("\n", 60) + "b":        "a⟨U+000A×60⟩b",
		"\x1b[2Kok\r\u009b":                         "⟨U+001B⟩[2Kok⟨U+000D⟩⟨U+009B⟩",
		"a \nb\n":                                   "a⟨U+0020⟩\nb⟨U+000A⟩",
		"\u3164\u2800\u034F":                        "⟨U+3164⟩⟨U+2800⟩⟨U+034F⟩",
		"a\xffb":                                    "a⟨0xFF⟩b",
		"⟨U+202E⟩":                                  "⟨U+27E8⟩U+202E⟩",
		"e" + strings.Repeat("\u0301", 40) + "\x00": "e⟨U+0301×40⟩⟨U+0000⟩",
	} {
		if got := Visible(text); got != want {
			t.Errorf("Visible(%.40q) = %q, want %q", text, got, want)
		}
	}
	if got := VisibleLine("a\nb\tc"); got != "a⟨U+000A⟩b⟨U+0009⟩c" {
		t.Errorf("VisibleLine = %q", got)
	}
}

var mark = regexp.MustCompile(`⟨(U\+|0x)([0-9A-F]+)(?:×(\d+))?⟩`)

func readBack(shown string) string {
	return mark.ReplaceAllStringFunc(shown, func(m string) string {
		parts := mark.FindStringSubmatch(m)
		code, _ := strconv.ParseInt(parts[2], 16, 32)
		if parts[1] == "0x" {
			return string([]byte{byte(code)})
		}
		count, _ := strconv.Atoi(parts[3])
		return strings.Repeat(string(rune(code)), max(1, count))
	})
}

func checkVisible(t *testing.T, text string) {
	shown := Visible(text)
	if back := readBack(shown); back != text {
		t.Fatalf("%q is shown as %q, which reads as %q", text, shown, back)
	}
	if strings.ContainsFunc(shown, func(r rune) bool { return r != '\n' && r != '\t' && !unicode.IsPrint(r) }) {
		t.Fatalf("%q is shown as %q", text, shown)
	}
}

func TestEveryByteCanBeReadBack(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	pieces := []string{"a", " ", "\n", "\t", "\r", "⟨", "⟩", "U+0041", "×2", "\u202E", "\u0301", "\xff", "\xe2\x9f", "\uFFFD", "🙂"}
	for range 5000 {
		var text strings.Builder
		for range random.IntN(12) {
			text.WriteString(strings.Repeat(pieces[random.IntN(len(pieces))], 1+random.IntN(2)*random.IntN(40)))
		}
		checkVisible(t, text.String())
	}
}

func FuzzVisible(f *testing.F) {
	f.Add("a\u202E \n⟨U+0041⟩\xff")
	f.Fuzz(checkVisible)
}

func TestNoValuePassesForALineOfTheCard(t *testing.T) {
	const forged = "x\nVote:            ana approved\x1b[1A"
	card := Card{
		Headline: forged, Status: forged, Warnings: []string{forged}, Task: forged, Reason: forged,
		Fields: []Field{{Name: forged, Value: forged}, {Name: "Body", Value: strings.Repeat("word ", 1000) + "last"}},
	}
	text := card.Text(time.UTC)
	if strings.Contains(text, "\nVote:") || strings.Contains(text, "\x1b") || !strings.HasSuffix(text, "word last\n") {
		t.Errorf("the card reads:\n%s", text)
	}
}
