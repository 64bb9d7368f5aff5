package policy

import "github.com/open-policy-agent/opa/v1/types"

var (
	texts      = types.NewArray(nil, types.S)
	textByName = types.NewObject(nil, types.NewDynamicProperty(types.S, types.S))
	// A header, query or form may give one name many times.
	textsByName = types.NewObject(nil, types.NewDynamicProperty(types.S, texts))
	payloadType = objectType(fieldTypes{"length": types.N, "sha256": types.S})

	// argumentsType has every field of every protocol's view.
	argumentsType = objectType(fieldTypes{
		"doubts":     texts,
		"method":     types.S,
		"path":       types.S,
		"segments":   texts,
		"headers":    textsByName,
		"query":      textsByName,
		"form":       textsByName,
		"json":       types.A,
		"json_lines": types.NewArray(nil, types.A),
		"graphql":    objectType(fieldTypes{"type": types.S, "name": types.S, "fields": texts}),
		"parts": types.NewArray(nil, objectType(fieldTypes{
			"name": types.S, "type": types.S, "length": types.N, "filename": types.S, "text": types.S,
		})),
		"git": objectType(fieldTypes{
			"service": types.S, "options": texts, "refs": types.NewArray(nil, objectType(fieldTypes{"name": types.S, "old": types.S, "new": types.S})),
		}),
		"body":    payloadType,
		"argv":    texts,
		"command": types.S,
		"stdin":   payloadType,
		"tool":    types.S,
	})

	inputType = objectType(fieldTypes{
		"task_id":        types.S,
		"actor":          types.S,
		"acting_surface": types.S,
		"operation":      types.S,
		"arguments":      argumentsType,
		"result":         types.NewObject(nil, types.NewDynamicProperty(types.S, types.A)),
		"target": objectType(fieldTypes{
			"name": types.S, "address": types.S, "labels": textByName, "credential": types.S, "user": types.S, "trust": types.S,
		}),
	})
)

type fieldTypes map[string]types.Type

func objectType(fields fieldTypes) *types.Object {
	var properties []*types.StaticProperty
	for name, t := range fields {
		properties = append(properties, types.NewStaticProperty(name, t))
	}
	return types.NewObject(properties, nil)
}

func fieldNames(object *types.Object) []string {
	var names []string
	for _, property := range object.StaticProperties() {
		names = append(names, property.Key.(string))
	}
	return names
}
