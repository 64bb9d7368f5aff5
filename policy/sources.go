package policy

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/countersign-dev/countersign/internal/textfile"
)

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

// Compile is [Load] for the files of a folder that is not on disk. Errors name them as lying in place.
func Compile(place string, files []Source) (*Policy, error) {
	var sources []source
	for _, file := range files {
		if !isSource(file.Name) || strings.Contains("/"+file.Name, "/.") {
			continue
		}
		if strings.Contains(file.Name, "\n") {
			return nil, fmt.Errorf("%s: %q has a line break in its name", place, file.Name)
		}
		text, err := textfile.Decode(file.Text)
		if err != nil {
			return nil, fmt.Errorf("%s: %s: %w", place, file.Name, err)
		}
		sources = append(sources, source{file.Name, text})
	}
	slices.SortFunc(sources, func(a, b source) int { return strings.Compare(a.name, b.name) })
	return compile(place, sources)
}
