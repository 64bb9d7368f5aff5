package mcp

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

func TestQualifiedNamesAreAcceptedEverywhereAndNeverEqual(t *testing.T) {
	long := strings.Repeat("n", 60)
	parts := []string{"a", "b", "a_", "_b", "a__b", "b__a", "a.b", "a_b", "a b", "1", "-", "_", "é", "countersign", "wait", long, long + "2"}
	accepted := regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]{0,45}$`)
	taken := map[string][2]string{wire.WaitTool: {}, wire.WithdrawTool: {}}
	for _, target := range parts {
		for _, tool := range parts {
			name := qualifiedName(target, tool)
			if other, collides := taken[name]; collides || !accepted.MatchString(name) {
				t.Errorf("%q of %q is named %q; that name's other owner: %q", tool, target, name, other)
			}
			taken[name] = [2]string{target, tool}
		}
	}
}

// Clients keep permissions by name, so a name must not change between releases.
func TestNamesAreStable(t *testing.T) {
	var tools []*tool
	for _, name := range []string{"read_file", "admin.purge", wire.WaitTool} {
		tools = append(tools, &tool{target: "files", definition: definition{Name: name}})
	}
	tools = append(tools, &tool{target: "web-1", definition: definition{Name: "exec"}})
	for only, want := range map[string]string{
		"":      "countersign_wait countersign_withdraw files__countersign_wait files__read_file files_admin_purge_74999481c3 web-1__exec",
		"files": "admin.purge countersign_wait countersign_withdraw files__countersign_wait read_file",
	} {
		c := newCatalog(tools, only)
		names := append(slices.Collect(maps.Keys(c.tools)), wire.WaitTool, wire.WithdrawTool)
		if got := strings.Join(slices.Sorted(slices.Values(names)), " "); got != want || len(c.definitions) != len(names) {
			t.Errorf("/mcp/%s lists %d tools, and routes %s; want %s", only, len(c.definitions), got, want)
		}
	}
}

func TestOnlyAServerThatIsDownIsBlamedForAnUnknownTool(t *testing.T) {
	tools := []*tool{{"files", mcpCall, definition{Name: "read", InputSchema: []byte("{}")}}}
	offers := []executors.Offer{{Target: envelope.Target{Name: "broken"}}, {Target: envelope.Target{Name: "files"}}}
	for _, c := range []struct{ only, name, want string }{
		{"", "read", `did you mean "files__read"?`},
		{"", "files__something_else", "use one of: files__read"},
		{"", "broken__read", "broken is down"},
		{"broken", "read", "broken is down"},
		{"files", "reed", `did you mean "read"?`},
	} {
		if got := newCatalog(tools, c.only).noteDown(offers, c.only).advise(c.name); !strings.Contains(got, c.want) {
			t.Errorf("%s at /mcp/%s: %s", c.name, c.only, got)
		}
	}
}
