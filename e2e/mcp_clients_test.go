package e2e

import (
	"bufio"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/internal/testtools"
	"github.com/countersign-dev/countersign/sidecar/record"
)

// newForMCP returns a sidecar that is yet to start, and holds no call for people.
func newForMCP(t *testing.T) *harness.Sidecar {
	s := harness.New(t)
	s.Config.Times["wait"] = "1ms"
	return s
}

// An mcpReply is a JSON-RPC answer.
type mcpReply struct {
	ID     jsontext.Value `json:"id"`
	Result struct {
		Content []struct {
			Text string `json:"text"`
		} `json:"content"`
		Structured jsontext.Value `json:"structuredContent"`
		IsError    bool           `json:"isError"`
		Meta       struct {
			ID    string       `json:"countersign/id"`
			State record.State `json:"countersign/state"`
		} `json:"_meta"`
		Tools []listedTool `json:"tools"`
	} `json:"result"`
	Error struct {
		Code    int    `json:"code"`
		Message string `json:"message"`
	} `json:"error"`

	t   *testing.T
	raw string
}

type listedTool struct {
	Name         string         `json:"name"`
	Description  string         `json:"description"`
	OutputSchema jsontext.Value `json:"outputSchema"`
}

func parseReply(t *testing.T, raw string) *mcpReply {
	t.Helper()
	r := &mcpReply{t: t, raw: raw}
	if err := json.Unmarshal([]byte(raw), r); err != nil {
		t.Fatalf("%v in %.500q", err, raw)
	}
	return r
}

func (r *mcpReply) text() (text string) {
	for _, block := range r.Result.Content {
		text += block.Text + "\n"
	}
	return text
}

// is requires a state, and that anything but the target's answer is an error.
func (r *mcpReply) is(state record.State, words ...string) *mcpReply {
	r.t.Helper()
	if r.Result.Meta.State != state || r.Result.Meta.ID == "" {
		r.t.Fatalf("want a result that is %s, got %.2000s", state, r.raw)
	}
	if state != record.Executed && state != record.Withdrawn && !r.Result.IsError {
		r.t.Errorf("isError is missing from %s", r.raw)
	}
	harness.Contains(r.t, r.text(), words...)
	return r
}

// id returns the arguments for the tools that wait and withdraw.
func (r *mcpReply) id() string { return fmt.Sprintf(`{"id":%q}`, r.Result.Meta.ID) }

// held returns the pending action as an approver sees it.
func (r *mcpReply) held(s *harness.Sidecar) *harness.Action {
	r.t.Helper()
	r.is(record.Pending, "NOT DONE YET", "Do not call this tool again", "countersign_wait with "+r.id())
	return s.Person("audrey").Get("/v1/actions/" + r.Result.Meta.ID).Is(record.Pending)
}

// A toolCaller makes one call, with arguments in JSON.
type toolCaller func(tool, arguments string) *mcpReply

// see follows a call to its end, as a model is told to.
func (call toolCaller) see(r *mcpReply) *mcpReply {
	r.t.Helper()
	harness.Eventually(r.t, "the call's end", func() bool {
		if r.Result.Meta.ID != "" && !r.Result.Meta.State.Over() {
			r = call("countersign_wait", r.id())
		}
		return r.Result.Meta.State.Over() || r.Result.Meta.ID == ""
	})
	return r
}

func (call toolCaller) finish(tool, arguments string) *mcpReply {
	return call.see(call(tool, arguments))
}

// A piped is a program that is spoken to in lines.
type piped struct {
	t   *testing.T
	in  io.WriteCloser
	out *os.File
	*bufio.Reader
}

// pipeTo starts a program, which must exit cleanly when its input ends.
func pipeTo(t *testing.T, cmd *exec.Cmd) *piped {
	in, err := cmd.StdinPipe()
	check(t, err)
	out, theirs, err := os.Pipe()
	check(t, err)
	defer theirs.Close()
	cmd.Stdout, cmd.Stderr = theirs, t.Output()
	check(t, cmd.Start())
	t.Cleanup(func() {
		defer out.Close()
		defer time.AfterFunc(rig.Patience, func() { _ = cmd.Process.Kill() }).Stop()
		_ = in.Close()
		check(t, cmd.Wait())
	})
	return &piped{t, in, out, bufio.NewReader(out)}
}

func (p *piped) send(line string) {
	p.t.Helper()
	_, err := io.WriteString(p.in, line+"\n")
	check(p.t, err)
}

func (p *piped) next() *mcpReply {
	p.t.Helper()
	check(p.t, p.out.SetReadDeadline(time.Now().Add(rig.Patience)))
	line, err := p.ReadString('\n')
	check(p.t, err)
	return parseReply(p.t, line)
}

func (p *piped) ask(line string) *mcpReply {
	p.t.Helper()
	p.send(line)
	return p.next()
}

// An mcpWay is how the official TypeScript client reaches the sidecar.
type mcpWay struct {
	revision string
	stdio    bool
}

var mcpWays = map[string]mcpWay{
	"2025-11-25 over HTTP": {"2025-11-25", false}, "2025-11-25 over stdio": {"2025-11-25", true},
	"2026-07-28 over HTTP": {"2026-07-28", false}, "2026-07-28 over stdio": {"2026-07-28", true},
}

type officialClient struct {
	*piped
	call toolCaller
}

func (way mcpWay) connect(t *testing.T, s *harness.Sidecar) *officialClient {
	settings := fmt.Sprintf(`"url":"http://%s/mcp","headers":{"Authorization":"Bearer %s"}`, s.At.Agents, rig.Token("bot"))
	if way.stdio {
		settings = fmt.Sprintf(`"command":%q,"args":["mcp"],"env":{"COUNTERSIGN_URL":%q,"COUNTERSIGN_TOKEN":%q,"GORACE":"atexit_sleep_ms=0"}`,
			harness.Binary(), s.At.Agents, rig.Token("bot"))
	}
	node := nodeCommand(t, "mcp-client.js")
	cmd := exec.Command(node[0], node[1:]...)
	cmd.Env = append(os.Environ(), fmt.Sprintf(`MCP_CLIENT={"revision":%q,%s}`, way.revision, settings))
	c := &officialClient{piped: pipeTo(t, cmd)}
	c.call = func(tool, arguments string) *mcpReply { return c.do("call", tool, arguments) }
	return c
}

// nodeCommand is a command line that works from any folder.
func nodeCommand(t *testing.T, script string, args ...string) []string {
	node := testtools.Node(t, "e2e/js", script)
	return append([]string{node.Path, node.Dir + "/" + script}, args...)
}

func (c *officialClient) do(command, tool, arguments string) *mcpReply {
	c.t.Helper()
	return c.ask(fmt.Sprintf(`{"command":%q,"params":{"name":%q,"arguments":%s}}`, command, tool, arguments))
}

// tool returns a tool as the client last heard of it, or the zero value.
func (c *officialClient) tool(name string) listedTool {
	tools := c.do("tools", "", "{}").Result.Tools
	if i := slices.IndexFunc(tools, func(tool listedTool) bool { return tool.Name == name }); i >= 0 {
		return tools[i]
	}
	return listedTool{}
}

func (c *officialClient) awaitTool(name string, offered bool) {
	c.t.Helper()
	harness.Eventually(c.t, fmt.Sprint(name, " being offered to become ", offered), func() bool { return c.tool(name).Name == name == offered })
}

// toolCall is a request as written, for what JavaScript cannot say.
func toolCall(id int, tool, arguments string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":%q,"arguments":%s}}`, id, tool, arguments)
}

// postMCP sends one message as bot, with pairs of further headers. Its status is 0 if there was no answer.
func postMCP(ctx context.Context, s *harness.Sidecar, message string, headers ...string) (status int, body string) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+s.At.Agents+"/mcp", strings.NewReader(message))
	if err != nil {
		return 0, err.Error()
	}
	headers = append([]string{"Authorization", "Bearer " + rig.Token("bot"), "Content-Type", "application/json", "Accept", "application/json, text/event-stream"}, headers...)
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	request.Host, request.Close = request.Header.Get("Host"), true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, string(answer)
}

// plainCaller gives every request the same id, which must not make one a repeat of another.
func plainCaller(t *testing.T, s *harness.Sidecar, headers ...string) toolCaller {
	return func(tool, arguments string) *mcpReply {
		_, body := postMCP(t.Context(), s, toolCall(1, tool, arguments), headers...)
		return parseReply(t, body)
	}
}
