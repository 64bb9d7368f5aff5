package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestBundleFaults(t *testing.T) {
	for section, want := range map[string]string{
		`{bundle: b.tar.gz}`:                                   "policy.key: missing",
		`{bundle: "http://example.com/b", key: "file:k"}`:      "policy.bundle: must be a file, or an https://",
		`{bundle: "https://u:p@example.com/b", key: "file:k"}`: "no user or password",
		`{bundle: b.tar.gz, key: "file:k", token: "env:T"}`:    "policy.token: is only for a bundle at a URL",
	} {
		path := filepath.Join(t.TempDir(), "countersign.yaml")
		if err := os.WriteFile(path, []byte("name: test\npolicy: "+section), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Inspect(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", section, err, want)
		}
	}
}
