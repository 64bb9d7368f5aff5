package policy

import "bytes"

// A Source is one of the files that a policy's id covers.
type Source struct {
	// Name is the slash-separated path inside the folder or bundle.
	Name string
	Text []byte
}

// Sources returns a copy of the policy's modules and data, sorted by name.
func (p *Policy) Sources() []Source {
	sources := make([]Source, len(p.sources))
	for i, s := range p.sources {
		sources[i] = Source{s.name, bytes.Clone(s.text)}
	}
	return sources
}
