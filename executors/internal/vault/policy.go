package vault

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/countersign-dev/countersign/executors/internal/protocol"
)

// A policy is the rights that a config needs.
type policy struct {
	// capabilities are by path.
	capabilities map[string][]string
	// leased are the paths whose leases may be revoked.
	leased []string
	// guessed are the paths whose engine is not known.
	guessed []string
}

func newPolicy(m method) *policy {
	p := &policy{capabilities: map[string][]string{}}
	p.allow("update", renewSelf)
	if m.path == "" {
		p.allow("read", lookUpSelf)
	} else {
		p.allow("update", revokeSelf)
	}
	return p
}

func (p *policy) allow(capability, path string) {
	p.capabilities[path] = include(p.capabilities[path], capability)
}

func include(set []string, item string) []string {
	at, found := slices.BinarySearch(set, item)
	if found {
		return set
	}
	return slices.Insert(set, at, item)
}

// add covers one reference. m is nil if its mount is not known.
func (p *policy) add(use protocol.SecretUse, m *mount) {
	path := use.Ref.VaultPath()
	switch {
	case use.Signs:
		p.allow("update", path)
		p.allow("update", capabilitiesSelf)
	case m == nil:
		// The path as typed is inside the mount, whichever that is, so with it the next look-up succeeds.
		p.guessed = include(p.guessed, path)
		p.add(use, &mount{})
		if first, name, ok := strings.Cut(path, "/"); ok {
			p.allow("read", first+"/data/"+name)
		}
	case m.stored():
		p.allow("read", m.apiPath(path))
	default:
		p.allow("read", path)
		p.allow("update", capabilitiesSelf)
		p.leased = include(p.leased, path)
	}
}

// String returns the policy in HCL.
func (p *policy) String() string {
	var out strings.Builder
	out.WriteString("# The least that this config needs. Apply it with \"vault policy write NAME FILE\".")
	if len(p.guessed) > 0 {
		out.WriteString("\n# Vault did not say which engine serves these paths, so each is covered as KV 1, KV 2 and dynamic." +
			"\n# Once this is applied, \"countersign doctor\" prints a shorter policy.\n#   " + strings.Join(p.guessed, "\n#   "))
	}
	for _, path := range slices.Sorted(maps.Keys(p.capabilities)) {
		fmt.Fprintf(&out, "\npath %q { capabilities = [%s] }", path, quoteAll(p.capabilities[path], ""))
	}
	if len(p.leased) > 0 {
		fmt.Fprintf(&out, "\npath %q {\n  capabilities = [\"update\"]\n  allowed_parameters = { \"lease_id\" = [%s] }\n}", revokeLease, quoteAll(p.leased, "/*"))
	}
	return out.String()
}

func quoteAll(items []string, suffix string) string {
	return `"` + strings.Join(items, suffix+`", "`) + suffix + `"`
}
