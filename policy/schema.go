package policy

import (
	"encoding/json/jsontext"
	"encoding/json/v2"

	"github.com/open-policy-agent/opa/v1/types"
)

// SchemaFile is the schema's name in a policy folder. OPA would load a name that ends in .json as data.
const SchemaFile = "input.jsonschema"

type schema struct {
	Dialect    string             `json:"$schema,omitempty"`
	Type       string             `json:"type,omitempty"`
	Items      *schema            `json:"items,omitzero"`
	Properties map[string]*schema `json:"properties,omitempty"`
	Others     *schema            `json:"additionalProperties,omitzero"`
}

// InputSchema returns the JSON Schema of input, for OPA's type checker and for editors.
func InputSchema() string {
	root := schemaOf(inputType)
	root.Dialect = "http://json-schema.org/draft-07/schema#"
	text, _ := json.Marshal(root, json.Deterministic(true), jsontext.WithIndent("  ")) // plain types, and no cycle
	return string(text) + "\n"
}

func schemaOf(t types.Type) *schema {
	switch t := t.(type) {
	case types.Any:
		return &schema{}
	case *types.Array:
		return &schema{Type: "array", Items: schemaOf(t.Dynamic())}
	case *types.Object:
		s := &schema{Type: "object", Properties: map[string]*schema{}}
		for _, name := range fieldNames(t) {
			s.Properties[name] = schemaOf(t.Select(name))
		}
		if values := t.DynamicValue(); values != nil {
			s.Others = schemaOf(values)
		}
		return s
	}
	return &schema{Type: types.Sprint(t)}
}
