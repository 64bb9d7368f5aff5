package policy

import (
	"fmt"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/countersign-dev/countersign/envelope"
)

// A selection is the part of a document that the policy can read. Leaving the
// rest out of the input changes no result, and spares building it.
type selection struct {
	// key is the name under which the parent holds this part.
	key    *ast.Term
	whole  bool
	fields map[string]*selection
}

var everything = &selection{whole: true}

// selectionOf follows each reference along its constant names, and selects
// all that lies below.
func selectionOf(inputRefs []*ast.Term) *selection {
	root := &selection{}
	for _, term := range inputRefs {
		s := root
		for _, step := range term.Value.(ast.Ref)[1:] {
			name, ok := step.Value.(ast.String)
			if !ok {
				break
			}
			if s.fields == nil {
				s.fields = map[string]*selection{}
			}
			if s.fields[string(name)] == nil {
				s.fields[string(name)] = &selection{key: ast.NewTerm(name)}
			}
			s = s.fields[string(name)]
		}
		s.whole = true
	}
	return root
}

// field returns the key and the selection of a member, or nils if it is not read.
func (s *selection) field(name string) (*ast.Term, *selection) {
	if s.whole {
		return ast.StringTerm(name), everything
	}
	if field := s.fields[name]; field != nil {
		return field.key, field
	}
	return nil, nil
}

// members are the keys and values of an object under construction.
type members [][2]*ast.Term

func (m members) withText(s *selection, name, text string) members {
	if key, _ := s.field(name); key != nil {
		return append(m, ast.Item(key, ast.StringTerm(text)))
	}
	return m
}

func (m members) withOptionalText(s *selection, name, text string) members {
	if text == "" {
		return m
	}
	return m.withText(s, name, text)
}

func inputOf(d *Draft, s *selection) (*ast.Term, error) {
	input := make(members, 0, 6).
		withText(s, "task_id", d.TaskID).
		withText(s, "actor", d.Actor).
		withText(s, "acting_surface", d.ActingSurface).
		withText(s, "operation", d.Operation)
	if key, selected := s.field("target"); key != nil {
		input = append(input, ast.Item(key, targetOf(&d.Target, selected)))
	}
	if key, selected := s.field("arguments"); key != nil {
		arguments, err := parseView(d.View, selected)
		if err != nil {
			return nil, fmt.Errorf("input.arguments: %w", err)
		}
		input = append(input, ast.Item(key, arguments))
	}
	if key, selected := s.field("result"); key != nil && d.Result != nil {
		result, err := parseView(d.Result, selected)
		if err != nil {
			return nil, fmt.Errorf("input.result: %w", err)
		}
		input = append(input, ast.Item(key, result))
	}
	return ast.ObjectTerm(input...), nil
}

func targetOf(t *envelope.Target, s *selection) *ast.Term {
	target := make(members, 0, 6).
		withText(s, "name", t.Name).
		withText(s, "address", t.Address).
		withOptionalText(s, "credential", t.Credential).
		withOptionalText(s, "user", t.User).
		withOptionalText(s, "trust", t.Trust)
	if key, selected := s.field("labels"); key != nil {
		labels := make(members, 0, 4)
		for name, value := range t.Labels {
			labels = labels.withText(selected, name, value)
		}
		target = append(target, ast.Item(key, ast.ObjectTerm(labels...)))
	}
	return ast.ObjectTerm(target...)
}
