package slacktest

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"unicode/utf16"
)

// A Document is Block Kit JSON that the app sent, valid or not. One field is set.
type Document struct {
	// Blocks is the array of a message.
	Blocks json.RawMessage
	// View is a whole modal.
	View json.RawMessage
}

// Documents lists every array of blocks and every view received, oldest first.
func (s *Server) Documents() []Document {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.received)
}

// An object is JSON on the wire. It has no Go shape, since a decoder would
// forgive the mistakes that are looked for here.
type object map[string]any

func (o object) has(key string) bool { _, ok := o[key]; return ok }

func (o object) text(key string) string { s, _ := o[key].(string); return s }

func (o object) child(key string) object { c, _ := o[key].(map[string]any); return c }

// with returns a copy that has the field, unless its value is empty.
func (o object) with(key, value string) object {
	c := maps.Clone(o)
	if value != "" {
		c[key] = value
	}
	return c
}

// length counts UTF-16 units, the larger of the things that "characters" can mean.
func length(s string) int { return len(utf16.Encode([]rune(s))) }

var (
	escaper   = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")
	unescaper = strings.NewReplacer("&amp;", "&", "&lt;", "<", "&gt;", ">")
)

// escapedLength measures text as Slack stores it, with &, < and > as entities.
func escapedLength(s string) int { return length(escaper.Replace(unescaper.Replace(s))) }

// storedLength measures decoded JSON the same way, whatever spelling it came in.
func storedLength[T object | []object](v T) int {
	var b strings.Builder
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(v) // What was decoded from JSON encodes.
	return escapedLength(b.String())
}
