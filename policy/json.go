package policy

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"sync"

	"github.com/open-policy-agent/opa/v1/ast"
)

// mostTerms bounds the memory of one decision. A term takes over a hundred bytes,
// and a payload can hold one in every two.
const mostTerms = 300_000

var errTooManyTerms = fmt.Errorf("the rules read more than %d names and values of this request; send less in one action", mostTerms)

// A parser builds OPA's values straight from JSON, keeping numbers as written.
type parser struct {
	source  bytes.Buffer
	decoder jsontext.Decoder
	// room is how many more terms may be built.
	room int
}

var parsers = sync.Pool{New: func() any { return new(parser) }}

// parseView builds the selected part of an executor's view.
func parseView(view jsontext.Value, s *selection) (*ast.Term, error) {
	p := parsers.Get().(*parser)
	defer parsers.Put(p)
	p.room = mostTerms
	// The executor has looked for duplicates; a second search would double the cost.
	return p.parse(view, s, jsontext.AllowDuplicateNames(true))
}

func parseJSON(text []byte) (ast.Value, error) {
	term, err := (&parser{room: math.MaxInt}).parse(text, everything, jsontext.AllowDuplicateNames(false))
	if err != nil {
		return nil, err
	}
	return term.Value, nil
}

func (p *parser) parse(text []byte, s *selection, options jsontext.Options) (*ast.Term, error) {
	p.source = *bytes.NewBuffer(text)
	p.decoder.Reset(&p.source, options)
	defer func() {
		// A pooled parser must not keep a payload alive.
		p.source = bytes.Buffer{}
		p.decoder.Reset(&p.source)
	}()
	term, err := p.value(s)
	if errors.Is(err, io.EOF) {
		return nil, errors.New("the JSON document is empty")
	} else if err != nil {
		return nil, err
	}
	if len(bytes.TrimLeft(text[p.decoder.InputOffset():], " \t\r\n")) > 0 {
		return nil, errors.New("text follows the JSON document")
	}
	return term, nil
}

func (p *parser) value(s *selection) (*ast.Term, error) {
	if p.room--; p.room < 0 {
		return nil, errTooManyTerms
	}
	switch kind := p.decoder.PeekKind(); {
	case kind == '{':
		return p.object(s)
	case kind == '[' && s.whole:
		return p.array()
	}
	raw, err := p.decoder.ReadValue()
	if err != nil {
		return nil, err
	}
	switch raw.Kind() {
	case '[':
		// Only names are looked up here, and no array has any.
		return ast.InternedEmptyArray, nil
	case '"':
		text, err := unquote(raw)
		return ast.StringTerm(string(text)), err
	case '0':
		if !computable(raw) {
			return nil, fmt.Errorf("the number at %.80s has %w", p.decoder.StackPointer(), errHugeNumber)
		}
		return ast.NewTerm(ast.Number(raw)), nil
	case 'n':
		return ast.InternedNullTerm, nil
	}
	return ast.InternedTerm(raw.Kind() == 't'), nil
}

func (p *parser) object(s *selection) (*ast.Term, error) {
	if _, err := p.decoder.ReadToken(); err != nil {
		return nil, err
	}
	object := make(members, 0, 8)
	for p.decoder.PeekKind() != '}' {
		key, selected, err := p.key(s)
		if err != nil {
			return nil, err
		}
		if key == nil {
			if _, err := p.decoder.ReadValue(); err != nil {
				return nil, err
			}
			continue
		}
		p.room--
		value, err := p.value(selected)
		if err != nil {
			return nil, err
		}
		object = append(object, ast.Item(key, value))
	}
	_, err := p.decoder.ReadToken()
	if len(object) == 0 {
		return ast.InternedEmptyObject, err
	}
	return ast.ObjectTerm(object...), err
}

// key reads a member's name, and answers as [selection.field] does, but
// without copying a name that is not wanted.
func (p *parser) key(s *selection) (*ast.Term, *selection, error) {
	raw, err := p.decoder.ReadValue()
	if err != nil {
		return nil, nil, err
	}
	name, err := unquote(raw)
	if s.whole {
		return ast.StringTerm(string(name)), everything, err
	}
	if field := s.fields[string(name)]; field != nil {
		return field.key, field, err
	}
	return nil, nil, err
}

func (p *parser) array() (*ast.Term, error) {
	if _, err := p.decoder.ReadToken(); err != nil {
		return nil, err
	}
	var elements []*ast.Term
	for p.decoder.PeekKind() != ']' {
		element, err := p.value(everything)
		if err != nil {
			return nil, err
		}
		elements = append(elements, element)
	}
	_, err := p.decoder.ReadToken()
	return ast.ArrayTerm(slices.Clip(elements)...), err
}

func unquote(quoted []byte) ([]byte, error) {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1], nil
	}
	return jsontext.AppendUnquote(nil, quoted)
}
