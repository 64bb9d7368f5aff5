package main

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"io"
	"os"
	"slices"
	"unicode/utf16"

	"github.com/countersign-dev/countersign/approvers"
)

// printJSON writes one line. It is not indented, so that a digested action keeps its bytes.
func (*ui) printJSON(data any) error {
	text, err := json.Marshal(data, jsontext.PreserveRawStrings(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	_, err = safeJSON{os.Stdout}.Write(append(text, '\n'))
	return err
}

// safeJSON escapes what JSON allows in a string and a terminal would hide or
// obey. Each write must hold whole characters.
type safeJSON struct{ to io.Writer }

func (s safeJSON) Write(text []byte) (int, error) {
	const del = 0x7F
	safe := text
	if slices.ContainsFunc(text, func(b byte) bool { return b >= del }) {
		safe = make([]byte, 0, len(text))
		for _, r := range string(text) {
			// After a letter, only a character that is hidden wherever it stands gets a mark.
			if probe := "a" + string(r); r < del || approvers.VisibleLine(probe) == probe {
				safe = append(safe, probe[1:]...)
				continue
			}
			for _, unit := range utf16.AppendRune(nil, r) {
				safe = fmt.Appendf(safe, `\u%04x`, unit)
			}
		}
	}
	if _, err := s.to.Write(safe); err != nil {
		return 0, err
	}
	return len(text), nil
}
