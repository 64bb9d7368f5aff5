package httpreq

import (
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/countersign-dev/countersign/executors/internal/protocol"
)

// A Message is a request as it came off the wire.
type Message struct {
	Method string
	// Path has the query, and is as the client wrote it.
	Path   string
	Header http.Header
	Body   []byte
}

// PrepareMessage checks a message as [Prepare] checks arguments. It keeps the header's values and the body.
func PrepareMessage(m Message, rules *Rules) (*Request, error) {
	given := make(map[string]values, len(m.Header))
	for name, list := range m.Header {
		// The action is JSON, which could not hold these bytes as they would be sent.
		if slices.ContainsFunc(list, func(value string) bool { return !utf8.ValidString(value) }) {
			return nil, protocol.Invalid("headers/"+strings.ToLower(name), "the value is not valid UTF-8; percent-encode it")
		}
		given[name] = list
	}
	return build(m.Method, m.Path, given, m.Body, rules)
}
