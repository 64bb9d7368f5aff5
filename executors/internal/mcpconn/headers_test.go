package mcpconn

import (
	"encoding/json/jsontext"
	"fmt"
	"strings"
	"testing"
)

func TestAHeaderNeverSaysAnotherNumberThanTheArguments(t *testing.T) {
	for number, want := range map[string]string{
		"42": "42", "-7.00": "-7", "9007199254740991": "9007199254740991",
		"1.0000000000000000001": "", "9007199254740990.6": "", "1e-400": "", "1.0e3": "", "9007199254740993": "",
	} {
		got, ok := Mirror{path: []string{"n"}}.text(jsontext.Value(`{"n":` + number + `}`))
		if ok != (want != "") || ok && got != want {
			t.Errorf("%s became %q, %t", number, got, ok)
		}
	}
}

func TestMirrorsAreFewAndDistinct(t *testing.T) {
	for _, c := range []struct {
		marks, headers int
		valid          bool
	}{{mostMirrors, mostMirrors, true}, {mostMirrors + 1, mostMirrors + 1, false}, {2, 1, false}} {
		var properties []string
		for i := range c.marks {
			properties = append(properties, fmt.Sprintf(`"p%d":{"x-mcp-header":"h%d"}`, i, i%c.headers))
		}
		if _, valid := MirrorsOf(jsontext.Value(`{"properties":{` + strings.Join(properties, ",") + `}}`)); valid != c.valid {
			t.Errorf("%d marks for %d headers: valid is %t", c.marks, c.headers, valid)
		}
	}
}
