package mcpconn

import (
	"encoding/base64"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"slices"
	"strconv"
	"strings"
)

// A Mirror is an argument that a tool's schema wants repeated in a header, for routing.
type Mirror struct {
	path   []string
	header string
}

// These bound the work that a schema can cause: each mirror reads the arguments again.
const (
	deepestMirror = 8
	mostMirrors   = 32
)

// MirrorsOf finds the x-mcp-header marks in an input schema. They are not valid
// if there are too many, or if two name one header.
func MirrorsOf(schema jsontext.Value) (_ []Mirror, valid bool) {
	mirrors, headers := appendMirrors(nil, nil, schema), map[string]bool{}
	for _, m := range mirrors {
		headers[m.header] = true
	}
	return mirrors, len(mirrors) <= mostMirrors && len(headers) == len(mirrors)
}

func appendMirrors(mirrors []Mirror, path []string, schema jsontext.Value) []Mirror {
	const tokenBytes = "abcdefghijklmnopqrstuvwxyz0123456789!#$%&'*+-.^_`|~"
	var s struct {
		Header     string                    `json:"x-mcp-header"`
		Properties map[string]jsontext.Value `json:"properties"`
	}
	if len(path) > deepestMirror || json.Unmarshal(schema, &s) != nil {
		return mirrors
	}
	if name := strings.ToLower(s.Header); name != "" && strings.Trim(name, tokenBytes) == "" {
		mirrors = append(mirrors, Mirror{path, "mcp-param-" + name})
	}
	for name, property := range s.Properties {
		mirrors = appendMirrors(mirrors, append(slices.Clip(path), name), property)
	}
	return mirrors
}

// text returns the argument, if it is a string, a boolean or an integer that
// JavaScript holds, written without an exponent.
func (m Mirror) text(value jsontext.Value) (string, bool) {
	for _, name := range m.path {
		var members map[string]jsontext.Value
		if json.Unmarshal(value, &members) != nil {
			return "", false
		}
		value = members[name]
	}
	switch value.Kind() {
	case '"':
		text, err := jsontext.AppendUnquote(nil, value)
		return string(text), err == nil
	case '0':
		whole, fraction, _ := strings.Cut(string(value), ".")
		n, err := strconv.ParseInt(whole, 10, 64)
		return strconv.FormatInt(n, 10), err == nil && strings.Trim(fraction, "0") == "" && -1<<53 < n && n < 1<<53
	case 't', 'f':
		return string(value), true
	default:
		return "", false
	}
}

// headersFor adds nothing that the message does not say itself.
func headersFor(m *outgoing) map[string]string {
	header := map[string]string{"accept": "application/json, text/event-stream", "user-agent": "countersign"}
	if m.body != nil {
		header["content-type"] = "application/json"
	}
	if m.revision != "" {
		header["mcp-protocol-version"] = m.revision
	}
	if m.revision != stateless || m.method == "" {
		return header
	}
	header["mcp-method"] = m.method
	if m.tool != "" {
		header["mcp-name"] = headerValue(m.tool)
	}
	for _, mirror := range m.mirrors {
		if text, ok := mirror.text(m.arguments); ok {
			header[mirror.header] = headerValue(text)
		}
	}
	return header
}

func headerValue(text string) string {
	const opening, closing = "=?base64?", "?="
	if isPlain(text) && (!strings.HasPrefix(text, opening) || !strings.HasSuffix(text, closing)) {
		return text
	}
	return opening + base64.StdEncoding.EncodeToString([]byte(text)) + closing
}

func isPlain(text string) bool {
	return strings.TrimSpace(text) == text && !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
}
