// Package strictjson decodes what agents and people send, and names the place
// of each fault. Duplicate keys, unknown fields and invalid Unicode are faults.
package strictjson

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/countersign-dev/countersign/internal/suggest"
)

// Unmarshal decodes data into the struct that into points to. The place of a
// fault is a JSON pointer below root, which is "" for a whole document.
func Unmarshal[T any](data []byte, into *T, root string) error {
	return Explain(json.Unmarshal(data, into, json.RejectUnknownMembers(true)), root)
}

// Explain rewords an error of json or jsontext for whoever wrote the input.
func Explain(err error, root string) error {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		cause := syntax.Err.Error()
		if errors.Is(err, jsontext.ErrDuplicateName) {
			cause = "duplicate key"
		}
		return fmt.Errorf("%s (byte %d): %s", place(root, syntax.JSONPointer), syntax.ByteOffset, cause)
	}
	semantic, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return err
	}
	at := place(root, semantic.JSONPointer)
	switch {
	case errors.Is(err, json.ErrUnknownName):
		return fmt.Errorf("%s: unknown field; %s", at, suggest.Hint(semantic.JSONPointer.LastToken(), fieldNames(semantic.GoType)))
	case semantic.Err != nil:
		return fmt.Errorf("%s: %w", at, semantic.Err)
	}
	return fmt.Errorf("%s: must be %s", at, jsonType(semantic.GoType))
}

func place(root string, pointer jsontext.Pointer) string {
	const longest = 200
	if root == "" && pointer == "" {
		return "at the top level"
	}
	return fmt.Sprintf("at %.*q", longest, root+string(pointer))
}

func fieldNames(t reflect.Type) []string {
	var names []string
	for field := range t.Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
			names = append(names, name)
		}
	}
	return names
}

func jsonType(t reflect.Type) string {
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		return jsonType(t.Elem())
	case kind == reflect.String, kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return "a string"
	case kind == reflect.Slice:
		return "an array"
	case kind == reflect.Struct, kind == reflect.Map:
		return "an object"
	case kind == reflect.Bool:
		return "true or false"
	}
	return "a number"
}
