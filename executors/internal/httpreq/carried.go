package httpreq

import (
	"maps"
	"slices"
	"strings"
)

// Carrying returns a request that Countersign wrote itself, to carry another
// protocol. It is only for sending, and the caller vouches for every part.
func Carrying(method, target string, header map[string]string, body []byte) *Request {
	r := &Request{method: method, target: target, body: body}
	for _, name := range slices.Sorted(maps.Keys(header)) {
		r.headers.addDefault(strings.ToLower(name), header[name])
	}
	return r
}

// CheckJSON gives another protocol's valid JSON the refusals and the doubts of a body.
func CheckJSON(document []byte, maxDepth int) (doubts, kinds []string, err error) {
	r := &Request{accepted: []Kind{methodOverride}}
	_, err = r.scanJSON(document, maxDepth, true)
	return r.Doubts(), r.doubtKinds(), err
}
