package envelope

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"io"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"
)

const (
	maxDepth       = 32
	maxSafeInteger = 1<<53 - 1
)

var rejectUnknown = json.RejectUnknownMembers(true)

// canonicalize rewrites document in place.
func canonicalize(document jsontext.Value) (jsontext.Value, error) {
	if _, err := inspect(document, ""); err != nil {
		return nil, err
	}
	if err := document.Canonicalize(); err != nil {
		return nil, classify(err)
	}
	return document, nil
}

// A scanner is a decoder with its input, kept for reuse.
type scanner struct {
	input   bytes.Buffer
	decoder jsontext.Decoder
}

var scanners = sync.Pool{New: func() any { return new(scanner) }}

// inspect refuses the first thing that the profile forbids in the value that
// starts document, whose place in the action is root. If sorted is true, the
// members of every object are certainly in RFC 8785's order.
func inspect(document []byte, root jsontext.Pointer) (sorted bool, err error) {
	s := scanners.Get().(*scanner)
	defer scanners.Put(s)
	s.input = *bytes.NewBuffer(document)
	s.decoder.Reset(&s.input)
	decoder, above := &s.decoder, strings.Count(string(root), "/")

	// previous has the latest member name at each depth.
	var previous [maxDepth + 1][]byte
	for sorted = true; ; {
		start := decoder.InputOffset()
		token, err := decoder.ReadToken()
		if err != nil {
			return false, classify(err)
		}
		depth := decoder.StackDepth()
		if above+depth > maxDepth {
			return false, TooDeep.because("more than %d levels", maxDepth)
		}
		switch literal := document[start:decoder.InputOffset()]; token.Kind() {
		case '0':
			if number := token.String(); !safeInteger(number) {
				return false, UnsafeNumber.because("%.40s at %q is not a plain integer within ±(2^53-1)", number, root+decoder.StackPointer())
			}
		case '"':
			if parent, count := decoder.StackIndex(depth); parent == '{' && count%2 == 1 {
				name := literal[bytes.IndexByte(literal, '"')+1 : len(literal)-1]
				sorted = sorted && sortsAsBytes(name) && (count == 1 || bytes.Compare(previous[depth], name) < 0)
				previous[depth] = name
			}
		}
		if depth == 0 {
			return sorted, nil
		}
	}
}

// sortsAsBytes reports whether name is ASCII without escapes. Among such names
// the order of bytes is that of UTF-16 code units, which RFC 8785 sorts by.
func sortsAsBytes[Text string | []byte](name Text) bool {
	for i := range len(name) {
		if name[i] >= utf8.RuneSelf || name[i] == '\\' {
			return false
		}
	}
	return true
}

func safeInteger(literal string) bool {
	n, err := strconv.ParseInt(literal, 10, 64)
	return err == nil && literal != "-0" && -maxSafeInteger <= n && n <= maxSafeInteger
}

func classify(err error) error {
	syntax, syntactic := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case errors.Is(err, jsontext.ErrDuplicateName):
		return DuplicateKey.because("%v", err)
	case errors.Is(err, json.ErrUnknownName):
		return UnknownField.because("%v", err)
	case syntactic && aboutUnicode(syntax):
		return InvalidUnicode.because("%v", err)
	case syntactic, errors.Is(err, io.EOF):
		return Syntax.because("%v", err)
	}
	return InvalidField.because("%v", err)
}

// aboutUnicode reads the message because jsontext exports no value for these
// errors. It leaves out the pointer, whose words the document's author chose.
func aboutUnicode(err *jsontext.SyntacticError) bool {
	cause := err.Err.Error()
	return strings.Contains(cause, "invalid UTF-8") || strings.Contains(cause, "surrogate")
}
