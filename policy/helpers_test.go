package policy

import (
	"encoding/json/jsontext"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/rego"
)

const header = "package countersign\n"

// files maps names inside a policy folder to their text.
type files map[string]string

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t testing.TB, dir string, content files) string {
	t.Helper()
	for name, text := range content {
		location := filepath.Join(dir, name)
		check(t, os.MkdirAll(filepath.Dir(location), 0o755))
		check(t, os.WriteFile(location, []byte(text), 0o644))
	}
	return dir
}

func mustLoad(t testing.TB, dir string) *Policy {
	t.Helper()
	p, err := Load(dir)
	check(t, err)
	return p
}

func loadFiles(t testing.TB, content files) *Policy {
	t.Helper()
	return mustLoad(t, write(t, t.TempDir(), content))
}

// loadRules loads rules that start on line 2 of p.rego.
func loadRules(t testing.TB, rules string) *Policy {
	t.Helper()
	return loadFiles(t, files{"p.rego": header + rules})
}

// loadRulesWithLib is loadRules beside the shipped helpers.
func loadRulesWithLib(t testing.TB, rules string) *Policy {
	t.Helper()
	lib, err := fs.ReadFile(rego.Starter, "lib.rego")
	check(t, err)
	return loadFiles(t, files{"p.rego": header + rules, "lib.rego": string(lib)})
}

func loadStarter(t testing.TB) *Policy {
	t.Helper()
	dir := t.TempDir()
	check(t, os.CopyFS(dir, rego.Starter))
	return mustLoad(t, dir)
}

func draft(view string) *Draft {
	return &Draft{
		TaskID: "task-1", Actor: "bot", ActingSurface: "test/http", Operation: "http.request",
		Target: envelope.Target{Name: "payments", Address: "https://pay.example", Labels: map[string]string{"env": "prod"}},
		View:   jsontext.Value(view),
	}
}

func refundView(body string) string {
	return `{"method":"POST","path":"/v1/refunds","segments":["v1","refunds"],"headers":{"content-type":["application/json"]},"query":{},"json":` + body +
		`,"body":{"length":90,"sha256":"9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08"}}`
}
