package scrub

import (
	"encoding/base64"
	"errors"
	"io"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"
)

const secret = `p@ss/w+rd="é🙂" &x~?>`

func TestSpellingsThatEncodersProduce(t *testing.T) {
	s := New(secret)
	for _, echo := range []string{
		secret,
		`p@ss\/w+rd\u003D\"\u00e9\ud83d\ude42\" \u0026x~?\u003e`,
		`p@ss\\\/w+rd=\\\"\\u00e9🙂\\\" &x~?>`,
		`p&#64;ss&#x2F;w&plus;rd&#061;&quot;&#233;&#x1f642;&#34; &amp;x~?&gt;`,
		`p@ss/w+rd=\u0026#34;é🙂\u0026#34; \u0026amp;x~?\u0026gt;`,
		`%70%40ss%2fw%2Brd=%22%c3%A9🙂"%20&x~?>`,
		url.QueryEscape(secret),
		url.QueryEscape(url.QueryEscape(secret)),
	} {
		if got := s.String("<" + echo + ">"); got != "<"+Marker+">" {
			t.Errorf("%s became %s", echo, got)
		}
	}
}

func TestBase64AtEveryAlignment(t *testing.T) {
	s := New(secret)
	for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
		for _, before := range []string{"", "a", "ab", "Bearer "} {
			echo := encoding.EncodeToString([]byte(before + secret + "!"))
			for _, echo := range []string{echo, url.QueryEscape(echo)} {
				if left, right, found := strings.Cut(s.String(echo), Marker); !found || len(left) > len(before)*4/3+1 || len(right) > 10 {
					t.Errorf("%s became %s", echo, s.String(echo))
				}
			}
		}
	}
}

func TestOnlyAPossibleBeginningIsHeldBack(t *testing.T) {
	s, errStalled := New("sk_live_12345"), errors.New("stalled")
	for sent, want := range map[string]string{
		"data: 1\n\n": "data: 1\n\n", "a sk_li": "a ", "a sk_lo": "a sk_lo", "a %7": "a ", "a %0": "a %0", `a s\u006`: "a ",
	} {
		got, err := io.ReadAll(s.Reader(io.MultiReader(strings.NewReader(sent), iotest.ErrReader(errStalled)), Framed))
		if string(got) != want || !errors.Is(err, errStalled) {
			t.Errorf("%q gave %q, %v", sent, got, err)
		}
	}
}

func TestASpellingLongerThanTheBuffer(t *testing.T) {
	s := New("<" + strings.Repeat("ab", 4000) + ">")
	got, err := io.ReadAll(s.Reader(strings.NewReader("1<"+strings.Repeat(`\u0061\u0062`, 4000)+">2"), Framed))
	if string(got) != "1"+Marker+"2" || err != nil {
		t.Errorf("got %.40q, %v", got, err)
	}
}

// naive tries every spelling of every form at every offset.
func naive(secret, text string) string {
	known := map[rune][]string{}
	var longest func(pattern []rune, text string) int
	longest = func(pattern []rune, text string) int {
		if len(pattern) == 0 {
			return 0
		}
		if known[pattern[0]] == nil {
			known[pattern[0]] = spellings(pattern[0])
		}
		best := -1
		for _, s := range known[pattern[0]] {
			if len(text) >= len(s) && text[0] == s[0] && asciiLower(text[1:len(s)]) == s[1:] {
				if rest := longest(pattern[1:], text[len(s):]); rest >= 0 {
					best = max(best, len(s)+rest)
				}
			}
		}
		return best
	}
	var out strings.Builder
	for patterns := forms(secret); text != ""; {
		length := 0
		for _, pattern := range patterns {
			length = max(length, longest([]rune(pattern), text))
		}
		if length > 0 {
			out.WriteString(Marker)
		} else {
			out.WriteByte(text[0])
		}
		text = text[max(length, 1):]
	}
	return out.String()
}

func asciiLower(s string) string {
	b := []byte(s)
	for i := range b {
		b[i] = lower(b[i])
	}
	return string(b)
}

// chopped cuts its text into reads of at most size bytes.
type chopped struct {
	io.Reader
	size int
}

func (c chopped) Read(p []byte) (int, error) { return c.Reader.Read(p[:min(len(p), c.size)]) }

func agreeWithNaive(t *testing.T, secret, text string, size int) {
	s, want := New(secret), naive(secret, text)
	streamed, err := io.ReadAll(chopped{s.Reader(chopped{strings.NewReader(text), size}, Framed), size + 2})
	if whole := s.String(text); whole != want || string(streamed) != want || err != nil {
		t.Fatalf("secret %q in %q:\n   whole %q\nstreamed %q, %v\n    want %q", secret, text, whole, streamed, err, want)
	}
}

func TestAgreesWithANaiveScrubber(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	letters := []rune(`aab25u%\&/+ ;"`)
	for round := range 1500 {
		runes := make([]rune, 1+random.IntN(7))
		for i := range runes {
			runes[i] = letters[random.IntN(len(letters))]
		}
		if round%50 == 0 {
			runes = append(runes, 'é', '🙂')
		}
		patterns := forms(string(runes))
		var text strings.Builder
		for range 6 {
			pattern := []rune(patterns[random.IntN(len(patterns))*random.IntN(2)])
			for _, r := range pattern[:min(len(pattern), random.IntN(2*len(pattern)+1))] {
				ways := append(spellings(r), string(r), string(r), string(r))
				text.WriteString(ways[random.IntN(len(ways))])
			}
			text.WriteString(string(letters[:random.IntN(2)]))
		}
		agreeWithNaive(t, string(runes), text.String(), 1+random.IntN(20))
	}
}

func FuzzScrub(f *testing.F) {
	f.Add("a/b=c", `x a\/b%3Dc YS9iPWM= a&#47;b`, uint8(0))
	f.Add(`%\&`, `%25\\&amp;%\&`, uint8(2))
	f.Fuzz(func(t *testing.T, secret, text string, size uint8) {
		if secret == "" || len(secret) > 8 || len(text) > 200 || !utf8.ValidString(secret) {
			t.Skip()
		}
		agreeWithNaive(t, secret, text, int(size)+1)
	})
}

func BenchmarkReader(b *testing.B) {
	s := New("sk_live_4eC39HqLyjWDarjtT1zdp7dc")
	for name, piece := range map[string]string{
		"json":    `{"id":"ch_3MmlLrLkdIwHu7ix0snN0B15","status":"succeeded","url":"https:\/\/example.com\/a?b=c%20d"},`,
		"escapes": `\u4e2d\u6587\u003c\\n&#39;%2F`,
	} {
		b.Run(name, func(b *testing.B) {
			text := strings.Repeat(piece, 1<<20/len(piece))
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				if n, err := io.Copy(io.Discard, s.Reader(strings.NewReader(text), Framed)); int(n) != len(text) || err != nil {
					b.Fatal(n, err)
				}
			}
		})
	}
}
