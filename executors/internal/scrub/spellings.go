package scrub

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode/utf16"
	"unicode/utf8"
)

// shortestBase64 keeps a tiny secret from matching everywhere.
const shortestBase64 = 4

// forms returns the secret, and those characters of its base64 that depend on
// it alone, at each of the three places where it can fall in a longer text.
func forms(secret string) []string {
	all := []string{secret}
	for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
		for before := range 3 {
			encoded := encoding.EncodeToString(append(make([]byte, before), secret...))
			from, to := (before*8+5)/6, (before+len(secret))*8/6
			if to-from >= shortestBase64 {
				all = append(all, encoded[from:to])
			}
		}
	}
	return all
}

var namedEscapes = map[rune][]string{
	'"': {`\"`, "&quot;"}, '\\': {`\\`, "&bsol;"}, '/': {`\/`, "&sol;"}, '\'': {`\'`, "&apos;"},
	'\b': {`\b`}, '\f': {`\f`}, '\n': {`\n`}, '\r': {`\r`}, '\t': {`\t`}, ' ': {"+"},
	'&': {"&amp;"}, '<': {"&lt;"}, '>': {"&gt;"}, '+': {"&plus;"}, '=': {"&equals;"},
	'!': {"&excl;"}, '#': {"&num;"}, '$': {"&dollar;"}, '%': {"&percnt;"}, '(': {"&lpar;"}, ')': {"&rpar;"},
	'*': {"&ast;"}, ',': {"&comma;"}, '.': {"&period;"}, ':': {"&colon;"}, ';': {"&semi;"}, '?': {"&quest;"},
	'@': {"&commat;"}, '[': {"&lsqb;", "&lbrack;"}, ']': {"&rsqb;", "&rbrack;"}, '^': {"&hat;"}, '_': {"&lowbar;"},
	'`': {"&grave;"}, '{': {"&lcub;", "&lbrace;"}, '|': {"&vert;"}, '}': {"&rcub;", "&rbrace;"},
}

// outerLayers escape text that is already escaped, as JSON inside JSON or a
// URL inside a URL does.
var outerLayers = []*strings.Replacer{
	strings.NewReplacer(`\`, `\\`, `"`, `\"`),
	strings.NewReplacer(`\`, `\\`, `/`, `\/`, `&`, `\u0026`),
	strings.NewReplacer(`%`, "%25", `\`, "%5c", `/`, "%2f", `"`, "%22", `&`, "%26", `#`, "%23", `;`, "%3b", `+`, "%2b"),
	strings.NewReplacer(`&`, "&amp;", `"`, "&quot;"),
}

// spellings returns the ways to write r. All but a spelling's first byte may
// also come in upper case.
func spellings(r rune) []string {
	var percent, unicode string
	for _, b := range []byte(string(r)) {
		percent += fmt.Sprintf("%%%02x", b)
	}
	for _, unit := range utf16.AppendRune(nil, r) {
		unicode += fmt.Sprintf(`\u%04x`, unit)
	}
	escapes := append([]string{percent, unicode}, namedEscapes[r]...)
	for _, format := range []string{"&#%d;", "&#%03d;", "&#x%x;", "&#x%04x;"} {
		escapes = append(escapes, fmt.Sprintf(format, r))
	}
	all := append([]string{string(r)}, escapes...)
	for _, layer := range outerLayers {
		for _, escape := range escapes {
			all = append(all, layer.Replace(escape))
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// An alphabet is a trie of spellings, indexed by their first byte.
type alphabet [256]*node

type node struct {
	edges    []byte
	children []*node
	// spelled are the characters with a spelling that ends here, and ahead
	// those with one that goes on.
	spelled, ahead []rune
}

var asciiAlphabet = sync.OnceValue(func() *alphabet { return newAlphabet(nil) })

// alphabetFor returns an alphabet that covers text.
func alphabetFor(text string) *alphabet {
	extra := slices.DeleteFunc([]rune(text), func(r rune) bool { return r < utf8.RuneSelf })
	if len(extra) == 0 {
		return asciiAlphabet()
	}
	return newAlphabet(extra)
}

func newAlphabet(extra []rune) *alphabet {
	a := new(alphabet)
	for r := range rune(utf8.RuneSelf) {
		a.add(r)
	}
	for _, r := range extra {
		a.add(r)
	}
	return a
}

func (a *alphabet) add(r rune) {
	for _, spelling := range spellings(r) {
		if a[spelling[0]] == nil {
			a[spelling[0]] = new(node)
		}
		n := a[spelling[0]]
		for _, b := range []byte(spelling[1:]) {
			n.ahead = include(n.ahead, r)
			if n.child(b) == nil {
				n.edges, n.children = append(n.edges, b), append(n.children, new(node))
			}
			n = n.child(b)
		}
		n.spelled = include(n.spelled, r)
	}
}

func (n *node) child(b byte) *node {
	if i := slices.Index(n.edges, lower(b)); i >= 0 {
		return n.children[i]
	}
	return nil
}

func include[T comparable](set []T, member T) []T {
	if slices.Contains(set, member) {
		return set
	}
	return append(set, member)
}

func lower[T byte | rune](c T) T {
	if 'A' <= c && c <= 'Z' {
		return c + 'a' - 'A'
	}
	return c
}
