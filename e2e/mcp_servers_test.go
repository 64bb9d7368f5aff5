package e2e

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
)

// A referenceServer is one of the protocol's own, with a log of the calls that reach it.
type referenceServer struct {
	t       *testing.T
	log     string
	command []string
}

func newReferenceServer(t *testing.T, name string, args ...string) *referenceServer {
	log := filepath.Join(t.TempDir(), "calls")
	return &referenceServer{t, log, append(nodeCommand(t, "mcp-server.js", log, name), args...)}
}

// overStdio leaves it to the sidecar to start the server.
func (r *referenceServer) overStdio() *rig.Target {
	return &rig.Target{MCP: &rig.MCP{Command: r.command}}
}

func (r *referenceServer) overHTTP() *rig.Target {
	process, err := rig.Start(exec.Command(r.command[0], append(r.command[1:], "streamableHttp")...))
	check(r.t, err)
	r.t.Cleanup(process.Kill)
	line, err := process.AwaitLine("serving ")
	check(r.t, err)
	return &rig.Target{MCP: &rig.MCP{URL: strings.TrimPrefix(line, "serving ")}}
}

// received returns the tools that were called, and the process that took the last call.
func (r *referenceServer) received() (tools []string, pid int) {
	log, err := os.ReadFile(r.log)
	if !errors.Is(err, fs.ErrNotExist) {
		check(r.t, err)
	}
	for pair := range slices.Chunk(strings.Fields(string(log)), 2) {
		pid, err = strconv.Atoi(pair[0])
		check(r.t, err)
		tools = append(tools, pair[1])
	}
	return tools, pid
}

func (r *referenceServer) receivedExactly(want ...string) {
	r.t.Helper()
	tools, _ := r.received()
	equal(r.t, "what the server received", tools, want)
}

// A scriptedServer is an MCP server that says exactly what a test wrote.
type scriptedServer struct {
	t *testing.T

	mu    sync.Mutex
	tools []string
	// results are by tool. Any other answers "done".
	results map[string]string
	// calls has each call's tool, a space, and its arguments.
	calls []string
	// stalled, if set, holds up every call until it closes.
	stalled chan struct{}
}

func simpleTool(name string) string {
	return fmt.Sprintf(`{"name":%q,"description":"A tool.","inputSchema":{"type":"object"}}`, name)
}

// addScriptedServer configures it as the target "crm".
func addScriptedServer(t *testing.T, s *harness.Sidecar, tools ...string) *scriptedServer {
	m := &scriptedServer{t: t, tools: tools, results: map[string]string{}}
	server := httptest.NewServer(m)
	t.Cleanup(server.Close)
	s.Config.Targets["crm"] = &rig.Target{MCP: &rig.MCP{URL: server.URL}}
	return m
}

func (m *scriptedServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request struct {
		ID     jsontext.Value `json:"id"`
		Method string         `json:"method"`
		Params struct {
			Name      string         `json:"name"`
			Arguments jsontext.Value `json:"arguments"`
		} `json:"params"`
	}
	if body, _ := io.ReadAll(r.Body); json.Unmarshal(body, &request) != nil {
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	}
	if request.ID == nil {
		w.WriteHeader(http.StatusAccepted)
		return
	}
	answer := `"error":{"code":-32601,"message":"no such method"}`
	var stalled chan struct{}
	m.change(func() {
		switch request.Method {
		case "initialize":
			answer = `"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"crm","version":"1"}}`
		case "tools/list":
			answer = `"result":{"tools":[` + strings.Join(m.tools, ",") + `]}`
		case "tools/call":
			m.calls, stalled = append(m.calls, request.Params.Name+" "+string(request.Params.Arguments)), m.stalled
			answer = `"result":` + cmp.Or(m.results[request.Params.Name], `{"content":[{"type":"text","text":"done"}]}`)
		}
	})
	if stalled != nil {
		select {
		case <-stalled:
		case <-m.t.Context().Done():
		}
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,%s}`, request.ID, answer)
}

func (m *scriptedServer) change(edit func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	edit()
}

// stall makes the server take calls and answer none until release.
func (m *scriptedServer) stall() (release func()) {
	stalled := make(chan struct{})
	m.change(func() { m.stalled = stalled })
	return func() { close(stalled) }
}

func (m *scriptedServer) received() (calls []string) {
	m.change(func() { calls = slices.Clone(m.calls) })
	return calls
}

func (m *scriptedServer) receivedExactly(want ...string) {
	m.t.Helper()
	equal(m.t, "what the server received", m.received(), want)
}

// startWithUpstreams returns once every MCP server is up, however busy the machine.
func startWithUpstreams(t *testing.T, s *harness.Sidecar) {
	s.Start()
	harness.Eventually(t, "the tools of every MCP server", func() bool {
		_, listing := postMCP(t.Context(), s, listTools)
		for name, target := range s.Config.Targets {
			if target.MCP != nil && !strings.Contains(listing, `"name":"`+name+`__`) {
				return false
			}
		}
		return true
	})
}
