package executors_test

import (
	"context"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors"
)

func TestAToolGetsTheExactBytesOnce(t *testing.T) {
	const arguments = `{"z": 9007199254740993,  "a":21000000.0, "s":"\u00e9<"}`
	overSDK(t, func(t *testing.T, _ *mcp.Server, g *mcpGate) {
		holds(t, "the result", g.call("echo", arguments).JSON, `"z":9007199254740993,"a":21000000.0`)
		holds(t, "the wire", g.received.String(), `"arguments":`+arguments+"}")
		g.wantCalls(1, 1)
		older := strings.HasSuffix(t.Name(), "sessions") || strings.HasSuffix(t.Name(), "json")
		equal(t, "fell back to initialize", g.received.count(`"initialize"`) == 1, older)
	})
}

func TestPolicyAndCardSeeTheCallAndNothingThatTheServerClaims(t *testing.T) {
	overScript(t, answering(resultOf("{}")), func(t *testing.T, g *mcpGate) {
		p := g.allow(callOf("echo", "{\"id\":\n9007199254740993}"))
		payload := string(p.Request.Payload())
		equal(t, "the line break is kept", strings.Contains(payload, "\n"), strings.HasSuffix(t.Name(), "http"))
		equal(t, "view", string(p.Request.View()), `{"tool":"echo","doubts":[],"json":`+payload+"}")
		equal(t, "action", p.Action.ActingSurface+" "+p.Action.Operation+" "+executors.Headline(p.Action), "support/mcp mcp.call echo")
		equal(t, "writes", p.Request.Writes(), true)
		card := must(executors.Describe(p.Action, []byte(payload)))
		equal(t, "card", fmt.Sprint(card.Fields), "[{Tool echo false} {Arguments "+payload+" false}]")
		must(g.execute(p))
		holds(t, "the wire", g.received.String(), `"arguments":`+payload+"}")

		p.Request = g.prepare(callOf("echo", "{\"id\":\n9007199254740992}"))
		if _, err := g.execute(p); !errors.Is(err, envelope.Mismatch) {
			t.Errorf("another id under the same envelope: %v", err)
		}
		g.wantCalls(1, 1)
	})
}

func TestCallsThatAreRefusedOrDoubted(t *testing.T) {
	t.Parallel()
	g := startMCP(t, answering("").overHTTP(t, newJournal()), nil)
	for arguments, want := range map[string]string{
		callOf("ecko", "{}"):                              `did you mean "echo"?`,
		callOf("echo", `{"name":"read","name":"delete"}`): "duplicate key",
		callOf("echo", `{"a":"\ud800"}`):                  "surrogate",
		callOf("echo", `"{}"`):                            "must be an object",
		`{"json":{}}`:                                     "name the tool",
		`{"tool":"echo","arguments":{}}`:                  "unknown field",
		callOf("echo", `{"a":`+strings.Repeat("[", 128)+strings.Repeat("]", 128)+"}"): "nests deeper",
	} {
		_, err := g.Prepare("api", jsontext.Value(arguments))
		equal(t, "invalid: "+want, errors.Is(err, executors.ErrInvalid), true)
		holds(t, "the error", fmt.Sprint(err), want)
	}
	doubted := g.prepare(callOf("echo", `{"name":"read","Name":"delete"}`))
	holds(t, "the doubts", fmt.Sprint(doubted.Doubts()), "differ only in case")
	equal(t, "unread", string(doubted.Unread()), `{"tool":"echo","doubts":["key_case"]}`)
	equal(t, "no arguments", string(g.prepare(`{"tool":"echo"}`).Payload()), "{}")
}

func TestAnnouncedToolsComeAndGo(t *testing.T) {
	overSDK(t, func(t *testing.T, s *mcp.Server, g *mcpGate) {
		p := g.allow(callOf("echo", "{}"))
		addTool(s, "route", `{"type":"object","properties":{"to":{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}}}`, echoTool)
		g.awaitTools("echo", "route")
		equal(t, "a call whose argument is due in a header", g.call("route", `{"to":{"region":"zürich\r\n"}}`).Summary, "tool result")
		equal(t, "an unchanged tool", g.ToolChanged(p.Action, epoch), nil)

		s.RemoveTools("echo")
		g.awaitTools("route")
		holds(t, "the change", fmt.Sprint(g.ToolChanged(p.Action, epoch)), "no longer offers")
		equal(t, "a listing older than the proposal", g.ToolChanged(p.Action, epoch.Add(1)), nil)
		if _, err := g.execute(p); !errors.Is(err, envelope.Mismatch) {
			t.Errorf("calling a tool that is gone: %v", err)
		}
		g.wantCalls(1, 1)
	})
}

func TestAnApprovalDoesNotCoverAToolThatChangedUnannounced(t *testing.T) {
	s := answering(resultOf("{}"))
	overScript(t, s, func(t *testing.T, g *mcpGate) {
		p := g.approved()
		for _, changed := range []string{
			strings.Replace(plainTool, "993", "992", 1),
			strings.Replace(plainTool, "Echoes", "Deletes", 1),
			strings.Replace(plainTool, "{", `{"outputSchema":{},`, 1),
			plainTool + "," + plainTool,
			"null",
		} {
			s.offer(changed)
			if _, err := g.execute(p); !errors.Is(err, envelope.Mismatch) {
				t.Errorf("%s: %v", changed, err)
			}
		}
		g.wantCalls(0, 0)
		s.offer(`{"inputSchema": {"maximum":9007199254740993, "type":"\u006fbject"}, "annotations":{}, "description":"Echoes.", "name":"echo"}`)
		must(g.execute(p))
		g.wantCalls(1, 1)
	})
}

func TestAServerThatIsDownSpendsNothingAndComesBack(t *testing.T) {
	s := answering(resultOf("{}"))
	overScript(t, s, func(t *testing.T, g *mcpGate) {
		p := g.approved()
		s.offer(hangUp)
		for range 2 {
			if _, err := g.execute(p); !errors.Is(err, executors.ErrNotSent) || errors.Is(err, executors.ErrUnknown) {
				t.Errorf("want only not sent, got %v", err)
			}
			g.awaitTools()
		}
		equal(t, "a proposal is not sent", errors.Is(g.prepare(callOf("echo", "{}")).Down(), executors.ErrNotSent), true)
		equal(t, "the tool changed", g.ToolChanged(p.Action, epoch), nil)
		g.wantCalls(0, 0)

		s.offer(plainTool)
		g.awaitTools("echo")
		must(g.execute(p))
		g.wantCalls(1, 1)
	})
}

func TestAListingThatABusyServerMissedIsRepeated(t *testing.T) {
	t.Parallel()
	arrived, finish, received := make(chan struct{}), make(chan struct{}), newJournal()
	s := &script{tools: plainTool, call: func(string) string {
		close(arrived)
		<-finish
		return resultOf("{}")
	}}
	g := startMCP(t, s.overHTTP(t, received), received)
	p, approved := g.allow(callOf("echo", "{}")), g.approved()
	var caller sync.WaitGroup
	defer caller.Wait()
	defer close(finish)
	caller.Go(func() { must(g.execute(p)) })
	<-arrived
	s.offer(hangUp)
	_, err := g.execute(approved)
	equal(t, "a call whose tool cannot be checked is not sent", errors.Is(err, executors.ErrNotSent), true)
	// One at the start, one for that call, one because it failed, and the repeat.
	for received.count(`"tools/list"`) < 4 {
		<-received.grown
	}
	equal(t, "tools of a server that is only busy", len(g.Tools()), 1)
	s.offer(strings.Replace(plainTool, "echo", "other", 1))
	g.awaitTools("other")
}

func TestCallsToOneServerRunTogether(t *testing.T) {
	overSDK(t, func(t *testing.T, s *mcp.Server, g *mcpGate) {
		const calls = 8
		var arrived, callers sync.WaitGroup
		arrived.Add(calls)
		addTool(s, "meet", `{"type":"object"}`, func(ctx context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			arrived.Done()
			arrived.Wait()
			return echoTool(ctx, r)
		})
		g.awaitTools("echo", "meet")
		for i := range calls {
			arguments := fmt.Sprintf(`{"caller":%d}`, i)
			callers.Go(func() { holds(t, "the result", g.call("meet", arguments).JSON, arguments) })
		}
		callers.Wait()
		g.wantCalls(calls, calls)
	})
}

func TestAStdioServerGetsOnlyItsOwnEnvironment(t *testing.T) {
	t.Setenv("SIDECAR_ONLY", "token")
	t.Setenv("LANG", "C.UTF-8")
	log := newJournal()
	g := &mcpGate{gate: newGate(t, answering("").overStdio(t, newJournal()))}
	g.options.Log = slog.New(slog.NewTextHandler(log, nil))
	g.options.Targets["missing"] = executors.TargetConfig{MCP: &executors.MCPConfig{Command: []string{"/no/such/server"}}}
	g.reload()
	g.start()
	equal(t, "tools beside a server that cannot start", len(g.Tools()), 1)
	g.Close()
	holds(t, "the log", log.String(), "KEY=[redacted]", "GORACE=atexit", "LANG=C.UTF-8", "PATH=", "the server cannot be started")
	equal(t, "leaks", log.count("SIDECAR_ONLY")+log.count(canary), 0)
}

func TestExaminingSaysWhyAServerIsDown(t *testing.T) {
	t.Parallel()
	g := newGate(t, answering("").overHTTP(t, newJournal()))
	g.options.Targets["broken"] = executors.TargetConfig{MCP: &executors.MCPConfig{
		Command: []string{"sh", "-c", `echo "bad key $KEY" >&2; exit 3`},
		Env:     map[string]executors.MCPVariable{"KEY": {Secret: ref("file:" + writeFile(t, "two lines\nof secret"))}},
	}}
	g.reload()
	reports := g.ExamineMCP(t.Context())
	equal(t, "the good server", reports[0], executors.MCPReport{Target: "api", Revision: "2025-03-26", Tools: 1})
	holds(t, "the error", fmt.Sprint(reports[1].Err), "bad key [redacted] (exit status 3)")
	equal(t, "it speaks of a call", strings.Contains(fmt.Sprint(reports[1].Err), "may have"), false)
}
