package httpexec

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"net/http"

	"github.com/countersign-dev/countersign/executors/internal/protocol"
)

// A Copy is a stored result, read back.
type Copy struct {
	Status int
	Header http.Header
	Body   []byte
	// Flaw says why Body is not all that the target sent, or is "".
	Flaw string
}

// ReadCopy undoes [Response.Keep].
func ReadCopy(stored jsontext.Value) (*Copy, error) {
	var s struct {
		Status     int               `json:"status"`
		Headers    map[string]string `json:"headers"`
		Body       protocol.Text     `json:"body"`
		BodyBase64 []byte            `json:"body_base64"`
		Truncated  bool              `json:"truncated"`
		Incomplete string            `json:"incomplete"`
	}
	if err := json.Unmarshal(stored, &s); err != nil {
		return nil, fmt.Errorf("damaged result: %w", err)
	}
	c := &Copy{Status: s.Status, Header: make(http.Header, len(s.Headers)), Body: append(s.Body, s.BodyBase64...), Flaw: s.Incomplete}
	for name, value := range s.Headers {
		c.Header.Set(name, value)
	}
	if s.Truncated {
		c.Flaw = "it is larger than the limit for stored results"
	}
	return c, nil
}
