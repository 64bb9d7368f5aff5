package httpreq

import (
	"bytes"
	"io"
	"strings"

	"github.com/klauspost/compress/gzip"
)

// largestInflated holds whatever the config says, so that a card can always show what policy saw.
const largestInflated = 16 << 20

// inflate decodes a body that is declared as gzip, and is one whole member of at
// most limit bytes. Targets disagree about anything after the first member.
func inflate(h headers, body []byte, limit int) (content []byte, ok bool) {
	declared := h.get("content-encoding")
	if len(declared) != 1 || !strings.EqualFold(declared[0], "gzip") && !strings.EqualFold(declared[0], "x-gzip") {
		return nil, false
	}
	source := bytes.NewReader(body)
	member, err := gzip.NewReader(source)
	if err != nil {
		return nil, false
	}
	member.Multistream(false)
	limit = min(limit, largestInflated)
	content, err = io.ReadAll(io.LimitReader(member, int64(limit)+1))
	return content, err == nil && len(content) <= limit && source.Len() == 0
}
