package httpreq

import (
	"bytes"
	"encoding/json/jsontext"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors/internal/protocol"
)

// Describe shows all that an action sends. It applies no rule, so an action
// stays readable whatever today's config says.
func Describe(a *envelope.Action, payload []byte) (protocol.Description, error) {
	var d digested
	if err := protocol.Decode(a.Arguments, &d, example); err != nil {
		return protocol.Description{}, err
	}
	if protocol.Bind(payload) != d.Body {
		return protocol.Description{}, protocol.ErrOtherPayload
	}
	path, query, _ := strings.Cut(d.Path, "?")
	headers := sortedHeaders(d.Headers)
	var f fields
	f.literal("Method", d.Method)
	f.literal("URL", a.Target.Address+d.Path)
	if decoded, _ := unescape(path); decoded != path {
		f.derived("Path, decoded", strings.ToValidUTF8(decoded, string(utf8.RuneError)))
	}
	f.derived("Query, decoded", decodedParams(query))
	f.literal("Headers", strings.TrimSuffix(string(headers.appendLines(nil, "\n")), "\n"))
	contentType := strings.Join(headers.get("content-type"), ", ")
	content, inflated := inflate(headers, payload, largestInflated)
	if !inflated {
		content = payload
	}
	if decoded, _ := unescape(path); isPush(decoded, headers) {
		f.push(content)
	}
	f.body("Body", contentType, payload)
	if inflated {
		first := len(f)
		f.body("Decompressed body", contentType, content)
		for i := range f[first:] {
			f[first+i].Derived = true
		}
	}
	return protocol.Description{Headline: d.headline(), Fields: f}, nil
}

// Headline is that of [Describe], which needs no payload.
func Headline(a *envelope.Action) string {
	var d digested
	if protocol.Decode(a.Arguments, &d, example) != nil {
		return a.Operation
	}
	return d.headline()
}

func (d *digested) headline() string {
	path, _, _ := strings.Cut(d.Path, "?")
	return d.Method + " " + path
}

// fields leave out what is empty.
type fields []protocol.Field

func (f *fields) literal(name, value string) { f.add(protocol.Field{Name: name, Value: value}) }

func (f *fields) derived(name, value string) {
	f.add(protocol.Field{Name: name, Value: value, Derived: true})
}

func (f *fields) add(field protocol.Field) {
	if field.Value != "" {
		*f = append(*f, field)
	}
}

func (f *fields) body(name, contentType string, payload []byte) {
	if !utf8.Valid(payload) {
		bound := envelope.PayloadOf(payload)
		f.literal(name+" (binary)", fmt.Sprintf("%s, %d bytes, sha256:%s", contentType, bound.Length, bound.SHA256))
		f.literal(name+", as far as it is text", protocol.Legible(payload))
		return
	}
	text := string(payload)
	f.literal(name, text)
	if strings.HasPrefix(strings.ToLower(contentType), typeForm) {
		f.derived("Form, decoded", decodedParams(text))
	} else if strings.Contains(text, `\u`) {
		// Formatting drops needless escapes, and keeps numbers as they are written.
		if plain, err := jsontext.AppendFormat(nil, payload); err == nil && bytes.Count(plain, []byte(`\u`)) < strings.Count(text, `\u`) {
			f.derived(name+", unescaped", string(plain))
		}
	}
}

// decodedParams returns one line for each parameter, or "" if nothing is encoded.
func decodedParams(encoded string) string {
	if !strings.ContainsAny(encoded, "%+") {
		return ""
	}
	var lines []string
	for name, value := range pairs(encoded) {
		lines = append(lines, readable(name)+" = "+readable(value))
	}
	return strings.Join(lines, "\n")
}

// readable quotes what could otherwise pass for another parameter.
func readable(encoded string) string {
	decoded, _ := decodeParam(encoded)
	if strings.HasPrefix(decoded, `"`) || strings.Contains(decoded, " = ") || strings.ContainsFunc(decoded, func(c rune) bool { return !unicode.IsPrint(c) }) {
		return strconv.Quote(decoded)
	}
	return decoded
}
