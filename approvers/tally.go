package approvers

import (
	"fmt"
	"slices"
	"strings"

	"github.com/countersign-dev/countersign/envelope"
)

// A Choice is a person's answer.
type Choice string

// The two answers.
const (
	Approve Choice = "approve"
	Deny    Choice = "deny"
)

// A Vote is one person's answer on one digest.
type Vote struct {
	ActionID string          `json:"id"`
	Digest   envelope.Digest `json:"digest"`
	Person   string          `json:"person"`
	Choice   Choice          `json:"vote"`
	Comment  string          `json:"comment,omitempty"`
	// Groups are the asked groups that the person was in when they voted.
	Groups []string `json:"groups"`
	// Vouched are those of them whose external list had the person.
	Vouched []string           `json:"vouched,omitempty"`
	At      envelope.Timestamp `json:"at"`
	// Via is how the person was authenticated.
	Via string `json:"via"`
}

// SignedVote is the form in which votes are stored.
var SignedVote = envelope.Kind[Vote]{Type: "countersign-vote+jwt", Needs: envelope.Approve}

// A Need is everything that an action asks of one group.
type Need struct {
	Group   string   `json:"group"`
	Quorum  int      `json:"quorum"`
	Reasons []string `json:"reasons"`
	// Excluded is the agent's owner, where they do not count.
	Excluded string   `json:"excluded,omitempty"`
	Eligible []string `json:"eligible"`
	// External names a list whose members are eligible too.
	External string   `json:"external,omitempty"`
	Approved []string `json:"approved"`
}

// needsOf merges the asks of each group into the strictest of them.
func needsOf(approval *envelope.Approval) []Need {
	var needs []Need
	for _, ask := range approval.Asks {
		i := slices.IndexFunc(needs, func(n Need) bool { return n.Group == ask.Group })
		if i < 0 {
			i, needs = len(needs), append(needs, Need{Group: ask.Group})
		}
		needs[i].Quorum = max(needs[i].Quorum, ask.Quorum)
		if !slices.Contains(needs[i].Reasons, ask.Reason) {
			needs[i].Reasons = append(needs[i].Reasons, ask.Reason)
		}
		if ask.ExcludeOwner || ask.Quorum > 1 {
			needs[i].Excluded = approval.Owner
		}
	}
	return needs
}

func (d Directory) needs(approval *envelope.Approval) []Need {
	needs := needsOf(approval)
	for i, need := range needs {
		needs[i].Eligible = slices.DeleteFunc(slices.Clone(d[need.Group].Members), func(person string) bool { return person == need.Excluded })
		needs[i].External = d[need.Group].External
	}
	return needs
}

func (n Need) accepts(v Vote) bool {
	vouched := n.External != "" && slices.Contains(v.Vouched, n.Group) && v.Person != n.Excluded
	return slices.Contains(v.Groups, n.Group) && (vouched || slices.Contains(n.Eligible, v.Person))
}

func (n Need) exclusion() string {
	if n.Excluded == "" {
		return ""
	}
	return fmt.Sprintf(" (%s owns the agent and does not count)", n.Excluded)
}

// A Tally is where the votes on an action stand, group by group.
type Tally []Need

// Tally seats the approving votes. A vote counts for a group only if the person
// was in it then and, if the config lists them, still is. Someone in several groups takes whichever seat
// lets the most seats be filled, so the order of votes does not matter.
func (d Directory) Tally(approval *envelope.Approval, votes []Vote) Tally {
	t := Tally(d.needs(approval))
	cast := make(map[string]Vote)
	for _, vote := range votes {
		if _, counted := cast[vote.Person]; vote.Choice == Approve && !counted {
			cast[vote.Person] = vote
			t.seat(vote.Person, cast, make([]bool, len(t)))
		}
	}
	return t
}

// seat finds person a seat, moving others to make room: an augmenting path.
func (t Tally) seat(person string, cast map[string]Vote, tried []bool) bool {
	for i := range t {
		need := &t[i]
		if tried[i] || !need.accepts(cast[person]) {
			continue
		}
		tried[i] = true
		if len(need.Approved) < need.Quorum {
			need.Approved = append(need.Approved, person)
			return true
		}
		for j, seated := range need.Approved {
			if t.seat(seated, cast, tried) {
				need.Approved[j] = person
				return true
			}
		}
	}
	return false
}

// Approved reports whether every need is met.
func (t Tally) Approved() bool {
	return len(t) > 0 && !slices.ContainsFunc(t, func(n Need) bool { return len(n.Approved) < n.Quorum })
}

// Approvers returns the people who fill a seat.
func (t Tally) Approvers() []string {
	var people []string
	for _, need := range t {
		people = append(people, need.Approved...)
	}
	slices.Sort(people)
	return people
}

// Missing says whose approval is still needed: "1 more of group finance and 2 of group security".
func (t Tally) Missing() string {
	var parts []string
	for _, need := range t {
		switch missing := need.Quorum - len(need.Approved); {
		case missing > 0 && len(need.Approved) > 0:
			parts = append(parts, fmt.Sprintf("%d more of group %s", missing, need.Group))
		case missing > 0:
			parts = append(parts, fmt.Sprintf("%d of group %s", missing, need.Group))
		}
	}
	return strings.Join(parts, " and ")
}
