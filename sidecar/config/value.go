package config

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/countersign-dev/countersign/internal/suggest"
)

// A value is a place in the file. Reading one that is absent or wrong yields
// the zero value, so that parsing goes on and finds the other faults.
type value struct {
	p *parser
	// node is nil when the key is absent, and is never an alias.
	node *yaml.Node
	path string
	// line is that of the key, or of the nearest enclosing key that is present.
	line int
}

func (v value) at(path string, line int, node *yaml.Node) value {
	v.p.lines[path] = line
	return value{v.p, resolve(node), path, line}
}

// below returns the place of a dotted key under v, to report a fault there.
func (v value) below(keys string) value {
	for key := range strings.SplitSeq(keys, ".") {
		v.path = join(v.path, key)
		if line, seen := v.p.lines[v.path]; seen {
			v.line = line
		}
	}
	v.node = nil
	return v
}

func join(path, key string) string {
	if path == "" || key == "" {
		return path + key
	}
	return path + "." + key
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

// empty reports whether v is absent, null, {} or [].
func (v value) empty() bool {
	return v.node == nil || isNull(v.node) || v.node.Kind != yaml.ScalarNode && len(v.node.Content) == 0
}

// items returns the elements of a list.
func (v value) items() []value {
	if v.empty() {
		return nil
	}
	if v.node.Kind != yaml.SequenceNode {
		v.fault(`must be a list; write [one, two], or start each item's line with "- "`)
		return nil
	}
	items := make([]value, len(v.node.Content))
	for i, node := range v.node.Content {
		items[i] = v.at(fmt.Sprintf("%s[%d]", v.path, i), node.Line, node)
	}
	return items
}

type entry struct {
	key string
	value
}

// entries returns the keys of a mapping with their values, merged ones last.
func (v value) entries() []entry {
	var entries []entry
	taken := map[string]bool{}
	// An anchor can be merged into itself.
	visited := map[*yaml.Node]bool{}
	var collect func(from value)
	collect = func(from value) {
		if visited[from.node] {
			return
		}
		visited[from.node] = true
		own, merged := from.pairs()
		for _, e := range own {
			if !taken[e.key] {
				taken[e.key] = true
				entries = append(entries, entry{e.key, v.at(e.path, e.line, e.node)})
			}
		}
		for _, source := range merged {
			collect(source)
		}
	}
	collect(v)
	return entries
}

// pairs returns the keys written in a mapping, and what its merge key names.
func (v value) pairs() (own []entry, merged []value) {
	if v.empty() {
		return nil, nil
	}
	if v.node.Kind != yaml.MappingNode {
		v.fault(`must hold keys and values; write "key: value" on indented lines below it`)
		return nil, nil
	}
	first := map[string]int{}
	for pair := range slices.Chunk(v.node.Content, 2) {
		key, node := resolve(pair[0]), resolve(pair[1])
		child := value{v.p, node, join(v.path, printable(key.Value)), pair[0].Line}
		name, _, unspaced := strings.Cut(key.Value, ":")
		switch line, repeated := first[key.Value]; {
		case unspaced && isNull(node):
			// What follows the colon may be a secret.
			child.path = join(v.path, printable(name))
			child.fault("put a space after the colon")
		case repeated:
			child.fault("duplicate key; keep this one or the one on line %d", line)
		case key.Tag == "!!merge":
			sources := []*yaml.Node{node}
			if node.Kind == yaml.SequenceNode {
				sources = node.Content
			}
			for _, source := range sources {
				merged = append(merged, value{v.p, resolve(source), v.path, child.line})
			}
		case (value{v.p, key, child.path, child.line}).text() != "":
			own = append(own, entry{key.Value, child})
		}
		first[key.Value] = child.line
	}
	return own, merged
}

// printable spells out line breaks and invisible characters.
func printable(key string) string {
	quoted := strconv.Quote(key)
	return quoted[1 : len(quoted)-1]
}

// A section is a mapping with fixed keys. Asking for a key makes it known, and
// close reports the rest.
type section struct {
	value
	entries []entry
	known   []string
	missing []requirement
}

type requirement struct{ key, remedy string }

func (v value) section() *section { return &section{value: v, entries: v.entries()} }

// key returns the value of an optional key.
func (s *section) key(name string) value {
	if !slices.Contains(s.known, name) {
		s.known = append(s.known, name)
	}
	for _, e := range s.entries {
		if e.key == name {
			return e.value
		}
	}
	return s.below(name)
}

// need returns the value of a required key.
func (s *section) need(name, remedy string) value {
	v := s.key(name)
	if v.node == nil {
		s.missing = append(s.missing, requirement{name, remedy})
	}
	return v
}

func (s *section) close() {
	if s.path != "" && !strings.ContainsAny(s.path, ".[") {
		for _, key := range s.known {
			s.p.homes[key] = append(s.p.homes[key], join(s.path, key))
		}
	}
	var hints []string
	for _, e := range s.entries {
		if !slices.Contains(s.known, e.key) {
			hint := suggest.Hint(e.key, s.known)
			if homes := s.p.homes[e.key]; s.path == "" && homes != nil {
				hint = fmt.Sprintf("did you mean %s? Indent it under its section", strings.Join(homes, " or "))
			}
			e.fault("unknown key; %s", hint)
			hints = append(hints, hint)
		}
	}
	if !s.empty() && s.node.Kind != yaml.MappingNode {
		return
	}
	for _, required := range s.missing {
		// A misspelt key is one fault, not two.
		if v := s.below(required.key); !v.faulty() && !slices.Contains(hints, suggest.Hint(required.key, s.known)) {
			v.fault("missing; %s", required.remedy)
		}
	}
}
