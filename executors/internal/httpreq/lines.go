package httpreq

import (
	"bytes"
	"iter"
	"strings"

	"github.com/countersign-dev/countersign/executors/internal/protocol"
)

func isJSONLinesType(mediaType string) bool {
	switch mediaType {
	case "application/x-ndjson", "application/ndjson", "application/jsonl", "application/jsonlines", "application/x-jsonlines":
		return true
	}
	return strings.HasSuffix(mediaType, "+x-ndjson")
}

// jsonLines yields the lines that are not blank, with their numbers.
func jsonLines(body []byte) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		number := 0
		for line := range bytes.Lines(body) {
			number++
			if line = bytes.TrimRight(line, jsonSpace); len(line) > 0 && !yield(number, line) {
				return
			}
		}
	}
}

// readJSONLines gives each line the checks of a JSON body.
func (r *Request) readJSONLines(maxDepth int) (content, error) {
	var all content
	for number, line := range jsonLines(r.content) {
		c, err := r.scanJSON(line, maxDepth, true)
		if err != nil {
			return content{}, protocol.Invalid("body", "on line %d, %v", number, err)
		}
		// Some targets end a line at a carriage return.
		if !c.valid || bytes.IndexByte(line, '\r') >= 0 {
			r.doubt(unparsedBody, "The body is declared as lines of JSON, but line %d does not parse.", number)
			return content{}, nil
		}
		all.members = append(all.members, c.members...)
		all.batch = append(append(all.batch, c.batch...), c.members.find("query")...)
	}
	r.isJSONLines = true
	return all, nil
}

func appendJSONLines(out, body []byte) []byte {
	out = append(out, '[')
	first := len(out)
	for _, line := range jsonLines(body) {
		if len(out) > first {
			out = append(out, ',')
		}
		out = append(out, line...)
	}
	return append(out, ']')
}
