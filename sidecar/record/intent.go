package record

import (
	"encoding/json/v2"
	"fmt"
	"slices"

	"github.com/countersign-dev/countersign/envelope"
)

// An Intent is what a repeat of an action must know about its forerunners.
// Most intents have nothing to know, and are not stored.
type Intent struct {
	Format int `json:"v"`
	// Open lists the actions that went to people and can still be joined.
	Open []OpenAction `json:"open,omitempty"`
	// Denial is the action that a person denied, during its cool-down.
	Denial Mark `json:"denial,omitzero"`
	// Doubt is a write whose caller does not know whether it ran.
	Doubt Mark `json:"doubt,omitzero"`
	// DoubtStays is set where handing over one result cannot settle the doubt.
	DoubtStays bool `json:"doubt_stays,omitzero"`
}

// A Mark points to an action for a while.
type Mark struct {
	ID    string             `json:"id"`
	Until envelope.Timestamp `json:"until"`
}

// An OpenAction is one that repeats may join.
type OpenAction struct {
	Mark
	Task string `json:"task"`
	// Key stands for the idempotency keys that it was proposed with, if any.
	Key string `json:"key,omitempty"`
}

// Joinable returns the open action that a proposal in this task joins, or nil.
// Distinct keys never share a result.
func (in *Intent) Joinable(task, key string) *OpenAction {
	var compatible *OpenAction
	for i := range in.Open {
		switch open := &in.Open[i]; {
		case open.Task != task:
		case open.Key == key:
			return open
		case compatible == nil && (open.Key == "" || key == ""):
			compatible = open
		}
	}
	return compatible
}

// Extend keeps an open action joinable until a later time.
func (in *Intent) Extend(id string, until envelope.Timestamp) {
	for i := range in.Open {
		if in.Open[i].ID == id {
			in.Open[i].Until = until
		}
	}
}

// Close stops repeats from joining an action.
func (in *Intent) Close(id string) {
	in.Open = slices.DeleteFunc(in.Open, func(open OpenAction) bool { return open.ID == id })
}

// RaiseDoubt sends twins to a person until the given time. If the outcome is
// unknown even to the sidecar, no result will settle it.
func (in *Intent) RaiseDoubt(id string, until envelope.Timestamp, unknown bool) {
	in.DoubtStays = in.DoubtStays || unknown || in.Doubt.ID != "" && in.Doubt.ID != id
	in.Doubt = Mark{id, max(until, in.Doubt.Until)}
}

// HandOver notes that the agent has an action's final answer, so a repeat is
// meant as a new action.
func (in *Intent) HandOver(id string) {
	in.Close(id)
	if in.Doubt.ID == id && !in.DoubtStays {
		in.Doubt = Mark{}
	}
}

// Until returns the time after which the intent holds nothing; 0 if it is empty now.
func (in *Intent) Until() envelope.Timestamp {
	until := max(in.Denial.Until, in.Doubt.Until)
	for _, open := range in.Open {
		until = max(until, open.Until)
	}
	return until
}

// Encode returns the stored form.
func (in *Intent) Encode() ([]byte, error) {
	in.Format = Format
	return json.Marshal(in)
}

// DecodeIntent reads the stored form, which may be absent, and drops what has run out.
func DecodeIntent(stored []byte, now envelope.Timestamp) (*Intent, error) {
	in := &Intent{Format: Format}
	if stored == nil {
		return in, nil
	}
	if err := json.Unmarshal(stored, in); err != nil {
		return nil, fmt.Errorf("damaged intent: %w", err)
	}
	in.Open = slices.DeleteFunc(in.Open, func(open OpenAction) bool { return open.Until <= now })
	if in.Denial.Until <= now {
		in.Denial = Mark{}
	}
	if in.Doubt.Until <= now {
		in.Doubt, in.DoubtStays = Mark{}, false
	}
	return in, checkFormat("intent", in.Format)
}
