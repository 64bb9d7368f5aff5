package policy

import (
	"strings"
	"testing"
)

func TestUnknownGroups(t *testing.T) {
	unknown := loadRules(t, `ask contains {"reason": "a", "group": "finanse"}
		ask contains {"reason": "b", "group": "finanse"}
		ask contains {"reason": "c", "group": "finance"}
		ask contains {"reason": "d", "group": input.target.labels.team}
		ask contains {"reason": "e"} if input.arguments.json == {"group": "wheel"}
		ask contains it if { team := "legal"; it := {"reason": "f", "group": team} }`,
	).UnknownGroups([]string{"default", "finance"})
	want := [][2]string{
		{"finanse", `p.rego:2: the config has no group "finanse"; did you mean "finance"?`},
		{"legal", `p.rego:7: the config has no group "legal"; use one of: default, finance`},
	}
	if len(unknown) != len(want) {
		t.Fatalf("got %v", unknown)
	}
	for i, got := range unknown {
		if got.Name != want[i][0] || !strings.HasSuffix(got.Err.Error(), want[i][1]) {
			t.Errorf("got %v, want %q", got, want[i])
		}
	}
}
