package rego_test

import (
	"os"
	"testing"

	"github.com/open-policy-agent/opa/v1/tester"

	"github.com/countersign-dev/countersign/policy"
	"github.com/countersign-dev/countersign/rego"
)

func TestEachPolicyLoadsAndPassesItsTests(t *testing.T) {
	// Each count includes the tests of the helper library.
	counts := map[string]int{"starter": 23, "stripe": 20, "github": 18, "kubernetes": 19, "ssh": 16}
	for _, name := range rego.Names() {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			folder, _ := rego.Folder(name)
			if err := os.CopyFS(dir, folder); err != nil {
				t.Fatal(err)
			}
			if _, err := policy.Load(dir); err != nil {
				t.Error(err)
			}
			if ran := runTests(t, dir); ran != counts[name] {
				t.Errorf("ran %d tests, want %d", ran, counts[name])
			}
		})
	}
}

func runTests(t *testing.T, dir string) (ran int) {
	modules, _, err := tester.Load([]string{dir}, nil)
	if err != nil {
		t.Fatal(err)
	}
	results, err := tester.NewRunner().SetModules(modules).RaiseBuiltinErrors(true).RunTests(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	for result := range results {
		ran++
		if !result.Pass() {
			t.Errorf("%s failed: %v", result.Name, result.Error)
		}
	}
	return ran
}
