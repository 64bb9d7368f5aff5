package mcp

import (
	"encoding/json/jsontext"
	"strings"
	"testing"
)

func TestASchemaCannotCostWithoutBound(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat(`"not":{`, depth) + strings.Repeat("}", depth) }
	for name, c := range map[string]struct {
		members       string
		compiled      int
		offered, kept bool
	}{
		"deep":              {nested(deepestDefinition - 2), 0, true, true},
		"too deep":          {nested(deepestDefinition - 1), 0, false, false},
		"too long":          {`"title":"` + strings.Repeat("x", longestOutputSchema) + `"`, 0, true, false},
		"after many others": {nested(1), outputSchemasPerTarget - 1, true, false},
	} {
		before := c.compiled
		d, err := readDefinition(jsontext.Value(`{"name":"a","inputSchema":{"type":"object"},"outputSchema":{"type":"object",`+c.members+`}}`), &c.compiled)
		if (err == nil) != c.offered || (d.OutputSchema != nil) != c.kept || c.compiled-before != len(d.OutputSchema) {
			t.Errorf("%s: error %v, an output schema of %d bytes, %d compiled", name, err, len(d.OutputSchema), c.compiled-before)
		}
	}
}
