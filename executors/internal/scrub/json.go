package scrub

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"io"
	"strconv"
)

// JSON returns a document without secrets, as strictly valid JSON with its
// numbers as written. It mends invalid Unicode and numbers repeated keys. It
// returns nil if the document is malformed, or a secret spans several values.
func (s *Scrubber) JSON(document jsontext.Value) jsontext.Value {
	if !s.holds(document) && document.IsValid() && !s.holdsInString(document) {
		return document
	}
	var out bytes.Buffer
	decoder := jsontext.NewDecoder(bytes.NewBuffer(document), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	encoder := jsontext.NewEncoder(&out)
	for {
		token, err := decoder.ReadToken()
		if _, values := decoder.StackIndex(0); errors.Is(err, io.EOF) && values == 1 && !s.holds(out.Bytes()) {
			return bytes.TrimSpace(out.Bytes())
		}
		if err != nil || s.writeToken(encoder, token) != nil {
			return nil
		}
	}
}

func (s *Scrubber) writeToken(encoder *jsontext.Encoder, token jsontext.Token) error {
	switch kind := token.Kind(); {
	case kind == '0' && s.holds([]byte(token.String())):
		return encoder.WriteToken(jsontext.String(Marker))
	case kind != '"':
		return encoder.WriteToken(token)
	}
	// Invalid Unicode is replaced, which is all that the error says.
	quoted, _ := jsontext.AppendQuote(nil, s.String(token.String()))
	if s.holds(quoted) {
		// An escape and what follows it can spell a secret.
		quoted = []byte(`"` + Marker + `"`)
	}
	err := encoder.WriteValue(quoted)
	if errors.Is(err, jsontext.ErrDuplicateName) {
		_, tokens := encoder.StackIndex(encoder.StackDepth())
		err = encoder.WriteValue(append(quoted[:len(quoted)-1], " ("+strconv.FormatInt(tokens/2+1, 10)+`)"`...))
	}
	return err
}

// holdsInString looks beneath a valid document's own escapes, which would
// otherwise use up one of the two layers that a secret is found under.
func (s *Scrubber) holdsInString(document jsontext.Value) bool {
	if s == nil || !bytes.Contains(document, []byte(`\\`)) && !bytes.Contains(document, []byte(`\u`)) {
		return false
	}
	for decoder := jsontext.NewDecoder(bytes.NewBuffer(document)); ; {
		token, err := decoder.ReadToken()
		if err != nil {
			return false
		}
		if token.Kind() == '"' && s.holds([]byte(token.String())) {
			return true
		}
	}
}

func (s *Scrubber) holds(data []byte) bool {
	if s == nil {
		return false
	}
	_, secret := s.next(data, true)
	return secret > 0
}
