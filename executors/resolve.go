package executors

import (
	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors/internal/httpreq"
)

// Resolve sets the action's surface, operation and target to what its target's
// name means today. It reports whether the name means anything.
func (b *Boundary) Resolve(a *envelope.Action) bool {
	t, known := b.targets[a.Target.Name]
	if known {
		a.ActingSurface, a.Operation, a.Target = t.surface, t.operation, t.identity
	}
	return known
}

// Headline is that of [Describe], for a list that has no payloads at hand.
func Headline(a *envelope.Action) string { return httpreq.Headline(a) }
