package executors

import (
	"maps"
	"slices"

	"github.com/countersign-dev/countersign/envelope"
)

// An Offer is a target as a door presents it to agents.
type Offer struct {
	Target envelope.Target
	// Operation says which arguments the target takes, such as "http.request".
	Operation string
}

// Offers returns every target, by name.
func (b *Boundary) Offers() []Offer {
	var offers []Offer
	for _, name := range slices.Sorted(maps.Keys(b.targets)) {
		t := b.targets[name]
		offer := Offer{t.identity, t.operation}
		offer.Target.Labels = maps.Clone(offer.Target.Labels)
		offers = append(offers, offer)
	}
	return offers
}
