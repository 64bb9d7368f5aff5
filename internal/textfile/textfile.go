// Package textfile reads files that people write, whatever editor saved them.
package textfile

import (
	"bytes"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read returns the file's text without a byte-order mark, with LF line ends.
func Read(path string) ([]byte, error) {
	saved, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return Decode(saved)
}

// Decode is [Read] for a file's bytes.
func Decode(saved []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), saved)
	return bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), err
}
