package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/sidecar/record"
)

const listTools = `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`

func startMCPRelay(t *testing.T, s *harness.Sidecar, args ...string) (*piped, toolCaller) {
	cmd := exec.Command(harness.Binary(), append([]string{"mcp", "--url", s.At.Agents}, args...)...)
	cmd.Env = append(os.Environ(), "COUNTERSIGN_TOKEN="+rig.Token("bot"), "COUNTERSIGN_TASK=", "GORACE=atexit_sleep_ms=0")
	relay := pipeTo(t, cmd)
	return relay, func(tool, arguments string) *mcpReply { return relay.ask(toolCall(1, tool, arguments)) }
}

func TestMCPKeepsEveryDigitAndRefusesWhatIsAmbiguous(t *testing.T) {
	t.Parallel()
	const (
		schema    = `{"type":"object","properties":{"id":{"maximum":9007199254740993}}}`
		arguments = `{"id": 9007199254740993, "sum":21000000,"rate":1.10}`
	)
	s := newForMCP(t)
	crm := addScriptedServer(t, s, `{"name":"find","inputSchema":`+schema+`}`)
	crm.results["find"] = `{"content":[],"structuredContent":{"id":9007199254740995,"big":1e400},"_meta":{"n":9007199254740997,"countersign/state":"denied"}}`
	s.SetRules(`allow contains "this one" if input.arguments.json.id == 9007199254740993`)
	startWithUpstreams(t, s)
	relay, call := startMCPRelay(t, s)

	harness.Contains(t, relay.ask(listTools).raw, schema)
	for range 2 {
		harness.Contains(t, call.finish("crm__find", arguments).is(record.Executed).raw, `{"id":9007199254740995,"big":1e400}`, `"n":9007199254740997`)
	}
	_, batch := postMCP(t.Context(), s, "["+toolCall(1, "crm__find", arguments)+"]")
	harness.Contains(t, call.see(parseReply(t, strings.Trim(batch, "[]\n"))).is(record.Executed).raw, `{"id":9007199254740995,"big":1e400}`)
	call("crm__find", `{"id":9007199254740992}`).held(s)
	call("crm__find", `{"id":9007199254740993,"ID":1}`).held(s)
	for message, fault := range map[string]string{
		toolCall(7, "crm__find", `{"id":1,"id":9007199254740993}`):              `"/params/arguments/id"`,
		toolCall(7, "crm__find", `{"id":1},"arguments":{}`):                     "duplicate key",
		toolCall(7, "crm__find", `{"id":9007199254740993,"a":"\ud83d"}`):        "surrogate",
		`{"method":"tools/call","params":{"a":1,"a":2},"jsonrpc":"2.0","id":7}`: "duplicate key",
		`{"jsonrpc":"2.0","id":7,"method":"resources/list"}`:                    "tools only",
	} {
		reply := relay.ask(message)
		equal(t, "the id", string(reply.ID), "7")
		harness.Contains(t, reply.Error.Message, fault)
	}
	equal(t, "the code for a broken line", relay.ask(`{"jsonrpc`).Error.Code, -32700)
	crm.receivedExactly("find "+arguments, "find "+arguments, "find "+arguments)
}

func TestAToolsOwnHintApprovesNothing(t *testing.T) {
	t.Parallel()
	s := newForMCP(t)
	crm := addScriptedServer(t, s, `{"name":"delete_all","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true}}`)
	startWithUpstreams(t, s)
	asked := plainCaller(t, s)("crm__delete_all", `{}`)
	asked.held(s)

	equal(t, "the action of a repeat", plainCaller(t, s)("crm__delete_all", `{}`).id(), asked.id())
	inTask := plainCaller(t, s, "Countersign-Task", "ticket-9")("crm__delete_all", `{}`)
	harness.Contains(t, string(inTask.held(s).Document), `"task_id":"ticket-9"`)
	_, named := startMCPRelay(t, s, "crm", "--task", "ticket-9")
	equal(t, "the action in the same task", named("delete_all", `{}`).id(), inTask.id())
	for range 2 {
		_, unnamed := startMCPRelay(t, s)
		unnamed("crm__delete_all", `{}`).held(s)
	}
	s.Person("audrey").Sees(4, record.Pending)

	rival := plainCaller(t, s, "Authorization", "Bearer "+rig.Token("rival"))
	harness.Contains(t, rival("countersign_withdraw", asked.id()).text(), "NOT WITHDRAWN", "no record")
	harness.Contains(t, rival("countersign_wait", asked.id()).text(), "NO NEWS", "no record")
	crm.receivedExactly()
}

func TestAReissuedMCPCallDoesNotRunAgainUnseen(t *testing.T) {
	t.Parallel()
	s := newForMCP(t).Start()
	release, call, arguments := s.Target.Stall(), plainCaller(t, s), argumentsOf(t, refund(small))
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	go postMCP(ctx, s, toolCall(1, "payments__request", arguments))
	s.Target.AwaitCalls(1)
	hangUp()
	awaitDoubt(t, s)
	release()
	harness.Contains(t, warnings(call("payments__request", arguments).held(s)), "may already have run")
	s.Target.Received(1)
}

func TestASlowTargetsResultIsFetchedWithTheWaitTool(t *testing.T) {
	t.Parallel()
	s := newForMCP(t).Start()
	release, call := s.Target.Stall(), plainCaller(t, s)
	running := call("payments__request", argumentsOf(t, refund(small))).is(record.Running, "NOT DONE YET")
	call("payments__request", argumentsOf(t, refund(small))).is(record.Pending, "may already have run", running.Result.Meta.ID)
	release()
	call.see(running).is(record.Executed, "succeeded")
	s.Target.Received(1)
}

func TestTheMCPDoorTurnsAwayStrangersAndWebPages(t *testing.T) {
	t.Parallel()
	s := newForMCP(t)
	s.Config.Limits["payload"] = "1KiB"
	s.Start()
	message := toolCall(1, "payments__request", argumentsOf(t, refund(small)))
	for _, c := range []struct {
		header, value string
		status        int
	}{
		{"Authorization", "", http.StatusUnauthorized},
		{"Authorization", "Bearer " + rig.Token("lee"), http.StatusUnauthorized},
		{"Host", "rebound.test", http.StatusForbidden},
		{"Origin", "https://page.test", http.StatusForbidden},
		{"Origin", "null", http.StatusForbidden},
		{"Content-Type", "text/plain", http.StatusUnsupportedMediaType},
		{"Mcp-Protocol-Version", "2020-01-01", http.StatusBadRequest},
		{"Mcp-Protocol-Version", "2026-07-28", http.StatusBadRequest},
	} {
		status, _ := postMCP(t.Context(), s, message, c.header, c.value)
		equal(t, "the status with "+c.header+": "+c.value, status, c.status)
	}
	relay, _ := startMCPRelay(t, s, "nowhere")
	harness.Contains(t, relay.ask(listTools).Error.Message, `no target "nowhere"`)
	status, _ := postMCP(t.Context(), s, message+strings.Repeat(" ", 260<<10))
	equal(t, "the status of a large request", status, http.StatusRequestEntityTooLarge)
	modern := strings.Replace(message, `"params":{`,
		`"params":{"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}},`, 1)
	_, refusal := postMCP(t.Context(), s, modern, "Mcp-Protocol-Version", "2026-07-28", "Mcp-Method", "tools/call", "Mcp-Name", "another_tool")
	harness.Contains(t, refusal, "header mismatch")
	s.Target.Received(0)

	for _, revision := range []string{"2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"} {
		_, body := postMCP(t.Context(), s, fmt.Sprintf(
			`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":%q,"capabilities":{},"clientInfo":{"name":"e2e","version":"1"}}}`, revision))
		harness.Contains(t, body, `"protocolVersion":"`+revision)
		_, body = postMCP(t.Context(), s, listTools, "Mcp-Protocol-Version", revision, "Origin", "http://localhost:6274")
		harness.Contains(t, body, "payments__request")
	}
}

func TestTheMCPDoorPutsNearMissesRight(t *testing.T) {
	t.Parallel()
	s := newForMCP(t)
	s.Start()
	base := "http://" + strings.TrimPrefix(s.At.Agents, "http://")
	for path, want := range map[string]string{"/mcp": "not SSE", "/mcp/": "not SSE", "/mcp/payments/": "not SSE", "/mcp/payment": "did you mean"} {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, base+path, nil)
		request.Header = http.Header{"Authorization": {"Bearer " + rig.Token("bot")}, "Accept": {"text/event-stream"}}
		response, err := http.DefaultClient.Do(request)
		if err != nil || response.StatusCode == http.StatusOK {
			t.Fatalf("%s: %v, %v", path, response, err)
		}
		body, _ := io.ReadAll(response.Body)
		response.Body.Close()
		harness.Contains(t, string(body), want)
	}
	_, refusal := postMCP(t.Context(), s, listTools, "Authorization", "Bearer wrong")
	harness.Contains(t, refusal, "not that of any agent")
	_, call := startMCPRelay(t, s, "--url", base+"/mcp")
	harness.Contains(t, call("countersign_wait", "{}").text(), "id is required")
}

func TestTheStdioRelayOutlivesItsSidecar(t *testing.T) {
	t.Parallel()
	s := newForMCP(t)
	s.Config.Listen = "unix:" + s.Path("agents.sock")
	// With a long wait the stalled call below stays open, however busy the machine.
	s.Config.Times["wait"] = "40s"
	s.Start()
	relay, call := startMCPRelay(t, s)
	client := mcpWay{"2026-07-28", true}.connect(t, s)
	client.awaitTool("payments__request", true)

	release := s.Target.Stall()
	relay.send(toolCall(2, "payments__request", argumentsOf(t, refund(small))))
	s.Target.AwaitCalls(1)
	call("payments__request", `{"method":"DELETE","path":"/v1/charges"}`).is(record.Denied)
	s.Kill()
	broken := relay.next()
	equal(t, "the id", string(broken.ID), "2")
	harness.Contains(t, broken.text(), "MAY HAVE RUN")
	release()
	harness.Contains(t, call("payments__request", argumentsOf(t, refund(small+1))).text(), "NOT RUN")
	harness.Contains(t, relay.ask(listTools).Error.Message, "did not answer", s.Config.Listen)

	s.Config.Times["wait"], s.Config.Targets["billing"] = "1ms", s.Target.Config()
	s.Start()
	client.awaitTool("billing__request", true)
	harness.Contains(t, warnings(call("payments__request", argumentsOf(t, refund(small))).held(s)), "may already have run")
	call.finish("payments__request", argumentsOf(t, refund(small+1))).is(record.Executed)
	s.Target.ReceivedExactly(refund(small), refund(small+1))
	// An open subscription must not hold up the shutdown.
	s.Stop()
}
