package replay

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/policy"
	"github.com/countersign-dev/countersign/sidecar/record"
)

// An Outcome is a decision as far as the records hold one.
type Outcome struct {
	Verdict policy.Verdict `json:"verdict"`
	Reason  string         `json:"reason,omitempty"`
	Asks    []envelope.Ask `json:"asks,omitempty"`
}

// OutcomeOf words a decision as its record would.
func OutcomeOf(d policy.Decision) Outcome {
	if d.Verdict == policy.Ask {
		return Outcome{Verdict: policy.Ask, Asks: d.Asks}
	}
	return Outcome{Verdict: d.Verdict, Reason: strings.Join(d.Reasons, "; ")}
}

func recordedOutcome(claim record.Claim, approval *envelope.Approval) (Outcome, error) {
	switch verdict := policy.Verdict(claim.Result); {
	case verdict == policy.Allow, verdict == policy.Deny:
		return Outcome{Verdict: verdict, Reason: claim.Detail}, nil
	case verdict != policy.Ask || approval == nil:
		return Outcome{}, fmt.Errorf("its record does not say who was asked, under the decision %.50q", claim.Result)
	}
	return Outcome{Verdict: policy.Ask, Asks: approval.Asks}, nil
}

// A demand is all that is asked of one group.
type demand struct {
	quorum       int
	withoutOwner bool
}

func (o Outcome) demands() map[string]demand {
	demands := map[string]demand{}
	for _, ask := range o.Asks {
		d := demands[ask.Group]
		demands[ask.Group] = demand{max(d.quorum, ask.Quorum), d.withoutOwner || ask.ExcludeOwner || ask.Quorum > 1}
	}
	return demands
}

// Who says who decides: "allow", "deny" or "ask 2 of finance".
func (o Outcome) Who() string {
	demands := o.demands()
	var parts []string
	for _, group := range slices.Sorted(maps.Keys(demands)) {
		part := fmt.Sprintf(" %d of %s", demands[group].quorum, group)
		if demands[group] == (demand{1, true}) {
			part += " (not the owner)"
		}
		parts = append(parts, part)
	}
	return string(o.Verdict) + strings.Join(parts, " and")
}

// Why gives the reasons.
func (o Outcome) Why() string {
	if o.Verdict != policy.Ask {
		return o.Reason
	}
	reasons := make([]string, len(o.Asks))
	for i, ask := range o.Asks {
		reasons[i] = ask.Reason
	}
	return strings.Join(reasons, "; ")
}

// A Kind is a way in which a decision changes.
type Kind string

// The kinds of change.
const (
	DenyToAllow  Kind = "deny to allow"
	AskToAllow   Kind = "ask to allow"
	DenyToAsk    Kind = "deny to ask"
	OtherGroup   Kind = "a group is no longer asked"
	LowerQuorum  Kind = "a lower quorum"
	OwnerCounts  Kind = "the owner may approve"
	AllowToDeny  Kind = "allow to deny"
	AskToDeny    Kind = "ask to deny"
	AllowToAsk   Kind = "allow to ask"
	MoreApproval Kind = "more approval"

	WeakerBudget     Kind = "a budget is removed or weaker"
	WeakerPin        Kind = "a pin is removed or weaker"
	WeakerReadBack   Kind = "a read-back is removed or weaker"
	StricterBudget   Kind = "a budget is new or stricter"
	StricterPin      Kind = "a pin is new or stricter"
	StricterReadBack Kind = "a read-back is new or stricter"
)

var (
	loosenings = []Kind{DenyToAllow, AskToAllow, DenyToAsk, OtherGroup, LowerQuorum, OwnerCounts, WeakerBudget, WeakerPin, WeakerReadBack}
	// kinds are in the order of a report.
	kinds = append(slices.Clip(loosenings), AllowToDeny, AskToDeny, AllowToAsk, MoreApproval, StricterBudget, StricterPin, StricterReadBack)
)

func (k Kind) loosens() bool { return slices.Contains(loosenings, k) }

// change returns "" if the same people decide. What loosens in one way and tightens in another loosens.
func change(was, now Outcome) Kind {
	if was.Verdict != now.Verdict {
		return Kind(was.Verdict + " to " + now.Verdict)
	}
	before, after := was.demands(), now.demands()
	weakens := func(weaker func(before, after demand) bool) bool {
		for group, d := range before {
			if weaker(d, after[group]) {
				return true
			}
		}
		return false
	}
	switch {
	case maps.Equal(before, after):
		return ""
	case weakens(func(_, after demand) bool { return after.quorum == 0 }):
		return OtherGroup
	case weakens(func(before, after demand) bool { return after.quorum < before.quorum }):
		return LowerQuorum
	case weakens(func(before, after demand) bool { return before.withoutOwner && !after.withoutOwner }):
		return OwnerCounts
	}
	return MoreApproval
}
