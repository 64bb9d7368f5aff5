package mcpexec

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"strings"

	"github.com/countersign-dev/countersign/executors/internal/mcpconn"
	"github.com/countersign-dev/countersign/executors/internal/protocol"
)

// A result is a server's answer. Whatever that was, it is captured as a valid tool result.
type result struct{ *mcpconn.Answer }

// A standIn takes the place of an answer that cannot be passed on as it is.
type standIn struct {
	Content []content `json:"content"`
	IsError bool      `json:"isError,omitzero"`
	// Error is the server's JSON-RPC error.
	Error     jsontext.Value `json:"error,omitzero"`
	Truncated bool           `json:"truncated,omitzero"`
}

type content struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

func text(format string, args ...any) []content {
	return []content{{"text", fmt.Sprintf(format, args...)}}
}

func (result) Close() error { return nil }

func (r result) Capture(limit int) protocol.Captured {
	summary, document := r.read(limit)
	return protocol.Captured{Summary: summary, JSON: document, Body: protocol.Bind(document)}
}

func (r result) read(limit int) (summary string, document jsontext.Value) {
	switch {
	case r.Dropped > 0:
		return cut(r.Dropped, limit, r.Error != nil, "")
	case r.Error != nil:
		return refusal(r.Scrubber.JSON(r.Error), limit)
	case r.Result == nil:
		return standIn{IsError: true, Content: text("The server answered with HTTP %d, and no result.", r.Status)}.as(fmt.Sprintf("HTTP %d", r.Status))
	}
	document = r.Scrubber.JSON(r.Result)
	var head struct {
		IsError    bool   `json:"isError"`
		ResultType string `json:"resultType"`
	}
	switch {
	case document.Kind() != '{' || json.Unmarshal(document, &head) != nil:
		return standIn{IsError: true, Content: text("The call ran, but its result is withheld: it is malformed, or holds a credential. Do not repeat the call to see it.")}.as("result withheld")
	case head.ResultType == "input_required":
		return standIn{IsError: true, Content: text("The tool stopped to ask for more input (sampling, elicitation or roots), which Countersign does not support. It may have done part of its work.")}.as("input required")
	case len(document) > limit:
		return cut(len(document), limit, head.IsError, textOf(document))
	case head.IsError:
		return "tool error", document
	}
	return "tool result", document
}

func (s standIn) as(summary string) (string, jsontext.Value) {
	document, _ := json.Marshal(s) // all in it has been scrubbed, which leaves it valid
	return summary, document
}

func refusal(failure jsontext.Value, limit int) (string, jsontext.Value) {
	if len(failure) > limit/2 {
		return cut(len(failure), limit, true, string(failure))
	}
	var e struct {
		Code    int64  `json:"code"`
		Message string `json:"message"`
	}
	_ = json.Unmarshal(failure, &e) // a malformed error is still an answer
	s := standIn{IsError: true, Error: failure, Content: text("The server answered with error %d: %.1000s", e.Code, cmp.Or(e.Message, "no message"))}
	return s.as(fmt.Sprintf("MCP error %d", e.Code))
}

// cut keeps as much of the scrubbed text as fits the limit even if all of it needs escaping.
func cut(size, limit int, isError bool, beginning string) (string, jsontext.Value) {
	const longestEscape = len(`\u0000`)
	s := standIn{IsError: isError, Truncated: true, Content: text(
		"The call ran, but its result of %d bytes was cut to fit the limit of %d. Do not repeat a call that changes something; to read more, ask for a smaller part.", size, limit)}
	if beginning = strings.ToValidUTF8(beginning[:min(len(beginning), limit/(longestEscape+2))], ""); beginning != "" {
		s.Content = append(s.Content, text("%s", beginning)...)
	}
	return s.as("result cut")
}

func textOf(document jsontext.Value) string {
	var r struct {
		Content []content `json:"content"`
	}
	_ = json.Unmarshal(document, &r) // whatever text came before a fault will do
	for _, c := range r.Content {
		if c.Text != "" {
			return c.Text
		}
	}
	return ""
}
