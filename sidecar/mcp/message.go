package mcp

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"net/http"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// sessionless is the first revision without initialize. Revisions sort as text.
const sessionless = "2026-07-28"

var (
	methods = []string{"initialize", "server/discover", "ping", "tools/list", "tools/call", "subscriptions/listen"}
	// olderRevisions has "" for the oldest two, which send no header.
	olderRevisions = []string{"", "2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"}
)

// A message is what the door reads of a request before the SDK does.
type message struct {
	Version string         `json:"jsonrpc"`
	ID      jsontext.Value `json:"id"`
	Method  string         `json:"method"`
	Params  struct {
		Name      string         `json:"name"`
		Arguments jsontext.Value `json:"arguments"`
		RequestID jsontext.Value `json:"requestId"`
		Meta      struct {
			Revision     string    `json:"io.modelcontextprotocol/protocolVersion"`
			Capabilities *struct{} `json:"io.modelcontextprotocol/clientCapabilities"`
		} `json:"_meta"`
	} `json:"params"`

	// irregular is set for a batch, or a field of the wrong type.
	irregular bool
	// batch is the number of messages in one.
	batch int
}

const largestBatch = 100

// takeArguments leaves them to the caller, so that a call that waits does not keep them in memory.
func (m *message) takeArguments() (arguments jsontext.Value) {
	arguments, m.Params.Arguments = m.Params.Arguments, nil
	return arguments
}

func batchLength(body jsontext.Value) (length int) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(body))
	if start, err := decoder.ReadToken(); err != nil || start.Kind() != '[' {
		return 0
	}
	for decoder.PeekKind() != ']' && decoder.SkipValue() == nil {
		length++
	}
	return length
}

// read fails for what is not strict JSON: the SDK would take the last of two
// equal keys, and repair bad Unicode. Other faults are the SDK's to report.
func (m *message) read(body []byte) error {
	err := json.Unmarshal(body, m)
	if _, m.irregular = errors.AsType[*json.SemanticError](err); m.irregular {
		m.batch = batchLength(body)
		return json.Unmarshal(body, new(jsontext.Value))
	}
	return err
}

// isPlainCall reports whether the message is a tool call with nothing for the
// SDK to refuse. The SDK would decode it nine more times, into 32 KiB each.
func (m *message) isPlainCall(header http.Header, revision string) bool {
	if m.irregular || m.Version != "2.0" || m.Method != "tools/call" || m.ID.Kind() != '0' && m.ID.Kind() != '"' ||
		header.Get("Content-Type") != "application/json" {
		return false
	}
	meta := m.Params.Meta
	if revision != sessionless {
		return meta.Revision == "" && slices.Contains(olderRevisions, revision)
	}
	return meta.Revision == revision && meta.Capabilities != nil && header.Get("Mcp-Method") == m.Method && header.Get("Mcp-Name") == m.Params.Name
}

// A response has a Result or an Error.
type response struct {
	Version string         `json:"jsonrpc"`
	ID      jsontext.Value `json:"id"`
	Result  *result        `json:"result,omitzero"`
	Error   *jsonrpc.Error `json:"error,omitzero"`
}

// answer writes the response to the message.
func (m *message) answer(reply *heldReply, revision string, r *result, fault *jsonrpc.Error) {
	switch {
	case fault == nil && revision >= sessionless:
		r.Meta[sdk.MetaKeyServerInfo] = self()
	case fault == nil, revision < sessionless && fault.Code != jsonrpc.CodeParseError:
	case fault.Code == jsonrpc.CodeMethodNotFound:
		reply.status = http.StatusNotFound
	default:
		reply.status = http.StatusBadRequest
	}
	reply.header.Set("Content-Type", "application/json")
	reply.header.Set("Cache-Control", "no-store")
	// Every part of it was read as JSON, and the option covers the rest.
	_ = json.MarshalWrite(reply, &response{"2.0", m.ID, r, fault}, jsontext.AllowInvalidUTF8(true))
}
