package httpreq

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/countersign-dev/countersign/executors/internal/protocol"
	"github.com/countersign-dev/countersign/internal/strictjson"
)

// largestExponent is that of a float64.
const largestExponent = 308

var errTooDeep = errors.New("too deep")

// A scanner walks a JSON document once, without building its values.
type scanner struct {
	source  bytes.Buffer
	decoder jsontext.Decoder
	seed    maphash.Seed
	// keys are those of the objects that are still open.
	keys           []key
	unquoted, fold []byte

	request  *Request
	document []byte
	content  content
	isBatch  bool
}

// A key is the hash of a folded name, and where the name stands in the document.
type key struct {
	hash     uint64
	from, to int
}

var scanners = sync.Pool{New: func() any { return &scanner{seed: maphash.MakeSeed()} }}

// readJSON takes a body that is not JSON at all as a doubt, if it was declared to be.
func (r *Request) readJSON(maxDepth int, declared bool) (content, error) {
	found, err := r.scanJSON(r.content, maxDepth, declared)
	if err != nil {
		return content{}, protocol.Invalid("body", "%v", err)
	}
	if r.isJSON = found.valid; !r.isJSON && declared {
		r.doubt(unparsedBody, "The body is declared as JSON but does not parse after byte %d.", found.end)
	}
	return found.content, nil
}

// A scan is what one document turned out to be.
type scan struct {
	content
	valid bool
	// end is where the parser stopped in a document that is not valid.
	end int64
}

// scanJSON fails on JSON that parsers read differently.
func (r *Request) scanJSON(document []byte, maxDepth int, declared bool) (scan, error) {
	s := scanners.Get().(*scanner)
	defer s.release()
	s.request, s.document, s.source = r, document, *bytes.NewBuffer(document)
	s.decoder.Reset(&s.source)
	s.isBatch = s.decoder.PeekKind() == '['
	doubtsBefore := len(r.doubts)
	err := s.value(maxDepth)
	end := s.decoder.InputOffset()
	switch {
	case err == nil && len(bytes.TrimLeft(document[end:], jsonSpace)) == 0:
		return scan{content: s.content, valid: true}, nil
	case errors.Is(err, errTooDeep):
		return scan{}, fmt.Errorf("the JSON nests deeper than %d levels at byte %d; flatten it", maxDepth, end)
	case errors.Is(err, jsontext.ErrDuplicateName):
		return scan{}, fmt.Errorf("in its JSON, %w; give each key once", strictjson.Explain(err, ""))
	case aboutUnicode(err) && (declared || looksLikeJSON(document)):
		return scan{}, fmt.Errorf("in its JSON, %w; send valid Unicode", strictjson.Explain(err, ""))
	}
	r.doubts = r.doubts[:doubtsBefore]
	return scan{end: end}, nil
}

// aboutUnicode reads the message because jsontext exports no value for these errors.
func aboutUnicode(err error) bool {
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	return ok && (strings.Contains(syntax.Err.Error(), "UTF-8") || strings.Contains(syntax.Err.Error(), "surrogate"))
}

// release lets go of the body before the scanner is kept.
func (s *scanner) release() {
	s.request, s.document, s.content, s.source, s.keys = nil, nil, content{}, bytes.Buffer{}, s.keys[:0]
	s.decoder.Reset(&s.source)
	scanners.Put(s)
}

// value reads one value that may nest this many levels.
func (s *scanner) value(levels int) error {
	kind := s.decoder.PeekKind()
	if kind != '{' && kind != '[' {
		literal, err := s.decoder.ReadValue()
		if err == nil && kind == '0' {
			s.number(literal)
		}
		return err
	}
	if levels <= 0 {
		return errTooDeep
	}
	if _, err := s.decoder.ReadToken(); err != nil {
		return err
	}
	first := len(s.keys)
	for next := s.decoder.PeekKind(); next != '}' && next != ']'; next = s.decoder.PeekKind() {
		var err error
		if kind == '{' {
			err = s.member(levels - 1)
		} else {
			err = s.value(levels - 1)
		}
		if err != nil {
			return err
		}
	}
	s.compareKeys(s.keys[first:])
	s.keys = s.keys[:first]
	_, err := s.decoder.ReadToken()
	return err
}

func (s *scanner) member(levels int) error {
	quoted, err := s.decoder.ReadValue()
	if err != nil {
		return err
	}
	end := int(s.decoder.InputOffset())
	name := s.name(quoted)
	s.keys = append(s.keys, key{maphash.Bytes(s.seed, s.fold), end - len(quoted), end})
	if string(name) == "__proto__" || bytes.IndexByte(name, 0) >= 0 {
		s.request.doubt(ambiguousName, "Some JSON parsers give the key %.60q another meaning.", name)
	}
	switch depth := s.decoder.StackDepth(); {
	case depth == 1:
		return s.topMember(string(name), levels)
	case depth == 2 && s.isBatch && string(s.fold) == "query":
		query, err := s.text(levels)
		s.content.batch = append(s.content.batch, query)
		return err
	}
	return s.value(levels)
}

func (s *scanner) topMember(name string, levels int) (err error) {
	s.request.doubtOverride(name)
	member := entry{name: name}
	if mattersToGraphQL(name) && s.decoder.PeekKind() != 'n' {
		member.values = make([]string, 1)
		member.values[0], err = s.text(levels)
	} else {
		err = s.value(levels)
	}
	if member.values != nil || len(s.request.query) > 0 {
		s.content.members = append(s.content.members, member)
	}
	return err
}

// text reads a value, and returns a string's content or any other value's JSON.
func (s *scanner) text(levels int) (string, error) {
	from := s.decoder.InputOffset()
	if err := s.value(levels); err != nil {
		return "", err
	}
	literal := bytes.TrimLeft(s.document[from:s.decoder.InputOffset()], jsonSpace+":")
	if literal[0] != '"' {
		return string(literal), nil
	}
	unquoted, err := jsontext.AppendUnquote(nil, literal)
	return string(unquoted), err
}

// name returns the content of a valid quoted name, and leaves its folded
// spelling in s.fold. Both last until the next call.
func (s *scanner) name(quoted []byte) []byte {
	name := quoted[1 : len(quoted)-1]
	if bytes.IndexByte(name, '\\') >= 0 {
		s.unquoted, _ = jsontext.AppendUnquote(s.unquoted[:0], quoted)
		name = s.unquoted
	}
	folded := s.fold[:0]
	for _, c := range string(name) {
		folded = utf8.AppendRune(folded, foldRune(c))
	}
	s.fold = folded
	return name
}

// compareKeys reports the first name that differs from an earlier one only in
// case. The decoder has already refused equal ones.
func (s *scanner) compareKeys(keys []key) {
	slices.SortFunc(keys, func(a, b key) int { return cmp.Or(cmp.Compare(a.hash, b.hash), a.from-b.from) })
	var earlier, later *key
	for i := 1; i < len(keys); i++ {
		if keys[i-1].hash == keys[i].hash && (later == nil || keys[i].from < later.from) {
			earlier, later = &keys[i-1], &keys[i]
		}
	}
	if later != nil {
		first := string(s.name(s.document[earlier.from:earlier.to]))
		s.request.doubt(keyCase, "The JSON keys %.60q and %.60q differ only in case.", first, s.name(s.document[later.from:later.to]))
	}
}

func (s *scanner) number(literal []byte) {
	at := slices.IndexFunc(literal, func(b byte) bool { return b == 'e' || b == 'E' })
	if at < 0 {
		return
	}
	if exponent, err := strconv.Atoi(string(literal[at+1:])); err != nil || exponent > largestExponent || exponent < -largestExponent {
		s.request.doubt(numberRange, "A target may read the JSON number %.60s as zero or infinity.", literal)
	}
}
