package effect

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"maps"
	"slices"
)

// longestPinned bounds one pinned value, which people must be able to read.
const longestPinned = 16 << 10

// Pinned is an action's "pinned" field: each pin by name.
type Pinned map[string]Pin

// A Pin is a read and what it found. Both hold JSON as text, because the
// canonical form would round a number.
type Pin struct {
	Fields map[string]string `json:"fields"`
	Read   string            `json:"read"`
	Target string            `json:"target"`
}

// Take returns the value at each pointer. It fails if one is missing, since a
// misspelt field would otherwise pin nothing.
func Take(result jsontext.Value, pointers []string) (map[string]string, error) {
	fields := make(map[string]string)
	for _, pointer := range pointers {
		found := find(result, pathOf(pointer), false)
		if len(found) == 0 {
			return nil, fmt.Errorf("the answer has nothing at %s%s", pointer, whyMissing(result, pointer))
		}
		if fields[pointer] = spell(found[0]); len(fields[pointer]) > longestPinned {
			return nil, fmt.Errorf("the value at %s is longer than %d bytes", pointer, longestPinned)
		}
	}
	return fields, nil
}

// Moved says, for each field that a new result has otherwise, what it was and is.
func (p Pin) Moved(result jsontext.Value) []string {
	var moved []string
	for _, pointer := range p.Pointers() {
		now := "missing"
		if found := find(result, pathOf(pointer), false); len(found) > 0 {
			now = spell(found[0])
		}
		if now != p.Fields[pointer] {
			moved = append(moved, fmt.Sprintf("%s was %s and is now %s", pointer, brief(p.Fields[pointer]), brief(now)))
		}
	}
	return moved
}

// Pointers returns the pinned fields in order.
func (p Pin) Pointers() []string { return slices.Sorted(maps.Keys(p.Fields)) }

// Names returns the pins in order.
func (p Pinned) Names() []string { return slices.Sorted(maps.Keys(p)) }

// Encode returns nil if nothing is pinned.
func (p Pinned) Encode() (jsontext.Value, error) {
	if len(p) == 0 {
		return nil, nil
	}
	return json.Marshal(p, json.Deterministic(true))
}

// DecodePinned reads an action's "pinned" field, which may be nil.
func DecodePinned(field jsontext.Value) (p Pinned, err error) {
	if field != nil {
		err = json.Unmarshal(field, &p, json.RejectUnknownMembers(true))
	}
	return p, err
}
