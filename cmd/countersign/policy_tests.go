package main

import (
	"context"
	"fmt"
	"math"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/countersign-dev/countersign/policy"
)

type policyTestCmd struct {
	policyDirArg
	Match     string  `name:"run" placeholder:"REGEXP" help:"Run only the tests whose names match."`
	Threshold float64 `placeholder:"PERCENT" help:"Fail if the tests cover less of the policy's lines."`
}

func (c *policyTestCmd) Run(ctx context.Context, u *ui) error {
	if inRange := c.Threshold >= 0 && c.Threshold <= 100; !inRange {
		return misuse("give a percentage, such as 90", "--threshold must be from 0 to 100")
	}
	if _, err := regexp.Compile(c.Match); err != nil {
		return misuse("give part of a test's name", "--run: %v", err)
	}
	folder, err := c.policyFolder(c.Dir)
	if err != nil {
		return err
	}
	report, err := policy.RunTests(ctx, folder.dir, c.Match)
	if ctx.Err() != nil {
		return ctx.Err()
	} else if err != nil {
		return policyFault(err)
	}
	if report.Count(policy.Skipped) == len(report.Tests) {
		return fail(exitError, codePolicy, "write rules named test_... in a file that ends in _test.rego, or widen --run", "no test ran in %s", folder.dir)
	}
	if err := u.print(report, testText(folder.dir, report)); err != nil {
		return err
	}
	switch {
	case report.Count(policy.Failed) > 0:
		return exitError
	case report.Coverage < c.Threshold:
		u.note("Coverage is below the threshold of %g%%: add tests that reach the lines not covered.", c.Threshold)
		return exitError
	}
	return nil
}

func testText(dir string, r *policy.TestReport) string {
	var out lines
	for _, test := range r.Tests {
		if test.Outcome != policy.Failed {
			continue
		}
		out.add("FAIL %s: %s", filepath.Join(dir, test.Place), test.Name)
		for line := range strings.Lines(test.Output + test.Error) {
			out.add("     %s", strings.TrimSuffix(line, "\n"))
		}
	}
	for _, gap := range r.Uncovered {
		place := fmt.Sprintf("%s:%d", filepath.Join(dir, gap.File), gap.From)
		if gap.To > gap.From {
			place += fmt.Sprintf("-%d", gap.To)
		}
		out.add("not covered: %s", place)
	}
	// Rounded down, so that it never seems to meet a threshold that it misses.
	out.add("%d passed, %d failed, %d skipped; %.1f%% of lines covered",
		r.Count(policy.Passed), r.Count(policy.Failed), r.Count(policy.Skipped), math.Floor(r.Coverage*10)/10)
	return out.String()
}
