package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/sidecar/record"
)

func TestPinAndReadBackOverSSH(t *testing.T) {
	s, host := withHost(t, `
read := {"argv": ["cat", input.arguments.argv[1]]} if input.arguments.argv[0] in {"tee", "true"}
allow contains "all" if input.operation == "ssh.exec"
ask contains {"reason": "it writes"} if input.arguments.argv[0] == "tee"
pin contains {"name": "the file", "read": read, "fields": ["/stdout"]}
verify := {"read": read, "expect": {"/stdout": "new"}, "within": "1ms"}`)
	bot, file := s.Start().Agent("bot"), host.Path("file")
	write := command("tee", file)
	write.Arguments.Stdin = "new"

	overtaken := approved(t, s, write.OnRequest())
	bot.Propose(command("sh", "-c", `printf old > "$0"`, file)).Is(record.Executed)
	harness.Contains(t, bot.Await(overtaken).Is(record.Stale).Next, `/stdout was "" and is now "old"`)
	effectOf(t, s, bot.Propose(command("true", file)).Is(record.Executed), record.Contradicted)
	equal(t, "the effect", approveAndRun(t, s, pending(t, s, write)).Effect, record.Confirmed)
	equal(t, "the file", host.Read("file"), "new")
}

// counterServer is an MCP server whose tool "raise" adds one to what "read" gives, and whose "pretend" does not.
func counterServer(t *testing.T, n *atomic.Int64) *rig.Target {
	server := sdk.NewServer(&sdk.Implementation{Name: "counter", Version: "1"}, nil)
	for name, step := range map[string]int64{"read": 0, "raise": 1, "pretend": 0} {
		sdk.AddTool(server, &sdk.Tool{Name: name}, func(context.Context, *sdk.CallToolRequest, struct{}) (*sdk.CallToolResult, any, error) {
			return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: fmt.Sprintf(`{"n":%d}`, n.Add(step))}}}, nil, nil
		})
	}
	listener := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, nil))
	t.Cleanup(listener.Close)
	return &rig.Target{MCP: &rig.MCP{URL: listener.URL}}
}

func TestPinAndReadBackOverMCP(t *testing.T) {
	t.Parallel()
	var n atomic.Int64
	counter := counterServer(t, &n)
	s := harness.New(t)
	s.Config.Targets["counter"] = counter
	s.SetRules(`
read := {"tool": "read", "json": {}} if input.arguments.tool != "read"
allow contains "harmless" if input.arguments.tool in {"read", "pretend"}
pin contains {"name": "the counter", "read": read, "fields": ["/json/n"]}
verify := {"read": read, "expect": {"/json/n": 2}, "within": "1ms"}`)
	bot := s.Start().Agent("bot")
	call := func(tool string) *harness.Reply {
		return bot.Do(http.MethodPost, "/v1/actions?wait=0s", strings.NewReader(`{"task_id":"t","target":"counter","arguments":{"tool":"`+tool+`","json":{}}}`))
	}

	overtaken := call("raise").Is(record.Pending)
	n.Store(1)
	s.Person("lee").Approve(overtaken)
	harness.Contains(t, bot.Await(overtaken).Is(record.Stale).Next, "/json/n was 0 and is now 1")
	effectOf(t, s, call("pretend").Is(record.Executed), record.Contradicted)
	equal(t, "the effect", approveAndRun(t, s, call("raise").Is(record.Pending)).Effect, record.Confirmed)
	equal(t, "the counter", n.Load(), 2)
}
