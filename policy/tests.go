package policy

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/cover"
	"github.com/open-policy-agent/opa/v1/tester"
)

// A TestOutcome is how one test ended.
type TestOutcome string

// The outcomes. A builtin's error, which would deny an action, fails a test.
const (
	Passed  TestOutcome = "passed"
	Failed  TestOutcome = "failed"
	Skipped TestOutcome = "skipped"
)

// A TestReport is the result of a folder's Rego tests.
type TestReport struct {
	Tests []TestResult `json:"tests"`
	// Coverage is the percentage of the policy's lines that the tests evaluated.
	Coverage  float64     `json:"coverage"`
	Uncovered []LineRange `json:"uncovered"`
}

// A TestResult is that of one test rule.
type TestResult struct {
	Name    string      `json:"name"`
	Place   string      `json:"place"`
	Outcome TestOutcome `json:"outcome"`
	Error   string      `json:"error,omitempty"`
	// Output is what the test printed.
	Output string `json:"output,omitempty"`
}

// A LineRange includes both its ends.
type LineRange struct {
	File string `json:"file"`
	From int    `json:"from"`
	To   int    `json:"to"`
}

// Count returns how many tests ended in this way.
func (r *TestReport) Count(outcome TestOutcome) (n int) {
	for _, test := range r.Tests {
		if test.Outcome == outcome {
			n++
		}
	}
	return n
}

// RunTests loads dir as [Load] does, and runs the tests whose names match the
// regular expression, with the builtins that a decision has.
func RunTests(ctx context.Context, dir, match string) (*TestReport, error) {
	p, err := Load(dir)
	if err != nil {
		return nil, err
	}
	entries, err := listWhere(dir, isTest)
	if err != nil {
		return nil, err
	}
	tests, err := read(dir, entries)
	if err != nil {
		return nil, err
	}
	l, capabilities := &loader{dir: dir, modules: map[string]*ast.Module{}}, deterministicCapabilities()
	for _, s := range slices.Concat(p.sources, tests) {
		if isModule(s.name) || isTest(s.name) {
			l.addModule(s, capabilities)
		}
	}
	if err := l.err(); err != nil {
		return nil, err
	}
	coverage := cover.New()
	results, err := tester.NewRunner().
		SetCompiler(ast.NewCompiler().WithCapabilities(capabilities).WithEnablePrintStatements(true)).
		SetStore(p.store).SetModules(l.modules).Filter(match).
		SetCoverageQueryTracer(coverage).CapturePrintOutput(true).RaiseBuiltinErrors(true).
		RunTests(ctx, p.txn)
	if err != nil {
		l.reportOPA("", err)
		return nil, l.err()
	}
	report := &TestReport{Tests: testResults(results)}
	maps.DeleteFunc(l.modules, func(name string, _ *ast.Module) bool { return isTest(name) })
	report.cover(coverage.Report(l.modules))
	return report, ctx.Err()
}

func testResults(stream <-chan *tester.Result) []TestResult {
	var all []*tester.Result
	for result := range stream {
		all = append(all, result)
	}
	slices.SortFunc(all, func(a, b *tester.Result) int { return a.Location.Compare(b.Location) })
	results := make([]TestResult, len(all))
	for i, r := range all {
		results[i] = TestResult{Name: strings.TrimPrefix(r.Package, "data.") + "." + r.Name, Place: placeOf(r.Location), Outcome: Passed, Output: string(r.Output)}
		switch {
		case r.Skip:
			results[i].Outcome = Skipped
		case r.Error != nil:
			results[i].Outcome, results[i].Error = Failed, r.Error.Error()
		case r.Fail:
			results[i].Outcome = Failed
		}
	}
	return results
}

// cover leaves out the tests' own lines, which OPA's total includes.
func (r *TestReport) cover(measured cover.Report) {
	var covered, all int
	for _, name := range slices.Sorted(maps.Keys(measured.Files)) {
		if !isModule(name) {
			continue
		}
		missed := rowsOf(measured.Files[name].NotCovered)
		rows := rowsOf(slices.Concat(measured.Files[name].Covered, measured.Files[name].NotCovered))
		covered, all = covered+len(rows)-len(missed), all+len(rows)
		for i, row := range missed {
			if i == 0 || missed[i-1] != row-1 {
				r.Uncovered = append(r.Uncovered, LineRange{File: name, From: row})
			}
			r.Uncovered[len(r.Uncovered)-1].To = row
		}
	}
	r.Coverage = 100
	if all > 0 {
		r.Coverage = 100 * float64(covered) / float64(all)
	}
}

func rowsOf(ranges []cover.Range) []int {
	var rows []int
	for _, r := range ranges {
		for row := r.Start.Row; row <= r.End.Row; row++ {
			rows = append(rows, row)
		}
	}
	slices.Sort(rows)
	return slices.Compact(rows)
}
