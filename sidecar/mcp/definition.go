package mcp

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/google/jsonschema-go/jsonschema"
)

// An object is a JSON object whose values keep their bytes.
type object = map[string]jsontext.Value

// A definition is a tool as it is listed. Its types are those that clients
// insist on: they refuse a whole list for one fault.
type definition struct {
	Name         string         `json:"name"`
	Title        string         `json:"title,omitempty"`
	Description  string         `json:"description,omitempty"`
	InputSchema  jsontext.Value `json:"inputSchema"`
	OutputSchema jsontext.Value `json:"outputSchema,omitzero"`
	Annotations  *annotations   `json:"annotations,omitzero"`
	Icons        []icon         `json:"icons,omitempty"`
	Meta         object         `json:"_meta,omitempty"`
}

type annotations struct {
	Title       string `json:"title,omitempty"`
	ReadOnly    *bool  `json:"readOnlyHint,omitzero"`
	Destructive *bool  `json:"destructiveHint,omitzero"`
	Idempotent  *bool  `json:"idempotentHint,omitzero"`
	OpenWorld   *bool  `json:"openWorldHint,omitzero"`
}

type icon struct {
	Source   string   `json:"src"`
	MIMEType string   `json:"mimeType,omitempty"`
	Sizes    []string `json:"sizes,omitempty"`
}

// Compiling a schema costs its size times its depth, and every target's tools wait for it.
const (
	// deepestDefinition is also within what clients' parsers take.
	deepestDefinition   = 64
	longestOutputSchema = 32 << 10
	// outputSchemasPerTarget is in bytes.
	outputSchemasPerTarget = 1 << 20
)

// readDefinition reads what an upstream listed, and adds to the bytes compiled for its target.
// A tool works without an output schema, so one that clients could not use costs only itself.
func readDefinition(listed jsontext.Value, compiled *int) (definition, error) {
	var d definition
	if nestsDeeper(listed, deepestDefinition) {
		return d, fmt.Errorf("it nests deeper than %d", deepestDefinition)
	}
	err := json.Unmarshal(listed, &d)
	if err != nil {
		return d, err
	}
	if d.InputSchema, err = objectSchema(d.InputSchema); err != nil {
		return d, fmt.Errorf("inputSchema: %w", err)
	}
	output, err := objectSchema(d.OutputSchema)
	d.OutputSchema = nil
	if err == nil && len(output) <= min(longestOutputSchema, outputSchemasPerTarget-*compiled) {
		if *compiled += len(output); compiles(output) {
			d.OutputSchema = output
		}
	}
	return d, nil
}

func nestsDeeper(document jsontext.Value, limit int) bool {
	for decoder := jsontext.NewDecoder(bytes.NewBuffer(document)); decoder.StackDepth() <= limit; {
		if _, err := decoder.ReadToken(); err != nil {
			return false
		}
	}
	return true
}

// objectSchema returns a schema of an object unchanged, unless a property's schema
// is true or false: clients take only the object that means the same.
func objectSchema(schema jsontext.Value) (jsontext.Value, error) {
	var members object
	var shape struct {
		Type       string   `json:"type"`
		Properties object   `json:"properties"`
		Required   []string `json:"required"`
	}
	if err := errors.Join(json.Unmarshal(schema, &members), json.Unmarshal(schema, &shape)); err != nil {
		return nil, err
	}
	if shape.Type != "object" {
		return nil, errors.New(`"type" must be "object"`)
	}
	rewritten := false
	for name, property := range shape.Properties {
		switch property.Kind() {
		case '{':
		case 't':
			shape.Properties[name], rewritten = jsontext.Value(`{}`), true
		case 'f':
			shape.Properties[name], rewritten = jsontext.Value(`{"not":{}}`), true
		default:
			return nil, fmt.Errorf("property %.64q is not a schema", name)
		}
	}
	// Go servers write null for an empty map or slice.
	for _, name := range []string{"properties", "required"} {
		if members[name].Kind() == 'n' {
			delete(members, name)
			rewritten = true
		}
	}
	if !rewritten {
		return schema, nil
	}
	if shape.Properties != nil {
		members["properties"], _ = json.Marshal(shape.Properties, json.Deterministic(true)) // it was read as JSON
	}
	return json.Marshal(members, json.Deterministic(true))
}

// compiles reports whether a schema is sound and refers to nothing outside itself.
// The TypeScript client compiles every output schema as it lists tools.
func compiles(raw jsontext.Value) bool {
	var schema jsonschema.Schema
	if schema.UnmarshalJSON(raw) != nil {
		return false
	}
	_, err := schema.Resolve(nil)
	return err == nil && namesKnownTypes(raw)
}

var schemaTypes = []string{"null", "boolean", "object", "array", "number", "string", "integer"}

// namesKnownTypes makes the check that Resolve leaves out.
func namesKnownTypes(schema jsontext.Value) bool {
	decoder := jsontext.NewDecoder(bytes.NewReader(schema))
	for previous := jsontext.Pointer(""); ; {
		token, err := decoder.ReadToken()
		if err != nil {
			return true
		}
		at := decoder.StackPointer()
		// A member's name and its value have the same pointer.
		isType := at == previous && at.LastToken() == "type" && !isExample.MatchString(string(at))
		if isType && token.Kind() == '"' && !slices.Contains(schemaTypes, token.String()) {
			return false
		}
		previous = at
	}
}

// isExample matches the places in a schema that hold data.
var isExample = regexp.MustCompile(`/(const|default|enum|examples)/`)
