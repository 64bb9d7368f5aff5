package console

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"strings"
	"unicode/utf8"

	"github.com/countersign-dev/countersign/approvers"
)

// sheetSize is as much text as a phone lays out without a noticeable wait.
const sheetSize = 128 << 10

// What [approvers.Visible] puts around a character that could not be seen.
const markOpen, markClose = "⟨", "⟩"

// A block is a field, or the part of one that fits a sheet. Its text is already visible.
type block struct {
	Name, Text         string
	Derived            bool
	Continued, RunsOff bool
}

// sheets spreads fields over at least one sheet, and leaves nothing out.
func sheets(fields []approvers.Field) [][]block {
	// Enough that a cut always makes headway.
	const leastRoom = 256
	all, room := [][]block{nil}, sheetSize
	for _, field := range fields {
		rest := approvers.Visible(field.Value)
		for continued := false; !continued || rest != ""; continued = true {
			if room < leastRoom {
				all, room = append(all, nil), sheetSize
			}
			var text string
			text, rest = cut(rest, room)
			all[len(all)-1] = append(all[len(all)-1], block{field.Name, text, field.Derived, continued, rest != ""})
			room -= len(text)
		}
	}
	return all
}

// cut splits visible text after at most room bytes, keeping characters and marks whole.
func cut(visible string, room int) (head, tail string) {
	if len(visible) <= room {
		return visible, ""
	}
	for room > 0 && !utf8.RuneStart(visible[room]) {
		room--
	}
	if open := strings.LastIndex(visible[:room], markOpen); open >= 0 && !strings.Contains(visible[open:room], markClose) {
		room = open
	}
	return visible[:room], visible[room:]
}

// A run is plain text and the mark that follows it, if any.
type run struct{ Text, Mark string }

// marks splits visible text so that its marks can be highlighted.
func marks(visible string) (runs []run) {
	for visible != "" {
		text, rest, marked := strings.Cut(visible, markOpen)
		r := run{Text: text}
		if r.Mark, visible, _ = strings.Cut(rest, markClose); marked {
			r.Mark = markOpen + r.Mark + markClose
		}
		runs = append(runs, r)
	}
	return runs
}

// resultFields returns the members of a result, whatever its protocol.
func resultFields(result jsontext.Value) (fields []approvers.Field) {
	decoder := jsontext.NewDecoder(bytes.NewReader(result))
	if open, err := decoder.ReadToken(); err != nil || open.Kind() != '{' {
		return nil
	}
	for decoder.PeekKind() == '"' {
		var field approvers.Field
		var value jsontext.Value
		if json.UnmarshalDecode(decoder, &field.Name) != nil || json.UnmarshalDecode(decoder, &value) != nil {
			break
		}
		if json.Unmarshal(value, &field.Value) != nil {
			_ = value.Indent(jsontext.WithIndent("  ")) // it has just been parsed
			field.Value = string(value)
		}
		if field.Value != "" {
			fields = append(fields, field)
		}
	}
	return fields
}
