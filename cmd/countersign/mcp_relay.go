package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/countersign-dev/countersign/sidecar/client"
	"github.com/countersign-dev/countersign/sidecar/door"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

const (
	// mcpTimeout is beyond the door's longest call, and within a client's patience.
	mcpTimeout = 55 * time.Second
	// mcpReconnect is the pause before a broken stream of notifications is opened again.
	mcpReconnect = 500 * time.Millisecond
)

// send posts a message, or with the zero one opens the stream of notifications.
func (r *mcpRelay) send(ctx context.Context, m *mcpMessage) (*http.Response, error) {
	header := http.Header{door.TaskHeader: {r.task}}
	if m.raw == nil {
		// The door takes a stream's request without a revision for one of the old SSE transport.
		header.Set("Mcp-Protocol-Version", "2025-11-25")
	}
	// Revision 2026-07-28 repeats these in headers. The door answers all older ones alike.
	if revision := m.Params.Meta.Revision; revision != "" {
		header.Set("Mcp-Protocol-Version", revision)
		header.Set("Mcp-Method", m.Method)
		if m.Params.Name != "" {
			header.Set("Mcp-Name", m.Params.Name)
		}
	}
	return r.MCP(ctx, r.target, header, m.raw)
}

// ask relays one request, and answers it unless the client has given it up.
func (r *mcpRelay) ask(ctx context.Context, m *mcpMessage) {
	limited, cancel := context.WithTimeout(ctx, mcpTimeout)
	defer cancel()
	response, err := r.send(limited, m)
	if err == nil {
		defer response.Body.Close()
		err = r.deliver(m, response)
	}
	if err != nil && ctx.Err() == nil {
		r.unanswered(m, err)
	}
}

// deliver passes on the sidecar's answer, or its refusal.
func (r *mcpRelay) deliver(m *mcpMessage, response *http.Response) error {
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	var answer struct {
		wire.Problem
		ID    jsontext.Value `json:"id"`
		Error struct {
			Code    int    `json:"code"`
			Message string `json:"message"`
		} `json:"error"`
	}
	unreadable := json.Unmarshal(body, &answer)
	refused := response.StatusCode/100 == 4
	switch {
	case unreadable == nil && answer.Code != "" && turnedDown(&answer.Problem):
		f, _ := errors.AsType[*failure](r.explain(&answer.Problem))
		r.fail(m, jsonrpc.CodeInvalidRequest, fmt.Sprintf("NOT RUN: %s (%s)", f.Detail, f.Next))
	case unreadable == nil && (answer.ID.Kind() == '"' || answer.ID.Kind() == '0'):
		r.write(body)
	case unreadable == nil && answer.Error.Code != 0:
		r.fail(m, answer.Error.Code, answer.Error.Message)
	case refused:
		r.fail(m, jsonrpc.CodeInvalidRequest, fmt.Sprintf("NOT RUN: %s: %.200s", response.Status, bytes.TrimSpace(body)))
	default:
		return fmt.Errorf("it answered %s, with no MCP message", response.Status)
	}
	return nil
}

// unanswered says what is known of a request that got no answer. For a call
// that is a result, which reaches the model; an error may not.
func (r *mcpRelay) unanswered(m *mcpMessage, err error) {
	why := fmt.Sprintf("Countersign at %s did not answer (%v).", r.address, cause(err))
	if m.Method != "tools/call" {
		r.fail(m, jsonrpc.CodeInternalError, why+" Check COUNTERSIGN_URL, or start it with: countersign serve")
		return
	}
	var text string
	switch {
	case m.Params.Name == wire.WaitTool, m.Params.Name == wire.WithdrawTool:
		text = "NO NEWS OF THE ACTION. " + why + " Call " + m.Params.Name + " again shortly."
	case errors.Is(err, client.ErrNotSent):
		text = "NOT RUN. " + why + " Nothing was sent: try again shortly, or tell your user."
	default:
		text = "MAY HAVE RUN. " + why + " The call may have run, or may yet run if a person approves it: check the target or ask your user before you repeat it."
	}
	revised := ""
	if m.Params.Meta.Revision != "" {
		revised = `"resultType":"complete",`
	}
	r.write(fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"result":{%s"isError":true,"content":[{"type":"text","text":%s}]}}`, m.ID, revised, jsonString(text)))
}

func (r *mcpRelay) fail(m *mcpMessage, code int, text string) {
	id := m.ID
	if !id.IsValid() {
		id = jsontext.Value("null")
	}
	r.write(fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":%s}}`, id, code, jsonString(text)))
}

func jsonString(text string) []byte {
	quoted, _ := jsontext.AppendQuote(nil, text) // invalid UTF-8 becomes U+FFFD
	return quoted
}

// follow relays the notifications of revisions before 2026-07-28, across restarts.
func (r *mcpRelay) follow(ctx context.Context) {
	for again := true; again; again = awaitReconnect(ctx) {
		if response, err := r.send(ctx, &mcpMessage{}); err == nil {
			readEvents(response.Body, r.write)
			_ = response.Body.Close()
		}
	}
}

// subscribe keeps a subscription open across restarts, of which the client hears only that the tools may have changed.
func (r *mcpRelay) subscribe(ctx context.Context, m *mcpMessage) {
	var lasting bool
	relay := func(event []byte) {
		message, _ := parseMCP(event) // what does not parse has no method
		switch acknowledges := message.Method == "notifications/subscriptions/acknowledged"; {
		case acknowledges && lasting:
			r.write(fmt.Appendf(nil, `{"jsonrpc":"2.0","method":"notifications/tools/list_changed","params":{"_meta":{"io.modelcontextprotocol/subscriptionId":%s}}}`, m.ID))
		case acknowledges:
			lasting = bytes.Contains(event, []byte(`"toolsListChanged":true`))
			r.write(event)
		case message.Method != "" || !lasting:
			r.write(event)
		}
	}
	for again := true; again; again = lasting && awaitReconnect(ctx) {
		response, err := r.send(ctx, m)
		if err == nil {
			if strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream") {
				readEvents(response.Body, relay)
			} else if !lasting {
				err = r.deliver(m, response)
			}
			_ = response.Body.Close()
		}
		if err != nil && !lasting && ctx.Err() == nil {
			r.unanswered(m, err)
		}
	}
}

// readEvents reads a stream until it ends. The door writes each message on one line.
func readEvents(stream io.Reader, each func(message []byte)) {
	for reader := bufio.NewReader(stream); ; {
		line, err := reader.ReadBytes('\n')
		if err != nil {
			return
		}
		if message, found := bytes.CutPrefix(line, []byte("data: ")); found {
			each(message)
		}
	}
}

func awaitReconnect(ctx context.Context) bool {
	select {
	case <-time.After(mcpReconnect):
		return true
	case <-ctx.Done():
		return false
	}
}
