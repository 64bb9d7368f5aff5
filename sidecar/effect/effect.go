// Package effect compares what a read found with what was pinned or expected. It does no I/O.
//   - Numbers are compared by their exact value, never as floats.
//   - A field that is missing equals nothing, not even null.
package effect

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"
)

// anyElement in an expectation's pointer stands for any element of an array.
const anyElement = "*"

// find returns the values at the end of a path: at most one, unless wild lets anyElement match.
func find(document jsontext.Value, path []string, wild bool) []jsontext.Value {
	if len(path) == 0 {
		return []jsontext.Value{document}
	}
	var next []jsontext.Value
	if members := membersOf(document); members[path[0]] != nil {
		next = append(next, members[path[0]])
	}
	for i, element := range elementsOf(document) {
		if wild && path[0] == anyElement || path[0] == strconv.Itoa(i) {
			next = append(next, element)
		}
	}
	var found []jsontext.Value
	for _, value := range next {
		found = append(found, find(value, path[1:], wild)...)
	}
	return found
}

func pathOf(pointer string) []string { return slices.Collect(jsontext.Pointer(pointer).Tokens()) }

func membersOf(value jsontext.Value) (members map[string]jsontext.Value) {
	if value.Kind() != '{' || json.Unmarshal(value, &members) != nil {
		return nil
	}
	return members
}

func elementsOf(value jsontext.Value) (elements []jsontext.Value) {
	if value.Kind() != '[' || json.Unmarshal(value, &elements) != nil {
		return nil
	}
	return elements
}

// spell returns one spelling for a value, with numbers as they were written.
func spell(value jsontext.Value) string {
	value = value.Clone()
	_ = value.Format(jsontext.ReorderRawObjects(true)) // it was part of a valid document
	return string(value)
}

// matches reports whether got is want. An object may have more members than want's.
func matches(got, want jsontext.Value) bool {
	switch kind := want.Kind(); {
	case got.Kind() != kind:
		return false
	case kind == '{':
		members := membersOf(got)
		for name, member := range membersOf(want) {
			if members[name] == nil || !matches(members[name], member) {
				return false
			}
		}
		return true
	case kind == '[':
		return slices.EqualFunc(elementsOf(got), elementsOf(want), matches)
	case kind == '0':
		return sameNumber(spell(got), spell(want))
	}
	return spell(got) == spell(want)
}

func sameNumber(a, b string) bool {
	// A long exponent would take all memory to expand.
	const longestNumber, longestExponent = 400, 4
	for _, number := range []string{a, b} {
		if _, exponent, _ := strings.Cut(strings.ToLower(number), "e"); len(number) > longestNumber || len(exponent) > longestExponent {
			return a == b
		}
	}
	x, okX := new(big.Rat).SetString(a)
	y, okY := new(big.Rat).SetString(b)
	return okX && okY && x.Cmp(y) == 0
}

// Unmet says, for each expectation that a result does not meet, what was found instead.
func Unmet(result jsontext.Value, expect map[string]jsontext.Value) []string {
	var unmet []string
	for _, pointer := range slices.Sorted(maps.Keys(expect)) {
		want, path := expect[pointer], pathOf(pointer)
		switch found := find(result, path, true); {
		case slices.ContainsFunc(found, func(got jsontext.Value) bool { return matches(got, want) }):
		case slices.Contains(path, anyElement):
			unmet = append(unmet, fmt.Sprintf("nothing at %s is %s", pointer, brief(spell(want))))
		case len(found) == 0:
			unmet = append(unmet, fmt.Sprintf("%s is missing, not %s%s", pointer, brief(spell(want)), whyMissing(result, pointer)))
		default:
			unmet = append(unmet, fmt.Sprintf("%s is %s, not %s", pointer, brief(spell(found[0])), brief(spell(want))))
		}
	}
	return unmet
}

// whyMissing tells a wrong path or an error page from a misspelt field. It is "" if it cannot.
func whyMissing(result jsontext.Value, pointer string) string {
	switch members := membersOf(result); {
	case members["status"].Kind() == '0' && members["status"][0] != '2':
		return fmt.Sprintf(" (the read got HTTP %s)", members["status"])
	case members["json"] == nil && jsontext.Pointer("/json").Contains(jsontext.Pointer(pointer)):
		return " (the answer is not JSON)"
	}
	return ""
}

// Beside reports whether a successful answer is not the JSON that is expected,
// as a maintenance page would be. It then says nothing about the effect.
func Beside(result jsontext.Value, expect map[string]jsontext.Value) bool {
	members := membersOf(result)
	if members["json"] != nil || members["status"].Kind() != '0' || members["status"][0] != '2' {
		return false
	}
	return slices.ContainsFunc(slices.Collect(maps.Keys(expect)), func(pointer string) bool {
		return jsontext.Pointer("/json").Contains(jsontext.Pointer(pointer))
	})
}

func brief(text string) string {
	const longest = 120
	if short := fmt.Sprintf("%.*s", longest, text); len(short) < len(text) {
		return short + "…"
	}
	return text
}
