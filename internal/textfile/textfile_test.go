package textfile_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/countersign-dev/countersign/internal/textfile"
)

func TestRead(t *testing.T) {
	for name, c := range map[string]struct{ saved, want string }{
		"plain":             {"é\nb", "é\nb"},
		"empty":             {"", ""},
		"one byte":          {"a", "a"},
		"CRLF":              {"é\r\nb\r\n", "é\nb\n"},
		"UTF-8 with a mark": {"\ufeffé\n", "é\n"},
		"UTF-16LE":          {"\xff\xfe\xe9\x00\r\x00\n\x00", "é\n"},
		"UTF-16BE":          {"\xfe\xff\x00\xe9\x00\n", "é\n"},
		"no guessing":       {"caf\xe9", "caf\xe9"},
	} {
		path := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(path, []byte(c.saved), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := textfile.Read(path); string(got) != c.want || err != nil {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, c.want)
		}
	}
}

func TestAMissingFileCanBeToldApart(t *testing.T) {
	if _, err := textfile.Read(filepath.Join(t.TempDir(), "absent")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("error = %v", err)
	}
}
