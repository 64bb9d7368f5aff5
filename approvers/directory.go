// Package approvers says who may decide, counts their votes and draws the card.
//   - Only a listed person's vote on this digest counts.
//   - One person fills one seat, however many groups they are in.
//   - One deny ends it.
//   - A card shows every byte that will be sent, and shows it literally.
package approvers

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/internal/suggest"
)

// Members of these groups see every action.
const (
	Auditors  = "auditors"
	Operators = "operators"
)

// A Directory holds the members of each group.
type Directory map[string][]string

var (
	// ErrNotApprover means that the person is in none of the groups asked.
	ErrNotApprover = errors.New("not an approver of this action")
	// ErrOwner means that the person's approval would not count, as they own the agent.
	ErrOwner = errors.New("the agent's owner does not count toward this approval")
)

func (d Directory) lists(group, person string) bool { return slices.Contains(d[group], person) }

// SeesAll reports whether a role lets the person see every action.
func (d Directory) SeesAll(person string) bool {
	return d.lists(Auditors, person) || d.lists(Operators, person)
}

// MaySee reports whether the person may read an action. approval is nil for
// one that asked nobody.
func (d Directory) MaySee(person string, approval *envelope.Approval) bool {
	return d.SeesAll(person) || approval != nil && len(d.groupsOf(person, approval)) > 0
}

func (d Directory) groupsOf(person string, approval *envelope.Approval) []string {
	var groups []string
	for _, need := range needsOf(approval) {
		if d.lists(need.Group, person) {
			groups = append(groups, need.Group)
		}
	}
	return groups
}

// Admit returns the asked groups for which the person's vote would count.
// An owner who cannot approve can still deny.
func (d Directory) Admit(person string, choice Choice, approval *envelope.Approval) ([]string, error) {
	groups := d.groupsOf(person, approval)
	if len(groups) == 0 {
		return nil, ErrNotApprover
	}
	if choice == Deny {
		return groups, nil
	}
	for _, need := range needsOf(approval) {
		if need.Excluded == person {
			groups = slices.DeleteFunc(groups, func(group string) bool { return group == need.Group })
		}
	}
	if len(groups) == 0 {
		return nil, ErrOwner
	}
	return groups, nil
}

// Reachable returns why the approval could not be given even if everyone
// approved, or nil if it could.
func (d Directory) Reachable(approval *envelope.Approval) error {
	needs := d.needs(approval)
	var everyone []Vote
	for _, need := range needs {
		if _, defined := d[need.Group]; !defined {
			return fmt.Errorf("policy asks group %q, which the config does not define; %s", need.Group, suggest.Hint(need.Group, slices.Collect(maps.Keys(d))))
		}
		if len(need.Eligible) < need.Quorum {
			return fmt.Errorf("policy asks for %d of group %q, which has %d who may approve%s", need.Quorum, need.Group, len(need.Eligible), need.exclusion())
		}
		for _, person := range need.Eligible {
			everyone = append(everyone, Vote{Person: person, Choice: Approve, Groups: d.groupsOf(person, approval)})
		}
	}
	if !d.Tally(approval, everyone).Approved() {
		var groups []string
		for _, need := range needs {
			groups = append(groups, fmt.Sprintf("%d of %q", need.Quorum, need.Group))
		}
		return fmt.Errorf("policy asks for %s, but the groups have too few different people: nobody counts twice", strings.Join(groups, " and "))
	}
	return nil
}
