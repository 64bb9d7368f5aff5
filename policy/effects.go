package policy

import (
	"encoding/json"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/countersign-dev/countersign/envelope"
)

const (
	rulePin    = "pin"
	ruleVerify = "verify"
	ruleBudget = "budget"

	// These bound what one action can make the sidecar do.
	mostPins, mostBudgets = 8, 8
	longestRead           = 64 << 10
	longestReadBack       = time.Hour
	shortestPeriod        = time.Second
	longestPeriod         = 366 * 24 * time.Hour
	largestAmount         = 1<<53 - 1

	usualReadBack = 10 * time.Second
)

// resultMembers are where a pointer can start, in any protocol.
var resultMembers = []string{
	"json", "status", "headers", "body", "body_base64",
	"exit_code", "signal", "stdout", "stdout_base64", "stderr", "stderr_base64",
	"content", "structuredContent", "_meta",
}

// A Read is a request that looks at a target. It is judged like any other action.
type Read struct {
	// Target is "" for the action's own.
	Target    string
	Arguments jsontext.Value
}

// A Pin is state that must be the same when the action runs as when it was proposed.
type Pin struct {
	Name string
	Read Read
	// Fields are JSON pointers into the read's result, sorted.
	Fields []string
	// IfMatch is nil unless policy overrides the choice of a conditional request.
	IfMatch *bool
}

// A Verification says how to see whether an action had its effect.
type Verification struct {
	Read Read
	// Expect maps JSON pointers into the read's result to their values. It is not empty.
	Expect map[string]jsontext.Value
	// Within is how long the effect may take to show.
	Within time.Duration
}

// A Budget limits what an agent is allowed automatically within any period of length Per.
type Budget struct {
	Name          string
	Amount, Limit int64
	Per           time.Duration
	// Beyond is who is asked when the amount does not fit. It has no reason yet.
	Beyond envelope.Ask
}

// jsonOf keeps every digit of a number.
func jsonOf(what string, value *ast.Term) (jsontext.Value, error) {
	plain, err := ast.JSON(value.Value)
	if err != nil {
		return nil, err
	}
	var encoded strings.Builder
	if err := json.NewEncoder(&encoded).Encode(plain); err != nil {
		return nil, fmt.Errorf("%s is not JSON: %w", what, err)
	}
	text := jsontext.Value(encoded.String())
	if len(text) > longestRead {
		return nil, fmt.Errorf("%s is longer than %d bytes", what, longestRead)
	}
	return text, text.Compact(jsontext.PreserveRawStrings(false))
}

func argumentsOf(what string, value *ast.Term) (jsontext.Value, error) {
	if _, ok := value.Value.(ast.Object); !ok {
		return nil, wrongValue(what, `arguments as in a proposal, such as {"method": "GET", "path": "/x"}`, value)
	}
	return jsonOf(what, value)
}

func pointerOf(what string, value *ast.Term) (string, error) {
	text, _ := value.Value.(ast.String)
	pointer := jsontext.Pointer(text)
	if pointer == "" || !pointer.IsValid() {
		return "", wrongValue(what, `a JSON pointer such as "/json/head/sha"`, value)
	}
	// A pointer that no result can have would contradict every action that worked.
	switch path := slices.Collect(pointer.Tokens()); {
	case !slices.Contains(resultMembers, path[0]):
		return "", fmt.Errorf("%.80s points at nothing in a read's result: a field of its JSON is %.80q; the other members are %s",
			value, "/json"+pointer, strings.Join(resultMembers[1:], ", "))
	case path[0] == "headers" && len(path) > 1 && path[1] != strings.ToLower(path[1]):
		return "", fmt.Errorf("%.80s points at nothing in a read's result: header names are in lower case", value)
	}
	return string(text), nil
}

func pointersOf(what string, value *ast.Term) (pointers []string, err error) {
	list, ok := value.Value.(interface{ Foreach(func(*ast.Term)) })
	if ok {
		list.Foreach(func(item *ast.Term) {
			pointer, bad := pointerOf("each of "+what, item)
			pointers, err = append(pointers, pointer), errors.Join(err, bad)
		})
	}
	if len(pointers) == 0 {
		return nil, wrongValue(what, `a list such as ["/json/head/sha"]`, value)
	}
	slices.Sort(pointers)
	return slices.Compact(pointers), err
}

func expectationsOf(what string, value *ast.Term) (map[string]jsontext.Value, error) {
	fields, ok := value.Value.(ast.Object)
	if !ok || fields.Len() == 0 {
		return nil, wrongValue(what, `an object such as {"/json/merged": true}`, value)
	}
	expect := make(map[string]jsontext.Value)
	return expect, fields.Iter(func(key, field *ast.Term) error {
		pointer, err := pointerOf("each key of "+what, key)
		if err == nil {
			expect[pointer], err = jsonOf(what, field)
		}
		return err
	})
}

func (f *findings) addPin(value *ast.Term) error {
	var pin Pin
	err := readObject("a pin", value, map[string]member{
		"name":   required(into(&pin.Name, textOf)),
		"read":   required(into(&pin.Read.Arguments, argumentsOf)),
		"fields": required(into(&pin.Fields, pointersOf)),
		"target": optional(into(&pin.Read.Target, textOf)),
		"if_match": optional(func(what string, value *ast.Term) error {
			pin.IfMatch = new(bool)
			return into(pin.IfMatch, boolOf)(what, value)
		}),
	})
	if err == nil && slices.ContainsFunc(f.pins, func(other Pin) bool { return other.Name == pin.Name }) {
		err = fmt.Errorf("two different pins are named %q", pin.Name)
	}
	if f.pins = append(f.pins, pin); len(f.pins) > mostPins {
		err = fmt.Errorf("an action may have at most %d pins", mostPins)
	}
	return err
}

func (f *findings) addBudget(value *ast.Term) error {
	budget := Budget{Beyond: envelope.Ask{Group: DefaultGroup, Quorum: 1}}
	err := readObject("a budget", value, map[string]member{
		"name":   required(into(&budget.Name, textOf)),
		"amount": required(into(&budget.Amount, wholeBetween[int64](0, largestAmount))),
		"limit":  required(into(&budget.Limit, wholeBetween[int64](0, largestAmount))),
		"per":    required(into(&budget.Per, durationBetween(shortestPeriod, longestPeriod))),
		"group":  optional(into(&budget.Beyond.Group, textOf)),
		"quorum": optional(into(&budget.Beyond.Quorum, wholeBetween(1, largestQuorum))),
	})
	// They would share a counter, and it is not clear whether their amounts add up.
	if err == nil && slices.ContainsFunc(f.budgets, func(other Budget) bool { return other.Name == budget.Name && other.Per == budget.Per }) {
		err = fmt.Errorf("two different budgets are named %q and have one period", budget.Name)
	}
	if f.budgets = append(f.budgets, budget); len(f.budgets) > mostBudgets {
		err = fmt.Errorf("an action may have at most %d budgets", mostBudgets)
	}
	return err
}

func (f *findings) setVerification(value *ast.Term) error {
	v := &Verification{Within: usualReadBack}
	f.verification = v
	return readObject(ruleVerify, value, map[string]member{
		"read":   required(into(&v.Read.Arguments, argumentsOf)),
		"expect": required(into(&v.Expect, expectationsOf)),
		"target": optional(into(&v.Read.Target, textOf)),
		"within": optional(into(&v.Within, durationBetween(time.Millisecond, longestReadBack))),
	})
}
