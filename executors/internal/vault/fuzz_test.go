package vault

import (
	"encoding/json/v2"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

func FuzzFields(f *testing.F) {
	const value = "s3cr3t-value"
	f.Add(`{"key":" `+value+`\n","n":[1],"empty":""}`, "key")
	f.Add(`{"key":{"inner":"`+value+`"}}`, "key")
	f.Fuzz(func(t *testing.T, data, name string) {
		var all fields
		if json.Unmarshal([]byte(data), &all) != nil {
			return
		}
		var want string
		_ = json.Unmarshal(all[name], &want) // anything but a string is no value
		got, err := newSecret(all).Field(name)
		if got != strings.TrimSpace(want) || (err == nil) != (got != "") {
			t.Fatalf("%q of %s is %q: %v", name, data, got, err)
		}
		if names := fmt.Sprint(name, slices.Collect(maps.Keys(all))); err != nil && strings.Contains(err.Error(), value) && !strings.Contains(names, value) {
			t.Fatal(err)
		}
	})
}
