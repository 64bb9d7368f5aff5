package httpreq

import (
	"strings"

	"github.com/countersign-dev/countersign/envelope"
)

// Headline returns an action's method and path.
func Headline(a *envelope.Action) string {
	var d digested
	if decode(a.Arguments, &d) != nil {
		return a.Operation
	}
	path, _, _ := strings.Cut(d.Path, "?")
	return d.Method + " " + path
}
