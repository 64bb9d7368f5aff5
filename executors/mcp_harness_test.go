package executors_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors"
)

const bridgeArgument = "bridge-stdio-to"

// TestMain lets the test binary be a stdio server: it joins its pipes to a
// server inside the test, which the test can then change and question.
func TestMain(m *testing.M) {
	if len(os.Args) != 3 || os.Args[1] != bridgeArgument {
		os.Exit(m.Run())
	}
	conn := must(net.Dial("tcp", os.Args[2]))
	fmt.Fprintln(os.Stderr, "my environment:", os.Environ())
	go func() { _, _ = io.Copy(conn, os.Stdin); os.Exit(0) }()
	_, _ = io.Copy(os.Stdout, conn)
}

func bridgeCommand(address string) *exec.Cmd {
	return exec.Command(must(os.Executable()), bridgeArgument, address)
}

// A journal remembers all that is written to it, and lets a test wait for some of it.
type journal struct {
	mu    sync.Mutex
	text  bytes.Buffer
	grown chan struct{}
}

func newJournal() *journal { return &journal{grown: make(chan struct{}, 1)} }

func (j *journal) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	defer nudge(j.grown)
	return j.text.Write(p)
}

func (j *journal) String() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.String()
}

func (j *journal) count(text string) int { return strings.Count(j.String(), text) }

func (j *journal) await(text string) {
	for j.count(text) == 0 {
		<-j.grown
	}
}

func nudge(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// overStdio returns a target whose every process is served by serve.
func overStdio(t testing.TB, serve func(net.Conn)) executors.TargetConfig {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() { defer conn.Close(); serve(conn) }()
		}
	}()
	return executors.TargetConfig{MCP: &executors.MCPConfig{
		Command: bridgeCommand(listener.Addr().String()).Args,
		Env:     map[string]executors.MCPVariable{"KEY": {Secret: ref("file:" + writeFile(t, canary))}, "GORACE": {Value: "atexit_sleep_ms=0"}},
	}}
}

func overHTTP(t testing.TB, received io.Writer, handler http.Handler) executors.TargetConfig {
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+canary || r.RequestURI != "/mcp/" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		body, _ := io.ReadAll(r.Body)
		_, _ = received.Write(body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(func() { s.CloseClientConnections(); s.Close() })
	return executors.TargetConfig{MCP: &executors.MCPConfig{URL: s.URL + "/mcp/", Auth: executors.HTTPAuth{Bearer: ref("file:" + writeFile(t, canary))}}}
}

// sdkTransports are the ways to put an SDK server behind a target. With sessions, it speaks an older revision.
var sdkTransports = map[string]func(testing.TB, *mcp.Server, io.Writer) executors.TargetConfig{
	"stdio": func(t testing.TB, s *mcp.Server, received io.Writer) executors.TargetConfig {
		return overStdio(t, func(conn net.Conn) {
			_ = s.Run(context.Background(), &mcp.IOTransport{Reader: io.NopCloser(io.TeeReader(conn, received)), Writer: conn})
		})
	},
	"stateless": sdkOverHTTP(mcp.StreamableHTTPOptions{Stateless: true, MaxRequestBodyBytes: 16 << 20}),
	"sessions":  sdkOverHTTP(mcp.StreamableHTTPOptions{}),
	"json":      sdkOverHTTP(mcp.StreamableHTTPOptions{JSONResponse: true}),
}

func sdkOverHTTP(options mcp.StreamableHTTPOptions) func(testing.TB, *mcp.Server, io.Writer) executors.TargetConfig {
	return func(t testing.TB, s *mcp.Server, received io.Writer) executors.TargetConfig {
		return overHTTP(t, received, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s }, &options))
	}
}

// newSDKServer has the tool echo, and lists one tool a page.
func newSDKServer() *mcp.Server {
	s := mcp.NewServer(&mcp.Implementation{Name: "test", Version: "1"}, &mcp.ServerOptions{PageSize: 1})
	addTool(s, "echo", `{"type":"object"}`, echoTool)
	return s
}

type rawJSON string

func (r rawJSON) MarshalJSON() ([]byte, error) { return []byte(r), nil }

func addTool(s *mcp.Server, name, schema string, handler mcp.ToolHandler) {
	s.AddTool(&mcp.Tool{Name: name, InputSchema: rawJSON(schema), Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}}, handler)
}

func echoTool(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	return &mcp.CallToolResult{StructuredContent: r.Params.Arguments}, nil
}

// A script is a server of an older revision that announces nothing, and answers as it is told.
type script struct {
	mu    sync.Mutex
	tools string
	// call returns the message, with $ID for the id; or "" for none, or hangUp.
	call func(arguments string) string
}

const (
	hangUp    = "hang up"
	plainTool = `{"name":"echo","description":"Echoes.","inputSchema":{"type":"object","maximum":9007199254740993}}`
)

func resultOf(result string) string { return `{"result":` + result + `,"jsonrpc":"2.0","id":$ID}` }

func answering(message string) *script {
	return &script{tools: plainTool, call: func(string) string { return message }}
}

func (s *script) offer(tools string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tools = tools
}

// reply reports whether the message is one that is due an answer.
func (s *script) reply(message []byte) (reply string, due bool) {
	var m struct {
		ID     jsontext.Value `json:"id"`
		Method string         `json:"method"`
		Params struct {
			Arguments jsontext.Value `json:"arguments"`
		} `json:"params"`
	}
	if json.Unmarshal(message, &m) != nil || m.ID == nil || m.Method == "" {
		return "", false
	}
	s.mu.Lock()
	tools := s.tools
	s.mu.Unlock()
	switch reply = `{"jsonrpc":"2.0","id":$ID,"error":{"code":-32601,"message":"no such method"}}`; {
	case tools == hangUp:
		reply = hangUp
	case m.Method == "initialize":
		reply = resultOf(`{"protocolVersion":"2025-03-26","capabilities":{"tools":{}}}`)
	case m.Method == "tools/list":
		reply = resultOf(`{"tools":[` + tools + `]}`)
	case m.Method == "tools/call":
		reply = s.call(string(m.Params.Arguments))
	}
	return strings.ReplaceAll(reply, "$ID", string(m.ID)), true
}

func (s *script) overStdio(t testing.TB, received io.Writer) executors.TargetConfig {
	return overStdio(t, func(conn net.Conn) { s.converse(io.TeeReader(conn, received), conn) })
}

func (s *script) converse(in io.Reader, out io.Writer) {
	fmt.Fprintln(out, "a banner")
	for lines := bufio.NewReader(in); ; {
		line, err := lines.ReadBytes('\n')
		reply, _ := s.reply(line)
		if err != nil || reply == hangUp {
			return
		}
		fmt.Fprintln(out, reply)
	}
}

func (s *script) overHTTP(t testing.TB, received io.Writer) executors.TargetConfig {
	return overHTTP(t, received, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch reply, due := s.reply(must(io.ReadAll(r.Body))); {
		case !due:
			w.WriteHeader(http.StatusAccepted)
		case reply == hangUp:
			panic(http.ErrAbortHandler)
		case reply == "":
			<-r.Context().Done()
		default:
			w.Header().Set("Content-Type", "text/event-stream")
			for message := range strings.Lines(reply) {
				fmt.Fprintf(w, ": comment\r\nid: 1\r\ndata: %s\r\n\r\n", strings.TrimSpace(message))
			}
		}
	}))
}

// An mcpGate is a gate whose target has been started.
type mcpGate struct {
	*gate
	received *journal
	changed  chan struct{}
}

func startMCP(t testing.TB, target executors.TargetConfig, received *journal) *mcpGate {
	g := &mcpGate{newGate(t, target), received, make(chan struct{}, 1)}
	g.start()
	return g
}

func (g *mcpGate) start() {
	g.OnToolsChanged(func() { nudge(g.changed) })
	g.Start(g.t.Context())
	g.AwaitTools(g.t.Context())
}

func overSDK(t *testing.T, test func(*testing.T, *mcp.Server, *mcpGate)) {
	t.Parallel()
	for name, transport := range sdkTransports {
		t.Run(name, func(t *testing.T) {
			s, received := newSDKServer(), newJournal()
			test(t, s, startMCP(t, transport(t, s, received), received))
		})
	}
}

func overScript(t *testing.T, s *script, test func(*testing.T, *mcpGate)) {
	t.Parallel()
	tools := s.tools
	for name, transport := range map[string]func(testing.TB, io.Writer) executors.TargetConfig{"stdio": s.overStdio, "http": s.overHTTP} {
		t.Run(name, func(t *testing.T) {
			s.offer(tools)
			received := newJournal()
			test(t, startMCP(t, transport(t, received), received))
		})
	}
}

// awaitTools returns once exactly these are offered.
func (g *mcpGate) awaitTools(names ...string) {
	for !slices.EqualFunc(g.Tools(), names, func(tool executors.Tool, name string) bool { return tool.Name == name }) {
		<-g.changed
	}
}

func callOf(tool, arguments string) string { return `{"tool":"` + tool + `","json":` + arguments + `}` }

func (g *mcpGate) call(tool, arguments string) executors.Captured {
	return must(g.execute(g.allow(callOf(tool, arguments)))).Capture(1 << 20)
}

// approved is a call as the gate presents it after a vote: restored from the ledger.
func (g *mcpGate) approved() executors.Presentation {
	p := g.seal(g.prepare(callOf("echo", "{}")), &envelope.Approval{Asks: []envelope.Ask{{Group: "default", Quorum: 1, Reason: "test"}}})
	p.Request = must(g.Restore("api", p.Action.Arguments, p.Request.Payload()))
	return p
}

func (g *mcpGate) wantCalls(sent, consumed int) {
	g.t.Helper()
	equal(g.t, "calls that the server received", g.received.count(`"tools/call"`), sent)
	equal(g.t, "approvals consumed", int(g.consumed.Load()), consumed)
}

func holds[T ~string | ~[]byte](t testing.TB, what string, got T, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(string(got), part) {
			t.Errorf("%s lacks %s:\n%.1000s", what, part, got)
		}
	}
}
