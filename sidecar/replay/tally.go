package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/executors"
	"github.com/countersign-dev/countersign/policy"
	"github.com/countersign-dev/countersign/sidecar/audit"
	"github.com/countersign-dev/countersign/sidecar/gate"
	"github.com/countersign-dev/countersign/sidecar/record"
)

const (
	mostExamples = 3
	// A policy can compute groups and reasons from what an agent sent, so neither is few.
	mostChanges = 1000
	mostReasons = 4096
	// fewestApprovals keeps a rule that people have hardly seen from being called always approved.
	fewestApprovals = 5

	heldReason = "over a budget, or a repeat, when it was recorded"
)

// A tally gathers a report from several goroutines.
type tally struct {
	candidate Candidate
	next      *version
	history   *History

	mu      sync.Mutex
	totals  Report
	changes map[changeKey]*Change
	cards   map[string]*Cards
	// places remembers which rule gave a reason, because tracing is slow.
	places map[string]string
}

type changeKey struct {
	kind             Kind
	target, was, now string
}

func newTally(c Candidate, history *History) *tally {
	return &tally{candidate: c, next: versionOf(c.Policy), history: history, changes: map[changeKey]*Change{}, cards: map[string]*Cards{}, places: map[string]string{}}
}

func (t *tally) replay(ctx context.Context, recorded *audit.Action) {
	var decision policy.Decision
	k, err := t.candidate.Restore(recorded)
	if err == nil {
		decision, err = t.candidate.decide(ctx, k)
	}
	if err != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.totals.Actions++
		t.undecided(recorded.Decision.ID, k, err)
		return
	}
	now := OutcomeOf(decision)
	kind, was, why, err := t.compare(ctx, k, decision)
	rules := t.askingRules(ctx, k, now)
	if k.held && now.Verdict == policy.Allow && kind != WeakerBudget {
		rules[heldReason] = Cards{Reason: heldReason}
	}
	stale := k.GoesStale(decision)

	t.mu.Lock()
	defer t.mu.Unlock()
	t.totals.Actions++
	for name, rule := range rules {
		t.countCard(name, rule, recorded.Later)
	}
	if stale {
		t.totals.Stale.add(recorded.Decision.ID, k, "")
	}
	switch {
	case err != nil:
		t.undecided(recorded.Decision.ID, k, err)
	case kind == "":
		t.totals.Unchanged++
	default:
		t.changeFor(changeKey{kind, k.Action.Target.Name, was.Who(), now.Who()}).add(recorded.Decision.ID, k, why)
	}
}

func (t *tally) undecided(id string, k *Case, why error) {
	switch {
	case errors.Is(why, ErrNeedsPayload):
		t.totals.NeedPayload.add(id, k, "")
	case errors.Is(why, errNoSource), errors.Is(why, errNeedsAnswer), errors.Is(why, gate.ErrNoTarget):
		t.totals.NotCompared.add(id, k, why.Error())
	default:
		t.totals.Unreadable.add(id, k, why.Error())
	}
}

func (t *tally) changeFor(key changeKey) *Change {
	if t.changes[key] == nil && len(t.changes) >= mostChanges {
		key = changeKey{key.kind, "other targets", "various", "various"}
	}
	if t.changes[key] == nil {
		t.changes[key] = &Change{Kind: key.kind, Loosens: key.kind.loosens(), Target: key.target, Was: key.was, Now: key.now}
	}
	return t.changes[key]
}

// add keeps the lowest ids, so that the workers' order does not show.
func (s *Sample) add(id string, k *Case, why string) {
	s.Count++
	at, _ := slices.BinarySearchFunc(s.Examples, id, func(e Example, id string) int { return strings.Compare(e.ID, id) })
	if at == mostExamples {
		return
	}
	example := Example{ID: id, Why: fmt.Sprintf("%.200s", why)}
	if k != nil {
		example.OwnRead = k.look
		example.Agent, example.Headline = k.Action.Actor, fmt.Sprintf("%.200s", executors.Headline(&k.Action))
	}
	s.Examples = slices.Insert(s.Examples, at, example)
	s.Examples = s.Examples[:min(len(s.Examples), mostExamples)]
}

// askingRules names each rule by its place, and an ask that no rule made by its reason.
func (t *tally) askingRules(ctx context.Context, k *Case, now Outcome) map[string]Cards {
	rules := map[string]Cards{}
	for _, ask := range now.Asks {
		t.mu.Lock()
		place, known := t.places[ask.Reason]
		t.mu.Unlock()
		if !known {
			if _, trace, err := t.candidate.Explain(ctx, k); err == nil {
				place = trace.AskPlace(ask.Reason)
			}
			t.mu.Lock()
			if len(t.places) < mostReasons {
				t.places[ask.Reason] = place
			}
			t.mu.Unlock()
		}
		rules[cmp.Or(place, ask.Reason)] = Cards{Place: place, Reason: ask.Reason}
	}
	return rules
}

func (t *tally) countCard(name string, rule Cards, later []record.AuditEntry) {
	if t.cards[name] == nil && len(t.cards) >= mostReasons {
		name, rule = "", Cards{Reason: "other reasons"}
	}
	if t.cards[name] == nil {
		t.cards[name] = &rule
	}
	cards := t.cards[name]
	cards.Count, cards.Reason = cards.Count+1, min(cards.Reason, rule.Reason)
	for _, claim := range later {
		switch {
		case claim.Kind == record.DecisionClaim && claim.Result == string(record.Approved):
			cards.Approved++
		case claim.Kind == record.VoteClaim && claim.Result == string(approvers.Deny):
			cards.Denied++
		}
	}
	cards.AlwaysApproved = cards.Approved >= fewestApprovals && cards.Denied == 0
}

func (t *tally) report() *Report {
	r := t.totals
	r.PolicyID = t.candidate.Policy.ID()
	r.Changes = slices.SortedFunc(maps.Values(t.changes), func(a, b *Change) int {
		return cmp.Or(slices.Index(kinds, a.Kind)-slices.Index(kinds, b.Kind), b.Count-a.Count,
			cmp.Compare(a.Target, b.Target), cmp.Compare(a.Was, b.Was), cmp.Compare(a.Now, b.Now))
	})
	for _, c := range r.Changes {
		if c.Loosens {
			r.Loosened += c.Count
		} else {
			r.Tightened += c.Count
		}
	}
	r.Cards = slices.SortedFunc(maps.Values(t.cards), func(a, b *Cards) int {
		return cmp.Or(b.Count-a.Count, cmp.Compare(a.Place, b.Place), cmp.Compare(a.Reason, b.Reason))
	})
	return &r
}
