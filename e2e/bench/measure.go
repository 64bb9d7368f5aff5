package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// errMissing means that a side needs a program which this machine lacks.
var errMissing = errors.New(`a program is missing, which "make test" installs`)

// measure gives the row new processes, so that no row inherits another's ledger.
func (s settings) measure(ctx context.Context, r row) (err error) {
	if s.dir, err = os.MkdirTemp(s.dir, "row-"); err != nil {
		return err
	}
	defer os.RemoveAll(s.dir)
	target, err := startTarget(r.secure, nil)
	if err != nil {
		return err
	}
	defer target.close()
	if r.unit.download {
		target.answerWith(refund(downloadSize))
	}
	var sides []*side
	var footnotes []string
	for _, start := range slices.Concat(r.sides, s.otherBuilds(r)) {
		side, err := start(ctx, s, target)
		if errors.Is(err, errMissing) {
			footnotes = append(footnotes, "skipped: "+err.Error())
			continue
		} else if err != nil {
			return err
		}
		defer side.stop()
		sides = append(sides, side)
	}

	// Round 0 warms up, and counts toward the totals only.
	for round := range s.rounds + 1 {
		for _, side := range sides {
			result, err := side.take(ctx, target, r, s.duration)
			if err != nil {
				return err
			}
			if round > 0 {
				side.rounds = append(side.rounds, result)
			}
		}
	}
	for _, side := range sides {
		// Before the count, which reads the whole log.
		side.peak = usageOf(side.process).peak
		if err := side.reconcile(ctx); err != nil {
			return fmt.Errorf("%s: %w", side.name, err)
		}
		if side.footnote != nil {
			line, err := side.footnote(ctx)
			if err != nil {
				return err
			}
			footnotes = append(footnotes, side.name+": "+line)
		}
	}
	report(r, sides, footnotes)
	return nil
}

// otherBuilds share the row's rounds, since only figures from one run can be compared.
func (s settings) otherBuilds(r row) (starters []starter) {
	for _, binary := range s.beside {
		starters = append(starters, func(ctx context.Context, other settings, t *target) (*side, error) {
			other.binary = binary
			side, err := r.sides[1](ctx, other, t)
			if err == nil {
				side.name += ", " + filepath.Base(binary)
			}
			return side, err
		})
	}
	return starters
}
