package main

import (
	"bufio"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"io"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-dev/countersign/e2e/internal/rig"
)

const (
	relayFlag = "serve-mcp-relay"
	mcpPath   = "/mcp"

	refundTool = `{"name":"refund","inputSchema":{"type":"object"}}`
	refundRule = `package countersign

import data.lib

allow contains "small refund" if {
	[input.target.name, input.arguments.tool] == ["billing", "refund"]
	lib.whole_number(input.arguments.json.amount) <= 5000
}
`
)

func toolCall(path string) func(string) []byte {
	return func(body string) []byte {
		return post(path, rig.Token(agent), `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"refund","arguments":`+body+`}}`)
	}
}

func startMCPSidecar(ctx context.Context, s settings, t *target) (*side, error) {
	side, err := sidecar{name: "/mcp", adjust: func(config *rig.Config) {
		config.Targets["billing"] = &rig.Target{MCP: &rig.MCP{URL: t.url() + mcpPath}}
		config.AddFile("policy/billing.rego", []byte(refundRule))
	}}.start(ctx, s, t)
	if err == nil {
		side.request, side.success = toolCall(mcpPath+"/billing"), []byte(`"countersign/state":"executed"`)
	}
	return side, err
}

func startMCPRelay(_ context.Context, _ settings, t *target) (*side, error) {
	return startBaseline("bare go-sdk relay", toolCall(mcpPath), "-"+relayFlag, t.url()+mcpPath)
}

// serveMCPRelay is the SDK's server in front of its client, with one session and pooled connections.
func serveMCPRelay(upstream string) error {
	self := &mcp.Implementation{Name: "relay", Version: "1"}
	session, err := mcp.NewClient(self, nil).Connect(context.Background(), &mcp.StreamableClientTransport{
		Endpoint: upstream, DisableStandaloneSSE: true, HTTPClient: &http.Client{Transport: pooled()},
	}, nil)
	if err != nil {
		return err
	}
	server := mcp.NewServer(self, nil)
	server.AddTool(&mcp.Tool{Name: "refund", InputSchema: jsontext.Value(`{"type":"object"}`)}, func(ctx context.Context, call *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return session.CallTool(ctx, &mcp.CallToolParams{Name: call.Params.Name, Arguments: call.Params.Arguments})
	})
	return serveBaseline(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true}))
}

// answerMCP takes one request as a server whose only tool is the refund.
func (t *target) answerMCP(reader *bufio.Reader, w io.Writer) error {
	request, err := http.ReadRequest(reader)
	if err != nil {
		return err
	}
	var message struct {
		ID     jsontext.Value `json:"id"`
		Method string         `json:"method"`
	}
	status, body := "200 OK", ""
	switch {
	case json.UnmarshalRead(request.Body, &message) != nil:
		status = "405 Method Not Allowed"
	case message.ID == nil:
		status = "202 Accepted"
	case message.Method == "tools/call":
		t.received.Add(1)
		body = `"result":{"content":[],"structuredContent":` + refunded + `}`
	case message.Method == "tools/list":
		body = `"result":{"tools":[` + refundTool + `]}`
	case message.Method == "initialize":
		body = `"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"billing","version":"1"}}`
	default:
		body = `"error":{"code":-32601,"message":"no such method"}`
	}
	if body != "" {
		body = fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,%s}`, message.ID, body)
	}
	_, err = fmt.Fprintf(w, "HTTP/1.1 %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", status, len(body), body)
	return err
}
