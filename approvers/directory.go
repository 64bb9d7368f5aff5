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

// A Directory holds the groups by name.
type Directory map[string]Group

// A Group is the people whom policy can ask by one name.
type Group struct {
	Members []string
	// External names a list that is kept elsewhere, such as a Slack user group.
	// Its members count too, when a channel vouches for them.
	External string
}

var (
	// ErrNotApprover means that the person is in none of the groups asked.
	ErrNotApprover = errors.New("not an approver of this action")
	// ErrOwner means that the person's approval would not count, as they own the agent.
	ErrOwner = errors.New("the agent's owner does not count toward this approval")
)

func (d Directory) lists(group, person string) bool { return slices.Contains(d[group].Members, person) }

// SeesAll reports whether a role lets the person see every action.
func (d Directory) SeesAll(person string) bool {
	return d.lists(Auditors, person) || d.lists(Operators, person)
}

// Operates reports whether the person may resolve what is unknown.
func (d Directory) Operates(person string) bool { return d.lists(Operators, person) }

// MaySee reports whether the person may read an action. approval is nil for
// one that asked nobody.
func (d Directory) MaySee(v Voter, approval *envelope.Approval) bool {
	return d.SeesAll(v.Person) || approval != nil && len(d.groupsOf(v, approval)) > 0
}

func (d Directory) groupsOf(v Voter, approval *envelope.Approval) []string {
	var groups []string
	for _, need := range d.needs(approval) {
		if d.lists(need.Group, v.Person) || need.External != "" && slices.Contains(v.Vouched, need.Group) {
			groups = append(groups, need.Group)
		}
	}
	return groups
}

// Admit returns the asked groups for which the person's vote would count.
// An owner who cannot approve can still deny.
func (d Directory) Admit(v Voter, choice Choice, approval *envelope.Approval) ([]string, error) {
	groups := d.groupsOf(v, approval)
	if len(groups) == 0 {
		return nil, ErrNotApprover
	}
	if choice == Deny {
		return groups, nil
	}
	for _, need := range needsOf(approval) {
		if need.Excluded == v.Person {
			groups = slices.DeleteFunc(groups, func(group string) bool { return group == need.Group })
		}
	}
	if len(groups) == 0 {
		return nil, ErrOwner
	}
	return groups, nil
}

// Reachable returns why the approval could not be given even if everyone
// approved, or nil if it could. An external list is taken to be long enough.
func (d Directory) Reachable(approval *envelope.Approval) error {
	needs := d.needs(approval)
	var everyone []Vote
	for _, need := range needs {
		if _, defined := d[need.Group]; !defined {
			return fmt.Errorf("policy asks group %q, which the config does not define; %s", need.Group, suggest.Hint(need.Group, slices.Collect(maps.Keys(d))))
		}
		if need.External != "" {
			for i := range need.Quorum {
				everyone = append(everyone, Vote{Person: fmt.Sprint(need.Group, " ", i), Choice: Approve, Groups: []string{need.Group}, Vouched: []string{need.Group}})
			}
			continue
		}
		if len(need.Eligible) < need.Quorum {
			return fmt.Errorf("policy asks for %d of group %q, which has %d who may approve%s", need.Quorum, need.Group, len(need.Eligible), need.exclusion())
		}
		for _, person := range need.Eligible {
			everyone = append(everyone, Vote{Person: person, Choice: Approve, Groups: d.groupsOf(Voter{Person: person}, approval)})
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
