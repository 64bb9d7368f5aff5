package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/countersign-dev/countersign/internal/suggest"
)

type fault struct {
	line int
	// path is the dotted key, or "" for the file as a whole.
	path string
	// message is the problem, a semicolon and the remedy.
	message string
}

// fault records what is wrong with v. Callers quote v's text only where a
// secret is not to be expected.
func (v value) fault(format string, args ...any) {
	v.p.faults = append(v.p.faults, fault{v.line, v.path, fmt.Sprintf(format, args...)})
}

// faulty reports whether v or a key below it has a fault. A further check of
// such a value would judge a default, and not what was meant.
func (v value) faulty() bool {
	return slices.ContainsFunc(v.p.faults, func(f fault) bool {
		return f.path == v.path || strings.HasPrefix(f.path, v.path+".") || strings.HasPrefix(f.path, v.path+"[")
	})
}

// counts includes a needed section that is misspelt, or a token would go to the default address.
func (p *parser) counts(f fault) bool {
	section, _, _ := strings.Cut(f.path, ".")
	return p.needed == nil || section == "" || suggest.Closest(section, p.needed) != ""
}

func (p *parser) report(file string) error {
	slices.SortStableFunc(p.faults, func(a, b fault) int { return cmp.Compare(a.line, b.line) })
	var errs []error
	for _, f := range p.faults {
		place := fmt.Sprintf("%s:%d", file, f.line)
		if f.path != "" {
			place += ": " + f.path
		}
		errs = append(errs, fmt.Errorf("%s: %s", place, f.message))
	}
	return errors.Join(errs...)
}
