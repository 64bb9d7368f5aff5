package httpreq

import (
	"encoding/json/jsontext"
	"strconv"
)

// Both documents are written for every action, so they are appended by hand.

// appendArguments writes the digested arguments in RFC 8785 form.
func (r *Request) appendArguments(out []byte, with headers) []byte {
	return append(r.appendCommon(out, with, r.target), '}')
}

// appendCommon opens an object with the members that arguments and view share.
func (r *Request) appendCommon(out []byte, with headers, path string) []byte {
	out = append(out, '{')
	if len(r.body) > 0 {
		out = strconv.AppendInt(append(out, `"body":{"length":`...), int64(r.bound.Length), 10)
		out = append(append(append(out, `,"sha256":"`...), r.bound.SHA256...), `"},`...)
	}
	out = appendObject(append(out, `"headers":`...), with)
	out = appendString(append(out, `,"method":`...), r.method)
	return appendString(append(out, `,"path":`...), path)
}

// View returns input.arguments for policy.
func (r *Request) View() jsontext.Value {
	size := r.sizeHint() + 2*len(r.target)
	if r.isJSON || r.isJSONLines || r.form != nil {
		size += len(r.content)
	}
	out := r.openView(size, r.query)
	if r.form != nil {
		out = appendObject(append(out, `,"form":`...), r.form)
	}
	if r.boundary != "" {
		out = appendParts(append(out, `,"parts":`...), r.parts)
	}
	if r.git != nil {
		out = r.git.appendView(append(out, `,"git":`...))
	}
	if op := r.graphql; op != nil {
		out = appendString(append(out, `,"graphql":{"type":`...), op.kind)
		out = appendString(append(out, `,"name":`...), op.name)
		out = append(appendStrings(append(out, `,"fields":`...), op.fields), '}')
	}
	if r.isJSON {
		out = append(append(out, `,"json":`...), r.content...)
	}
	if r.isJSONLines {
		out = appendJSONLines(append(out, `,"json_lines":`...), r.content)
	}
	return append(out, '}')
}

// Unread returns the view without query and parsed body, or nil if there is no doubt.
func (r *Request) Unread() jsontext.Value {
	if len(r.doubts) == 0 {
		return nil
	}
	return append(r.openView(r.sizeHint(), nil), '}')
}

// openView opens an object with the members that every view has.
func (r *Request) openView(size int, query params) []byte {
	out := r.appendCommon(make([]byte, 0, size), r.headers, r.path)
	out = appendStrings(append(out, `,"segments":`...), r.segments)
	out = appendObject(append(out, `,"query":`...), query)
	return appendStrings(append(out, `,"doubts":`...), r.doubtKinds())
}

func (r *Request) sizeHint() int { return 208 + len(r.target) + r.headers.size() + 8*len(r.headers) }

func appendObject(out []byte, members []entry) []byte {
	out = append(out, '{')
	for i, member := range members {
		if i > 0 {
			out = append(out, ',')
		}
		out = appendStrings(append(appendString(out, member.name), ':'), member.values)
	}
	return append(out, '}')
}

func appendStrings(out []byte, list []string) []byte { return appendArray(out, list, appendString) }

func appendArray[T any](out []byte, list []T, appendOne func([]byte, T) []byte) []byte {
	out = append(out, '[')
	for i, element := range list {
		if i > 0 {
			out = append(out, ',')
		}
		out = appendOne(out, element)
	}
	return append(out, ']')
}

func appendString(out []byte, s string) []byte {
	out, _ = jsontext.AppendQuote(out, s) // it fails only on invalid UTF-8, which a Request never holds
	return out
}
