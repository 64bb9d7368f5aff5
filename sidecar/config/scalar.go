package config

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/countersign-dev/countersign/internal/suggest"
)

const (
	curlyQuotes    = "“”„‘’«»"
	straightQuotes = `replace the curly quotes with straight ones (")`
)

// text returns a scalar as it was written, whatever type YAML would give it.
// It refuses what would quietly become a different text than was meant: a
// label that is not quite "prod" matches no rule about production.
func (v value) text() string {
	if v.node == nil {
		return ""
	}
	text := v.node.Value
	plain := v.node.Style&^yaml.TaggedStyle == 0
	switch {
	case v.node.Kind != yaml.ScalarNode:
		v.fault("must be a single value; write it on the key's line, in quotes if it holds brackets or a colon")
	case v.node.Style&yaml.TaggedStyle != 0 && v.node.Tag != "!!str":
		v.fault(`YAML tags are not supported; remove the word that starts with "!"`)
	case text == "":
		v.fault("has no value; give one or remove the key")
	case plain && strings.IndexAny(text, curlyQuotes) == 0:
		v.fault("%s", straightQuotes)
	case plain && strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }):
		v.fault("holds a tab, a no-break space or an invisible character; type it again, or put it in quotes if it is meant")
	case strings.Contains(text, "${"):
		v.fault(`variables are not expanded; write the value itself, or "env:NAME" for a secret`)
	default:
		return text
	}
	return ""
}

var validName = regexp.MustCompile(`^[A-Za-z0-9._-]+$`)

// ValidName reports whether a name may be given to a deployment, or to anything in one.
func ValidName(name string) bool {
	// Names appear in paths, where "." and ".." mean something else.
	return validName.MatchString(name) && name != "." && name != ".."
}

func (v value) checkName(name string) {
	if !ValidName(name) {
		v.fault("%q is not a valid name; use letters, digits, dot, dash and underscore", name)
	}
}

func (v value) name() string {
	name := v.text()
	if name != "" {
		v.checkName(name)
	}
	return name
}

// named reads a mapping whose keys are names that the author chose.
func named[T any](v value, read func(name string, v value) T) map[string]T {
	all := map[string]T{}
	for _, e := range v.entries() {
		e.checkName(e.key)
		all[e.key] = read(e.key, e.value)
	}
	return all
}

// oneOf returns one of the choices, or "".
func (v value) oneOf(choices ...string) string {
	text := strings.ToLower(v.text())
	if text == "" || slices.Contains(choices, text) {
		return text
	}
	v.fault("%q is not a choice; %s", v.node.Value, suggest.Hint(text, choices))
	return ""
}

func (v value) boolean() bool {
	switch strings.ToLower(v.text()) {
	case "true", "yes", "on":
		return true
	case "false", "no", "off", "":
	default:
		v.fault("must be true or false")
	}
	return false
}

// file returns an absolute path, or "".
func (v value) file() string { return v.resolvePath(v.text()) }

func (v value) resolvePath(path string) string {
	if path == "" {
		return ""
	}
	if path[0] == '~' || path[0] == '$' {
		v.fault("%q is not expanded; write the full path, or one relative to this file", path[:1])
	}
	return v.p.absolute(path)
}

// count returns a positive whole number, or 0.
func (v value) count() int {
	return v.quantity(map[string]int{"": 1}, "a whole number; write digits only, such as 50")
}

var sizeUnits = map[string]int{
	"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30,
}

// size returns a positive number of bytes, or 0. One below least must have a unit.
func (v value) size(least int) int {
	n := v.quantity(sizeUnits, "a size; write a whole number with an optional unit, such as 1048576, 512KiB, 10MiB or 1MB")
	if 0 < n && n < least && !strings.ContainsFunc(v.node.Value, unicode.IsLetter) {
		v.fault("%[1]d has no unit; write %[1]dMiB or %[1]dKiB, or %[1]dB if so few bytes are meant", n)
	}
	return n
}

func (v value) quantity(units map[string]int, want string) int {
	text := v.text()
	if text == "" {
		return 0
	}
	digits := strings.TrimRightFunc(text, unicode.IsLetter)
	unit := units[strings.ToLower(text[len(digits):])]
	n, err := strconv.Atoi(strings.TrimSpace(digits))
	switch {
	case err != nil || unit == 0 || n > math.MaxInt/unit:
		v.fault("%q is not %s", text, want)
	case n <= 0:
		v.fault(mustBePositive)
	default:
		return n * unit
	}
	return 0
}

const (
	day            = 24 * time.Hour
	longestDays    = 3650
	mustBePositive = "must be more than zero; remove the key to get the default"
)

// duration returns a positive duration, or 0.
func (v value) duration() time.Duration {
	text := v.text()
	if text == "" {
		return 0
	}
	d, err := time.ParseDuration(text)
	if digits, inDays := strings.CutSuffix(text, "d"); inDays {
		// Sixteen bits of days cannot overflow a duration.
		var days int64
		days, err = strconv.ParseInt(digits, 10, 16)
		d = time.Duration(days) * day
	}
	switch n, errNumber := strconv.ParseFloat(text, 64); {
	case errNumber == nil && n > 0:
		v.fault("%[1]s has no unit; write %[1]ss for seconds, or use m, h or d", text)
	case err != nil:
		v.fault("%q is not a duration; write one such as 30s, 15m, 1h30m or 30d", text)
	case d <= 0:
		v.fault(mustBePositive)
	case d > longestDays*day:
		v.fault("%s is too long; the most is %dd", text, longestDays)
	default:
		return d
	}
	return 0
}
