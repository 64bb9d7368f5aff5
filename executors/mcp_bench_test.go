package executors_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-dev/countersign/executors"
)

type bearer struct{}

func (bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r.Header.Set("Authorization", "Bearer "+canary)
	return http.DefaultTransport.RoundTrip(r)
}

// BenchmarkMCP has one SDK server echo arguments to the boundary, and to the SDK's own client.
func BenchmarkMCP(b *testing.B) {
	for _, transport := range []string{"stdio", "stateless"} {
		for name, size := range map[string]int{"small": 16, "5MiB": 5 << 20} {
			arguments := `{"text":"` + strings.Repeat("x", size) + `"}`
			target := sdkTransports[transport](b, newSDKServer(), io.Discard)
			b.Run(transport+"/"+name+"/boundary", func(b *testing.B) { benchmarkBoundary(b, target, callOf("echo", arguments)) })
			b.Run(transport+"/"+name+"/sdk", func(b *testing.B) { benchmarkSDK(b, target.MCP, rawJSON(arguments)) })
		}
	}
}

func benchmarkBoundary(b *testing.B, target executors.TargetConfig, call string) {
	g := startMCP(b, target, nil)
	for b.Loop() {
		equal(b, "summary", must(g.execute(g.allow(call))).Capture(8<<20).Summary, "tool result")
	}
}

func benchmarkSDK(b *testing.B, target *executors.MCPConfig, arguments rawJSON) {
	var transport mcp.Transport = &mcp.StreamableClientTransport{Endpoint: target.URL, HTTPClient: &http.Client{Transport: bearer{}}}
	if target.URL == "" {
		transport = &mcp.CommandTransport{Command: bridgeCommand(target.Command[2])}
	}
	session := must(mcp.NewClient(&mcp.Implementation{Name: "bench", Version: "1"}, nil).Connect(context.Background(), transport, nil))
	defer session.Close()
	for b.Loop() {
		must(session.CallTool(b.Context(), &mcp.CallToolParams{Name: "echo", Arguments: arguments}))
	}
}
