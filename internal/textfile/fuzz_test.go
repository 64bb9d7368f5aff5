package textfile_test

import (
	"encoding/binary"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/countersign-dev/countersign/internal/textfile"
)

func FuzzEveryWayOfSavingReadsAlike(f *testing.F) {
	f.Add("name: é😀\n\nlast")
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) || strings.ContainsAny(text, "\r\uFEFF") {
			t.Skip()
		}
		windows := "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n")
		var little, big []byte
		for _, unit := range utf16.Encode([]rune(windows)) {
			little, big = binary.LittleEndian.AppendUint16(little, unit), binary.BigEndian.AppendUint16(big, unit)
		}
		for _, saved := range [][]byte{[]byte(text), []byte(windows), little, big} {
			if got, err := textfile.Decode(saved); err != nil || string(got) != text {
				t.Fatalf("%q reads as %q: %v", saved, got, err)
			}
		}
	})
}
