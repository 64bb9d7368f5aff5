package httpreq

import (
	"iter"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/countersign-dev/countersign/executors/internal/protocol"
)

// mostParams bounds the work that one request can ask of policy.
const mostParams = 10_000

// An entry is a name with its values in the order given.
type entry struct {
	name   string
	values []string
}

// params are named values with distinct names.
type params []entry

// A source is a place that holds params.
type source struct {
	noun, place string
	malformed   Kind
}

var (
	inQuery = source{"query", "path", malformedQuery}
	inForm  = source{"form", "body", unparsedBody}
)

// find returns the values of name, in whatever case it was written.
func (p params) find(name string) []string {
	var found []string
	for _, e := range p {
		if strings.EqualFold(e.name, name) {
			found = append(found, e.values...)
		}
	}
	return found
}

// pairs yields the names and values of a query or a form, still encoded.
func pairs(encoded string) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for pair := range strings.SplitSeq(encoded, "&") {
			if name, value, _ := strings.Cut(pair, "="); pair != "" && !yield(name, value) {
				return
			}
		}
	}
}

// decodeParam always returns UTF-8, and reports whether it had to guess.
func decodeParam(encoded string) (decoded string, wellFormed bool) {
	decoded, wellFormed = unescape(strings.ReplaceAll(encoded, "+", " "))
	if !utf8.ValidString(decoded) {
		return strings.ToValidUTF8(decoded, string(utf8.RuneError)), false
	}
	return decoded, wellFormed
}

func (r *Request) readParams(encoded string, from source, rules *Rules) (params, error) {
	if encoded == "" {
		return nil, nil
	}
	if strings.Contains(encoded, ";") {
		r.doubt(parameterSemicolon, "The %s holds a semicolon, which some targets read as a separator.", from.noun)
	}
	if name := rules.CredentialParameter; name != "" && setsParameter(encoded, name) {
		return nil, protocol.Invalid(from.place, "the parameter %q carries the target's credential, which Countersign adds; remove it", name)
	}
	list, index, count := params{}, map[string]int{}, 0
	for name, value := range pairs(encoded) {
		if count++; count > mostParams {
			r.doubt(tooManyParameters, "The %s has more than %d parameters, and policy sees only the first of them.", from.noun, mostParams)
			break
		}
		name, nameOK := decodeParam(name)
		value, valueOK := decodeParam(value)
		if !nameOK || !valueOK {
			r.doubt(from.malformed, "The %s parameter %.60q is not well-formed percent-encoded UTF-8.", from.noun, name)
		}
		at, seen := index[name]
		if !seen {
			at, list = len(list), append(list, entry{name: name})
			index[name] = at
		}
		list[at].values = append(list[at].values, value)
	}
	r.doubtNames(list, from)
	return list, nil
}

// setsParameter reports whether any target could find the parameter name in encoded.
func setsParameter(encoded, name string) bool {
	name = plainName(name)
	for written := range pairs(strings.ReplaceAll(encoded, ";", "&")) {
		decoded, _ := decodeParam(written)
		if decoded = strings.TrimSpace(decoded); plainName(decoded) == name || plainName(baseName(decoded)) == name {
			return true
		}
	}
	return false
}

// doubtNames looks for names that a target could merge, or take as an order.
func (r *Request) doubtNames(list params, from source) {
	seen := make(map[string]string, len(list))
	for _, e := range list {
		key := fold(e.name)
		if other, clash := seen[key]; clash && other != e.name {
			r.doubt(keyCase, "The %s parameters %.60q and %.60q differ only in case.", from.noun, other, e.name)
		}
		seen[key] = e.name
		if strings.IndexAny(e.name, " []") == 0 || strings.ContainsFunc(e.name, unicode.IsControl) {
			r.doubt(ambiguousName, "Some targets trim the name of the %s parameter %.60q.", from.noun, e.name)
		}
		r.doubtOverride(baseName(e.name))
	}
	for _, e := range list {
		if base := baseName(e.name); base != e.name {
			if other, clash := seen[fold(base)]; clash {
				r.doubt(ambiguousName, "The %s parameters %.60q and %.60q are one name to some targets.", from.noun, other, e.name)
			}
		}
	}
}

var methodOverrides = []string{"-method", "-httpmethod", "x-http-method", "x-http-method-override", "x-method-override"}

func (r *Request) doubtOverride(name string) {
	if len(name) <= len("x-http-method-override") && slices.Contains(methodOverrides, plainName(name)) {
		r.doubt(methodOverride, "%.60q asks the target to use another method than %s.", name, r.method)
	}
}

// doubtOverlap looks for names in both the query and the body: frameworks merge
// the two, and disagree about which wins.
func (r *Request) doubtOverlap(members params) {
	if len(r.query) == 0 || len(members) == 0 {
		return
	}
	inQuery := make(map[string]bool, len(r.query))
	for _, e := range r.query {
		inQuery[fold(baseName(e.name))] = true
	}
	for _, e := range members {
		if name := baseName(e.name); inQuery[fold(name)] {
			r.doubt(queryAndBody, "%.60q is in both the query and the body, and a target may use either.", name)
		}
	}
}

// baseName returns "a" for "a[b][]".
func baseName(name string) string {
	base, _, _ := strings.Cut(name, "[")
	return base
}

// plainName is name in lower case with "-" for all ASCII punctuation, since CGI
// and its heirs read "X_Key", "x.key" and "x-key" as one.
func plainName(name string) string {
	return strings.Map(func(c rune) rune {
		if c = foldRune(c); c >= utf8.RuneSelf || 'a' <= c && c <= 'z' || '0' <= c && c <= '9' {
			return c
		}
		return '-'
	}, name)
}

// fold gives one spelling to all names that differ only in case.
func fold(name string) string { return strings.Map(foldRune, name) }

func foldRune(c rune) rune {
	if c < utf8.RuneSelf {
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		return c
	}
	least := c
	for next := unicode.SimpleFold(c); next != c; next = unicode.SimpleFold(next) {
		least = min(least, next)
	}
	// Java and .NET also merge the dotless and dotted i, which folding keeps apart.
	return unicode.ToLower(unicode.ToUpper(least))
}
