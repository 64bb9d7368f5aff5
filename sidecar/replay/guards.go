package replay

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json/jsontext"
	"errors"
	"slices"

	"github.com/countersign-dev/countersign/policy"
)

var (
	errNoSource    = errors.New("the records lack a usable source of its policy, so its budgets, pins and read-back are not known")
	errNeedsAnswer = errors.New("the rules of its read-back differ and depend on the target's answer, which the records do not hold")
)

// guards are what a policy puts around an action, besides its verdict.
type guards struct {
	policy.Decision
	readBack *policy.Verification
}

// compare says how the candidate's decision differs from the recorded one, and what that one was.
// It fails if the guards cannot be compared.
func (t *tally) compare(ctx context.Context, k *Case, decision policy.Decision) (kind Kind, was Outcome, why string, err error) {
	was, now, old := k.Was, OutcomeOf(decision), t.next
	if k.Action.PolicyID != old.ID() {
		old = t.history.find(k.Action.PolicyID)
	}
	kind, why = change(was, now), now.Why()
	switch {
	case was.Verdict == policy.Deny || now.Verdict == policy.Deny || kind.loosens():
		return kind, was, why, nil
	case old == nil && (kind == "" || k.held):
		return "", was, "", errNoSource
	case old == nil, !old.guards && !t.next.guards, old == t.next && !k.held:
		return kind, was, why, nil
	}

	var before guards
	after := guards{Decision: decision}
	if before.Decision, err = t.candidate.with(old.Policy).decide(ctx, k); err != nil {
		return "", was, "", err
	}
	// What exceeds a whole limit is held whatever came before.
	if k.held && before.Verdict == policy.Ask {
		was = OutcomeOf(before.Decision)
		kind = change(was, now)
	}
	if before.readBack, err = t.candidate.with(old.Policy).readBack(ctx, k); err == nil {
		after.readBack, err = t.candidate.readBack(ctx, k)
	}
	if err != nil {
		before.readBack = nil
	} else if old.resultRules != t.next.resultRules && k.Request.Writes() {
		err = errNeedsAnswer
	}
	// Budgets bind only what is automatic.
	if before.Verdict != policy.Allow || after.Verdict != policy.Allow {
		before.Budgets, after.Budgets = nil, nil
	}
	target := k.Action.Target.Name
	if lost, name := before.lostIn(after, target); lost != "" && !kind.loosens() {
		return lost, was, name, nil
	}
	if gained, name := after.lostIn(before, target); gained != "" && kind == "" {
		kind, why = opposites[gained], name
	}
	if kind.loosens() || kind != "" && err == nil {
		return kind, was, why, nil
	}
	// A tightening must not hide a loosening that could not be looked for.
	return "", was, "", err
}

var opposites = map[Kind]Kind{WeakerBudget: StricterBudget, WeakerPin: StricterPin, WeakerReadBack: StricterReadBack}

// lostIn names the first guard for which other has nothing as strict.
func (g guards) lostIn(other guards, target string) (Kind, string) {
	same := func(a, b policy.Read) bool {
		return cmp.Or(a.Target, target) == cmp.Or(b.Target, target) && bytes.Equal(a.Arguments, b.Arguments)
	}
	for _, b := range g.Budgets {
		// Another name or period is another counter, which starts from zero.
		if !slices.ContainsFunc(other.Budgets, func(o policy.Budget) bool {
			return o.Name == b.Name && o.Per == b.Per && o.Limit <= b.Limit && o.Amount >= b.Amount &&
				o.Beyond.Group == b.Beyond.Group && o.Beyond.Quorum >= b.Beyond.Quorum
		}) {
			return WeakerBudget, "budget " + b.Name
		}
	}
	for _, p := range g.Pins {
		if !slices.ContainsFunc(other.Pins, func(o policy.Pin) bool {
			return same(o.Read, p.Read) && conditionality(o) >= conditionality(p) &&
				!slices.ContainsFunc(p.Fields, func(field string) bool { return !slices.Contains(o.Fields, field) })
		}) {
			return WeakerPin, "pin " + p.Name
		}
	}
	if v, o := g.readBack, other.readBack; v != nil && (o == nil || !same(o.Read, v.Read) || o.Within > v.Within || !includes(o.Expect, v.Expect)) {
		return WeakerReadBack, "verify, with the read " + string(v.Read.Arguments)
	}
	return "", ""
}

// conditionality ranks how often a pin sends If-Match.
func conditionality(p policy.Pin) int {
	switch {
	case p.IfMatch == nil:
		return 0
	case *p.IfMatch:
		return 1
	}
	return -1
}

func includes(all, some map[string]jsontext.Value) bool {
	for pointer := range some {
		if !bytes.Equal(all[pointer], some[pointer]) {
			return false
		}
	}
	return true
}

func (c Candidate) with(p *policy.Policy) Candidate {
	c.Policy = p
	return c
}

// readBack is the one planned before sending. One that could not be made counts as none.
func (c Candidate) readBack(ctx context.Context, k *Case) (*policy.Verification, error) {
	p, trace := c.Policy, new(policy.Trace)
	if !k.Whole {
		p, trace = p.Traced()
	}
	v, _ := k.rehearsed(c).ReadBack(ctx, p)
	if trace.ReadPayload() {
		return nil, ErrNeedsPayload
	}
	if v == nil {
		return nil, nil
	}
	if refusal, err := k.rehearsed(c).Refusal(ctx, c.Policy, v.Read); refusal != nil || err != nil {
		return nil, err
	}
	return v, nil
}
