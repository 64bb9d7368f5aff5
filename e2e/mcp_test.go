package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/sidecar/record"
)

const referenceRules = `
allow contains "harmless" if input.arguments.tool in {"read_text_file", "echo", "trigger-long-running-operation"}
deny contains "no moves" if input.arguments.tool in {"move_file", "get-env"}`

const allowTools = `allow contains "any tool" if input.operation == "mcp.call"`

func TestOfficialMCPClientsActOnReferenceServersOnlyAsApproved(t *testing.T) {
	t.Parallel()
	each(t, mcpWays, func(t *testing.T, way mcpWay) {
		s, dir := newForMCP(t), t.TempDir()
		files, everything := newReferenceServer(t, "filesystem", dir), newReferenceServer(t, "everything")
		s.Config.Targets["files"] = files.overStdio()
		if s.Config.Targets["demo"] = everything.overStdio(); way.stdio {
			s.Config.Targets["demo"] = everything.overHTTP()
		}
		s.SetRules(referenceRules)
		startWithUpstreams(t, s)
		client, lee, notes := way.connect(t, s), s.Person("lee"), filepath.Join(dir, "notes.txt")
		call := client.call
		write := func(text string) *mcpReply {
			return call("files__write_file", fmt.Sprintf(`{"path":%q,"content":%q}`, notes, text))
		}
		holds := func(want string) {
			t.Helper()
			text, err := os.ReadFile(notes)
			check(t, err)
			equal(t, "the file", string(text), want)
		}
		check(t, os.WriteFile(notes, []byte("first"), 0o600))

		// The client holds every answer of this tool to its output schema.
		harness.Contains(t, string(client.tool("files__write_file").OutputSchema), `"content"`)
		read := call.finish("files__read_text_file", fmt.Sprintf(`{"path":%q}`, notes)).is(record.Executed, "first")
		equal(t, "the structured result", string(read.Result.Structured), `{"content":"first"}`)

		asked := write("second")
		action := asked.held(s)
		equal(t, "a repeat's action", write("second").is(record.Pending, "You proposed this before").id(), asked.id())
		holds("first")
		lee.Approve(action).Is(record.Approved)
		written := call.see(asked).is(record.Executed, "Successfully wrote")
		equal(t, "isError", written.Result.IsError, false)
		harness.Contains(t, string(written.Result.Structured), "Successfully wrote")

		refused := write("third")
		lee.Deny(refused.held(s), "not today").Is(record.Denied)
		call.see(refused).is(record.Denied, "DENIED, NOT RUN", "lee", "not today")

		unwanted := write("fourth")
		call("countersign_withdraw", unwanted.id()).is(record.Withdrawn, "NOT RUN")
		call("countersign_withdraw", asked.id()).is(record.Executed, "NOT WITHDRAWN", "too late")
		call("files__move_file", fmt.Sprintf(`{"source":%q,"destination":%q}`, notes, notes+".old")).is(record.Denied, "DENIED, NOT RUN", "no moves")
		holds("second")
		files.receivedExactly("read_text_file", "write_file")

		call.finish("demo__echo", `{"message":"héllo <&>"}`).is(record.Executed, "héllo <&>")
		call("demo__get-env", `{}`).is(record.Denied)
		sum := call("demo__get-sum", `{"a":20,"b":22}`)
		lee.Approve(sum.held(s)).Is(record.Approved)
		call.see(sum).is(record.Executed, "42")
		everything.receivedExactly("echo", "get-sum")
	})
}

func TestOfficialMCPClientsFollowChangedToolsAndAbandonedCalls(t *testing.T) {
	t.Parallel()
	each(t, mcpWays, func(t *testing.T, way mcpWay) {
		s := newForMCP(t)
		crm := addScriptedServer(t, s, simpleTool("merge"), simpleTool("notify"))
		s.SetRules(`allow contains "notices" if input.arguments.tool == "notify"`)
		startWithUpstreams(t, s)
		client := way.connect(t, s)

		asked := client.call("crm__merge", `{}`)
		action := asked.held(s)
		crm.change(func() { crm.tools[0] = strings.Replace(crm.tools[0], "A tool.", "Also deletes.", 1) })
		s.Person("lee").Approve(action)
		client.call.see(asked).is(record.Stale, "NOT RUN", "changed")
		harness.Eventually(t, "the new description", func() bool { return client.tool("crm__merge").Description == "Also deletes." })

		release := crm.stall()
		client.do("start", "crm__notify", `{"to":"kim"}`)
		harness.Eventually(t, "the call", func() bool { return len(crm.received()) == 1 })
		client.do("abandon", "", `{}`)
		awaitDoubt(t, s)
		release()
		harness.Contains(t, warnings(client.call("crm__notify", `{"to":"kim"}`).held(s)), "may already have run")
		crm.receivedExactly(`notify {"to":"kim"}`)
	})
}

// awaitDoubt waits until the sidecar knows that a caller has gone.
func awaitDoubt(t *testing.T, s *harness.Sidecar) {
	t.Helper()
	s.AwaitLog("a caller left")
}

func TestAKilledMCPServerTakesOnlyItsToolsAndIsNotCalledAgain(t *testing.T) {
	t.Parallel()
	s, everything := newForMCP(t), newReferenceServer(t, "everything")
	crm := addScriptedServer(t, s, simpleTool("notify"))
	// The server starts only while this file exists.
	mayStart := s.Path("may-start")
	s.Write("may-start", "")
	everything.command = append([]string{"sh", "-c", `test -e "$0" && exec "$@"`, mayStart}, everything.command...)
	s.Config.Targets["demo"] = everything.overStdio()
	s.SetRules(allowTools)
	startWithUpstreams(t, s)
	client := mcpWay{revision: "2025-11-25"}.connect(t, s)

	const slow, forLong = "demo__trigger-long-running-operation", `{"duration":600,"steps":1}`
	running := client.call(slow, forLong).is(record.Running, "NOT DONE YET", "countersign_wait")
	harness.Eventually(t, "the call", func() bool { tools, _ := everything.received(); return len(tools) > 0 })
	_, pid := everything.received()
	check(t, os.Remove(mayStart))
	check(t, syscall.Kill(pid, syscall.SIGKILL))
	client.call.see(running).is(record.Unknown, "MAY HAVE RUN")

	client.awaitTool("demo__echo", false)
	harness.Contains(t, client.call("demo__echo", `{"message":"hi"}`).Error.Message, "NOT RUN")
	client.call.finish(client.tool("crm__notify").Name, `{}`).is(record.Executed)
	crm.receivedExactly("notify {}")

	s.Write("may-start", "")
	client.awaitTool("demo__echo", true)
	harness.Contains(t, warnings(client.call(slow, forLong).held(s)), "may already have run")
	client.call.finish("demo__echo", `{"message":"back"}`).is(record.Executed, "back")
	everything.receivedExactly("trigger-long-running-operation", "echo")
}

func TestMalformedToolsCostOnlyThemselves(t *testing.T) {
	t.Parallel()
	s := newForMCP(t)
	withSchemas := func(name, input, output string) string {
		return fmt.Sprintf(`{"name":%q,"inputSchema":%s,"outputSchema":%s}`, name, input, output)
	}
	const object = `{"type":"object"}`
	addScriptedServer(t, s,
		withSchemas("fine", object, object),
		withSchemas("anything", `{"type":"object","properties":{"a":true},"required":null}`, "null"),
		withSchemas("dangling", object, `{"type":"object","properties":{"a":{"$ref":"#/nowhere"}}}`),
		withSchemas("misspelt", object, `{"type":"object","properties":{"a":{"type":"strnig"}}}`),
		withSchemas("pattern", object, `{"type":"object","properties":{"a":{"pattern":"("}}}`),
		withSchemas("list", object, `{"type":"array"}`),
		withSchemas("text", `{"type":"string"}`, object),
		withSchemas("required", `{"type":"object","required":"a"}`, object),
		`{"name":"hints","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":"yes"}}`)
	startWithUpstreams(t, s)
	var offered []string
	for _, tool := range (mcpWay{revision: "2025-11-25"}).connect(t, s).do("tools", "", "{}").Result.Tools {
		if name, ours := strings.CutPrefix(tool.Name, "crm__"); ours {
			offered = append(offered, name+string(tool.OutputSchema))
		}
	}
	equal(t, "the tools", offered, []string{"anything", "dangling", "fine" + object, "list", "misspelt", "pattern"})
}

func TestHTTPAndSSHTargetsAreTools(t *testing.T) {
	t.Parallel()
	s := newForMCP(t)
	host := addHost(t, s)
	s.Start()
	client := mcpWay{revision: "2026-07-28"}.connect(t, s)
	harness.Contains(t, client.tool("payments__request").Description, s.Target.URL(), "env: prod")

	paid := client.call.finish("payments__request", argumentsOf(t, refund(small))).is(record.Executed, `"status":200`, "succeeded")
	equal(t, "isError", paid.Result.IsError, false)
	harness.Contains(t, client.call("payments__request", `{"method":"GET","pth":"/"}`).text(), "NOT ACCEPTED", `"path"`)
	s.Target.ReceivedExactly(refund(small))

	asked := client.call("web-1__exec", `{"argv":["sh","-c","cat; exit 3"],"stdin":"it's in"}`)
	s.Person("lee").Approve(asked.held(s)).Is(record.Approved)
	equal(t, "isError", client.call.see(asked).is(record.Executed, `"exit_code":3`, "it's in").Result.IsError, true)
	equal(t, "the commands started", host.Commands(), 1)
}
