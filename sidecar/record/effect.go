package record

import (
	"encoding/json/jsontext"
	"fmt"
	"time"

	"github.com/countersign-dev/countersign/envelope"
)

// An Effect is what independent observation found at the target. A target's
// own answer is not an observation, and neither is a person's word.
type Effect string

// The effects.
const (
	Unobserved    Effect = "unobserved"
	Confirmed     Effect = "confirmed"
	Contradicted  Effect = "contradicted"
	EffectUnknown Effect = "unknown"
)

// An Observation is how a read-back ended.
type Observation struct {
	Effect Effect `json:"effect"`
	Detail string `json:"detail"`
	// Read is the id of the last read, which is an action itself.
	Read string `json:"read,omitempty"`
}

// A Check is a read-back that is still to end. It is stored with the attempt,
// so that whoever finds the attempt unfinished can make it.
type Check struct {
	Target string                    `json:"target"`
	Read   jsontext.Value            `json:"read"`
	Expect map[string]jsontext.Value `json:"expect"`
	// Within is in milliseconds.
	Within int64 `json:"within"`
	// Home is the only replica that can reach Target, or "".
	Home string `json:"home,omitempty"`
	// Proof vouches for the read, which runs in the agent's name.
	Proof envelope.Token[Planned] `json:"proof"`
	// Until and Next are zero until the attempt has ended.
	Until envelope.Timestamp `json:"until,omitzero"`
	Next  envelope.Timestamp `json:"next,omitzero"`
}

// Planned is the fingerprint of a [Check] and of the action that it is for.
type Planned struct {
	Fingerprint string `json:"fingerprint"`
}

// SignedCheck is the form of [Check.Proof].
var SignedCheck = envelope.Kind[Planned]{Type: "countersign-check+jwt", Needs: envelope.Propose}

// A Finding is a person's answer to "did it run?".
type Finding string

// The findings.
const (
	Ran       Finding = "ran"
	DidNotRun Finding = "did_not_run"
)

// A Resolution is a person's claim about an action whose outcome or effect is unknown.
type Resolution struct {
	Person  string  `json:"person"`
	Finding Finding `json:"finding"`
	Comment string  `json:"comment,omitempty"`
}

// Effect returns what has been observed.
func (r *Record) Effect() Effect {
	if r.Observation.Effect == "" {
		return Unobserved
	}
	return r.Observation.Effect
}

// Checking reports whether the action is over and its effect is being read back.
func (r *Record) Checking() bool { return r.State.Over() && r.Check != nil }

// Unresolved reports whether only a person can now say what a write did.
func (r *Record) Unresolved() bool {
	if !r.Proposal.Writes || !r.State.Over() || r.Checking() || r.Resolution.Person != "" || r.Effect() == Confirmed {
		return false
	}
	return r.Effect() == EffectUnknown || r.State != Executed && !r.NotRun()
}

// StartCheck follows the end of an attempt. What was not sent has no effect to look for.
func (r *Record) StartCheck(now envelope.Timestamp) {
	if r.Check == nil || !r.State.Consumed() || r.Effect() == Confirmed {
		r.Check = nil
		return
	}
	check := *r.Check
	check.Next, check.Until = now, now.Add(time.Duration(check.Within)*time.Millisecond)
	r.Check, r.Observation = &check, Observation{}
}

// CheckAgain sets when the next read is due.
func (r *Record) CheckAgain(at envelope.Timestamp) {
	check := *r.Check
	check.Next = at
	r.Check = &check
}

// Observe ends the read-back. Without an answer from the target, finding nothing
// contradicts nothing: the request may still be on its way.
func (r *Record) Observe(now envelope.Timestamp, o Observation) {
	if o.Effect == Contradicted && r.State != Executed {
		o.Effect, o.Detail = EffectUnknown, o.Detail+", which proves nothing while the request may still arrive"
	}
	r.Check, r.Observation = nil, o
	r.claim(Claim{Kind: ObservationClaim, At: now, Result: string(o.Effect), By: o.Read, Detail: o.Detail}, Evidence{})
}

// Resolve adds a person's claim. It changes neither state nor effect.
func (r *Record) Resolve(now envelope.Timestamp, resolution Resolution) {
	r.Resolution = resolution
	r.claim(Claim{Kind: ResolutionClaim, At: now, Result: string(resolution.Finding), By: resolution.Person, Detail: resolution.Comment}, Evidence{})
}

// afterwards says what is known beyond the state, or is "".
func (r *Record) afterwards() string {
	var said string
	switch o := r.Observation; {
	case r.Checking():
		said = " Its effect is being read back."
	case o.Effect == Confirmed:
		said = " A read-back confirmed its effect."
	case o.Effect == Contradicted:
		said = fmt.Sprintf(" A read-back did NOT find its effect: %s.", o.Detail)
	case o.Effect == EffectUnknown:
		said = fmt.Sprintf(" Its effect is unknown: %s.", o.Detail)
	}
	switch r.Resolution.Finding {
	case Ran:
		said += fmt.Sprintf(" %s says that it took effect.", r.Resolution.Person)
	case DidNotRun:
		said += fmt.Sprintf(" %s says that it did not take effect.", r.Resolution.Person)
	}
	return said
}

// nextAfterwards is [Record.Next] where more is known than the state, or "".
func (r *Record) nextAfterwards() string {
	id, detail := r.Proposal.ID, r.Observation.Detail
	switch {
	case r.Resolution.Finding == Ran:
		return r.Resolution.Person + " checked, and says that it took effect: do not propose it again."
	case r.Resolution.Finding == DidNotRun:
		return r.Resolution.Person + " checked, and says that it did not take effect: propose it again if it is still wanted."
	case r.Checking() && r.State == Unknown:
		return fmt.Sprintf("It may have run, and the target is being checked: wait for action %s and do not propose it again.", id)
	case r.Checking():
		return fmt.Sprintf("It ran and the target answered: read the result, or wait for action %s to learn whether its effect is confirmed.", id)
	case r.Effect() == Confirmed && r.State == Unknown:
		return "The target did not answer, but a read-back found the effect: treat it as done, and do not propose it again."
	case r.Effect() == Confirmed:
		return "It ran, and a read-back confirmed its effect: read the result."
	case r.Effect() == Contradicted:
		return fmt.Sprintf("It ran, but a read-back did not find its effect (%s): do not report it as done; tell your user.", detail)
	case r.Effect() == EffectUnknown && r.State == Executed:
		return fmt.Sprintf("It ran, but its effect could not be checked (%s): read the result, and do not propose it again without checking the target.", detail)
	}
	return ""
}
