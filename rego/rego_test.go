package rego

import (
	"io/fs"
	"testing"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/tester"
)

func TestStarter(t *testing.T) {
	entries, err := fs.ReadDir(Starter, ".")
	if err != nil {
		t.Fatal(err)
	}
	modules := map[string]*ast.Module{}
	for _, entry := range entries {
		text, err := fs.ReadFile(Starter, entry.Name())
		if err != nil {
			t.Fatal(err)
		}
		if modules[entry.Name()], err = ast.ParseModule(entry.Name(), string(text)); err != nil {
			t.Fatal(err)
		}
	}
	results, err := tester.NewRunner().SetModules(modules).RaiseBuiltinErrors(true).RunTests(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	ran := 0
	for result := range results {
		ran++
		if !result.Pass() {
			t.Errorf("%s failed: %v", result.Name, result.Error)
		}
	}
	if want := 23; ran != want {
		t.Errorf("ran %d tests, want %d", ran, want)
	}
}
