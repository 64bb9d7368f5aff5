package secretref_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/internal/secretref"
)

func parse(t *testing.T, text, dir string) secretref.Ref {
	t.Helper()
	ref, err := secretref.Parse(text, dir)
	if err != nil {
		t.Fatal(err)
	}
	return ref
}

func TestParse(t *testing.T) {
	for _, c := range []struct{ text, written, path string }{
		{"env:TOKEN", "env:TOKEN", ""},
		{"env: TOKEN ", "env:TOKEN", ""},
		{"file:./a:b", "file:./a:b", "/etc/app/a:b"},
		{"file:../token", "file:../token", "/etc/token"},
		{"file:/run/token", "file:/run/token", "/run/token"},
	} {
		if ref := parse(t, c.text, "/etc/app"); ref.String() != c.written || ref.Path() != c.path || ref.IsZero() {
			t.Errorf("%q gave %q at %q", c.text, ref, ref.Path())
		}
	}
}

func TestALiteralIsRefusedAndNotEchoed(t *testing.T) {
	for _, text := range []string{"hunter2", "user:hunter2", "hunter2:x", "", "env:", "file: "} {
		if ref, err := secretref.Parse(text, "/"); err == nil || !ref.IsZero() || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gave %q, %v", text, ref, err)
		}
	}
}

func TestReadGivesTodaysValue(t *testing.T) {
	dir := t.TempDir()
	file, variable := parse(t, "file:token", dir), parse(t, "env:TOKEN", dir)
	if _, err := file.Read(); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gave %v", err)
	}
	for _, c := range [][2]string{{"one", "one"}, {" two words\r\n", "two words"}, {"\n", ""}, {"", ""}} {
		saved, want := c[0], c[1]
		t.Setenv("TOKEN", saved)
		if err := os.WriteFile(filepath.Join(dir, "token"), []byte("\ufeff"+saved), 0o600); err != nil {
			t.Fatal(err)
		}
		for _, ref := range []secretref.Ref{file, variable} {
			got, err := ref.Read()
			if got != want || (err != nil) != (want == "") || err != nil && !strings.Contains(err.Error(), ref.String()) {
				t.Errorf("%s holding %q gave %q, %v", ref, saved, got, err)
			}
		}
	}
}
