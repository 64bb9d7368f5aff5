package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/countersign-dev/countersign/internal/suggest"
)

// A member reads one field of a rule's object.
type member struct {
	required bool
	read     func(what string, value *ast.Term) error
}

// readObject reads a rule's value. At load it passes over what is computed.
func readObject(what string, value *ast.Term, members map[string]member) error {
	known := slices.Sorted(maps.Keys(members))
	fields, ok := value.Value.(ast.Object)
	if !ok {
		return wrongValue(what, "an object with the keys "+strings.Join(known, ", "), value)
	}
	anyKey := false
	err := fields.Iter(func(key, field *ast.Term) error {
		name, _ := key.Value.(ast.String)
		m, ok := members[string(name)]
		switch {
		case computed(key):
			anyKey = true
		case !ok:
			return fmt.Errorf("%s has the unknown key %.80s; %s", what, key, suggest.Hint(string(name), known))
		case isLiteral(field):
			return m.read(what+"'s "+string(name), field)
		}
		return nil
	})
	for _, name := range known {
		if err == nil && !anyKey && members[name].required && fields.Get(ast.StringTerm(name)) == nil {
			err = fmt.Errorf("%s needs the key %q", what, name)
		}
	}
	return err
}

func isLiteral(term *ast.Term) bool {
	literal := true
	ast.WalkTerms(term, func(part *ast.Term) bool {
		literal = literal && !computed(part) && !ast.IsComprehension(part.Value)
		return !literal
	})
	return literal
}

func required(read func(string, *ast.Term) error) member { return member{true, read} }
func optional(read func(string, *ast.Term) error) member { return member{false, read} }

func into[T any](field *T, read func(string, *ast.Term) (T, error)) func(string, *ast.Term) error {
	return func(what string, value *ast.Term) (err error) {
		*field, err = read(what, value)
		return err
	}
}

func wholeBetween[N int | int64](least, most N) func(string, *ast.Term) (N, error) {
	return func(what string, value *ast.Term) (N, error) {
		number, _ := value.Value.(ast.Number)
		n, ok := number.Int64()
		if !ok || n < int64(least) || n > int64(most) {
			return 0, wrongValue(what, fmt.Sprintf("a whole number from %d to %d", least, most), value)
		}
		return N(n), nil
	}
}

func durationBetween(least, most time.Duration) func(string, *ast.Term) (time.Duration, error) {
	return func(what string, value *ast.Term) (time.Duration, error) {
		text, _ := value.Value.(ast.String)
		d, err := time.ParseDuration(string(text))
		if err != nil || d < least || d > most {
			return 0, wrongValue(what, fmt.Sprintf(`a positive duration such as "30m" or "48h", from %s to %.0fh`, least, most.Hours()), value)
		}
		return d, nil
	}
}
