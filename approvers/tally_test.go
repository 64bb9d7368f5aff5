package approvers

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/envelope"
)

var staff = Directory{
	"default":  {Members: []string{"ana"}},
	"finance":  {Members: []string{"ana", "ben", "cy"}},
	"security": {Members: []string{"ana", "di"}},
	"empty":    {Members: []string{}},
	Auditors:   {Members: []string{"eve"}},
}

func ask(group string, quorum int) envelope.Ask {
	return envelope.Ask{Group: group, Quorum: quorum, Reason: "why"}
}

func approval(owner string, asks ...envelope.Ask) *envelope.Approval {
	return &envelope.Approval{Asks: asks, Owner: owner}
}

func approvalsBy(a *envelope.Approval, people ...string) []Vote {
	var votes []Vote
	for _, person := range people {
		votes = append(votes, Vote{Person: person, Choice: Approve, Groups: staff.groupsOf(Voter{Person: person}, a)})
	}
	return votes
}

func TestTally(t *testing.T) {
	notOwner := envelope.Ask{Group: "finance", Quorum: 1, Reason: "why", ExcludeOwner: true}
	for name, c := range map[string]struct {
		approval *envelope.Approval
		voters   string
		missing  string
	}{
		"one of one":                         {approval("", ask("finance", 1)), "ben", ""},
		"an outsider":                        {approval("", ask("finance", 1)), "di eve", "1 of group finance"},
		"nobody counts twice":                {approval("", ask("finance", 2)), "ben ben", "1 more of group finance"},
		"a quorum":                           {approval("", ask("finance", 2)), "ben cy", ""},
		"the owner counts toward one":        {approval("ben", ask("finance", 1)), "ben", ""},
		"the owner does not toward two":      {approval("ben", ask("finance", 2)), "ben cy", "1 more of group finance"},
		"the owner is excluded by the ask":   {approval("ben", notOwner), "ben", "1 of group finance"},
		"asks of one group merge":            {approval("", ask("finance", 1), ask("finance", 2)), "ben cy", ""},
		"a merged ask keeps its exclusion":   {approval("ben", ask("finance", 1), notOwner), "ben", "1 of group finance"},
		"every ask must be met":              {approval("", ask("finance", 1), ask("security", 1)), "ben cy", "1 of group security"},
		"one person fills one seat":          {approval("", ask("finance", 1), ask("security", 1)), "ana", "1 of group security"},
		"someone in two groups makes room":   {approval("", ask("finance", 1), ask("security", 1)), "ana ben", ""},
		"an empty group is never 'everyone'": {approval("", ask("empty", 1)), "ana ben cy di eve", "1 of group empty"},
	} {
		tally := staff.Tally(c.approval, approvalsBy(c.approval, strings.Fields(c.voters)...))
		if tally.Missing() != c.missing || tally.Approved() != (c.missing == "") {
			t.Errorf("%s: missing %q, approved %t; want missing %q", name, tally.Missing(), tally.Approved(), c.missing)
		}
	}
}

func TestAVoteCountsOnlyForAGroupThatThePersonWasAndIsIn(t *testing.T) {
	a := approval("", ask("finance", 1))
	for name, vote := range map[string]Vote{
		"removed since": {Person: "di", Choice: Approve, Groups: []string{"finance"}},
		"added since":   {Person: "ben", Choice: Approve, Groups: []string{"security"}},
		"a denial":      {Person: "ben", Choice: Deny, Groups: []string{"finance"}},
	} {
		if staff.Tally(a, []Vote{vote}).Approved() {
			t.Errorf("%s: counted", name)
		}
	}
}

// seatable tries every way to seat the people.
func seatable(seats []string, people []string, d Directory) bool {
	if len(seats) == 0 {
		return true
	}
	for i, person := range people {
		if d.lists(seats[0], person) && seatable(seats[1:], slices.Delete(slices.Clone(people), i, i+1), d) {
			return true
		}
	}
	return false
}

func TestTallyAgreesWithExhaustiveSearch(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	some := func() []string {
		people := strings.Fields("a b c d e f")
		random.Shuffle(len(people), func(i, j int) { people[i], people[j] = people[j], people[i] })
		return people[:1+random.IntN(len(people))]
	}
	approved := 0
	for range 3000 {
		d, a := Directory{}, approval("")
		var seats []string
		for _, group := range []string{"x", "y", "z"} {
			quorum := 1 + random.IntN(2)
			d[group], a.Asks, seats = Group{Members: some()}, append(a.Asks, ask(group, quorum)), append(seats, slices.Repeat([]string{group}, quorum)...)
		}
		voters := some()
		var votes []Vote
		for _, person := range voters {
			votes = append(votes, Vote{Person: person, Choice: Approve, Groups: d.groupsOf(Voter{Person: person}, a)})
		}
		tally := d.Tally(a, votes)
		if tally.Approved() != seatable(seats, voters, d) {
			t.Fatalf("groups %v, seats %v, voters %v: approved = %t", d, seats, voters, tally.Approved())
		}
		if tally.Approved() {
			approved++
			if distinct := slices.Compact(tally.Approvers()); len(distinct) != len(seats) {
				t.Fatalf("%d seats are filled by %v", len(seats), distinct)
			}
		}
	}
	if approved < 100 {
		t.Errorf("only %d cases were approved", approved)
	}
}

func TestReachable(t *testing.T) {
	for want, a := range map[string]*envelope.Approval{
		"":                          approval("ben", ask("finance", 2), ask("security", 1)),
		`did you mean "finance"`:    approval("", ask("finanse", 1)),
		"has 0 who may approve":     approval("", ask("empty", 1)),
		"ben owns the agent":        approval("ben", ask("finance", 3)),
		"too few different people":  approval("", ask("default", 1), ask("security", 2)),
		`asks for 4 of group "fina`: approval("", ask("finance", 4)),
	} {
		if err := staff.Reachable(a); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAdmitAndRoles(t *testing.T) {
	a := approval("ben", ask("finance", 2))
	for _, c := range []struct {
		person string
		choice Choice
		want   error
	}{{"cy", Approve, nil}, {"ben", Approve, ErrOwner}, {"ben", Deny, nil}, {"di", Deny, ErrNotApprover}, {"eve", Approve, ErrNotApprover}} {
		if _, err := staff.Admit(Voter{Person: c.person}, c.choice, a); !errors.Is(err, c.want) {
			t.Errorf("%s votes %s: %v, want %v", c.person, c.choice, err, c.want)
		}
	}
	if !staff.MaySee(Voter{Person: "cy"}, a) || staff.MaySee(Voter{Person: "cy"}, nil) || staff.MaySee(Voter{Person: "di"}, a) || !staff.MaySee(Voter{Person: "eve"}, nil) {
		t.Error("approvers see their groups' actions, and auditors all")
	}
}

func TestAnExternalListCountsOnlyWhenAChannelVouches(t *testing.T) {
	d := Directory{"oncall": {External: "the rota"}, "finance": {Members: []string{"ben"}}}
	a := approval("olga", ask("oncall", 2), ask("finance", 1))
	if err := d.Reachable(a); err != nil {
		t.Fatal(err)
	}
	both := []string{"oncall", "finance"}
	if _, err := d.Admit(Voter{Person: "zed"}, Approve, a); !errors.Is(err, ErrNotApprover) {
		t.Errorf("nobody vouched: %v", err)
	}
	if _, err := d.Admit(Voter{Person: "olga", Vouched: both}, Approve, a); !errors.Is(err, ErrOwner) {
		t.Errorf("the owner: %v", err)
	}
	var votes []Vote
	for _, person := range []string{"xia", "yan", "zed", "olga"} {
		votes = append(votes, Vote{Person: person, Choice: Approve, Groups: both, Vouched: both})
	}
	if missing := d.Tally(a, votes).Missing(); missing != "1 of group finance" {
		t.Errorf("missing %q", missing)
	}
}
