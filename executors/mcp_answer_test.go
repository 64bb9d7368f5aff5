package executors_test

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/executors"
)

func TestEveryAnswerBecomesAValidScrubbedResult(t *testing.T) {
	long := strings.Repeat(`\"}é`, 300_000)
	answers := []struct{ message, summary, want string }{
		{resultOf(`{"n":9007199254740993,"f":1.10}`), "tool result", `{"n":9007199254740993,"f":1.10}`},
		{resultOf(`{"n":1e400,"` + canary + `":"a ` + strings.ReplaceAll(canary, "/", `\/`) + `"}`), "tool result", `{"n":1e400,"[redacted]":"a [redacted]"}`},
		{resultOf(`{"text":"cut \ud83d"}`), "tool result", "cut \uFFFD"},
		{resultOf(`{"isError":true}`), "tool error", `{"isError":true}`},
		{resultOf(`{"resultType":"input_required","requestState":"s"}`), "input required", "does not support"},
		{resultOf(`[]`), "result withheld", `"isError":true`},
		{`{"id":$ID,"error":{"code":-32602,"message":"bad ` + canary + `"}}`, "MCP error -32602", `"error":{"code":-32602,"message":"bad [redacted]"}`},
		{resultOf(`{"content":[{"type":"text","text":"` + canary + long + `"}]}`), "result cut", `"text":"[redacted]\"}é`},
		{`{"id":999,"result":{}}` + "\n" + resultOf(`{"mine":true}`), "tool result", "mine"},
	}
	s := &script{tools: strings.Replace(plainTool, "Echoes", canary, 1), call: func(arguments string) string {
		return answers[must(strconv.Atoi(strings.Trim(arguments, `{"i:}`)))].message
	}}
	overScript(t, s, func(t *testing.T, g *mcpGate) {
		holds(t, "the definition", g.Tools()[0].Definition, `"description":"[redacted]."`, "9007199254740993")
		for i, answer := range answers {
			got := g.call("echo", `{"i":`+strconv.Itoa(i)+"}")
			equal(t, "summary", got.Summary, answer.summary)
			holds(t, answer.summary, got.JSON, answer.want)
			if !got.JSON.IsValid() || len(got.JSON) > 1<<20 || bytes.Contains(got.JSON, []byte("arjtT1")) {
				t.Errorf("answer %d is not valid, bounded and scrubbed: %.300s", i, got.JSON)
			}
		}
		g.wantCalls(len(answers), len(answers))
	})
}

func TestAServerThatHangsUpOnACallSeesItOnce(t *testing.T) {
	s := &script{tools: plainTool, call: func(arguments string) string {
		if arguments != "{}" {
			return hangUp
		}
		return resultOf("{}")
	}}
	overScript(t, s, func(t *testing.T, g *mcpGate) {
		g.call("echo", "{}")
		if _, err := g.execute(g.allow(callOf("echo", `{"fatal":true}`))); !errors.Is(err, executors.ErrUnknown) {
			t.Fatalf("want unknown, got %v", err)
		}
		// Whatever would be sent again has been by the time the server is listed again.
		for g.received.count(`"tools/list"`) < 2 {
			<-g.received.grown
		}
		g.wantCalls(2, 2)
	})
}

func TestACallThatTimesOutIsUnknownAndCancelled(t *testing.T) {
	t.Parallel()
	for _, transport := range []func(testing.TB, io.Writer) executors.TargetConfig{answering("").overStdio, answering("").overHTTP} {
		received := newJournal()
		target := transport(t, received)
		g := startMCP(t, target, received)
		p := g.allow(callOf("echo", "{}"))
		// The shorter of two configs' time-outs counts, so only the call has this one.
		target.Timeout = 300 * time.Millisecond
		p.Request = must(newGate(t, target).Restore("api", p.Action.Arguments, p.Request.Payload()))
		if _, err := g.execute(p); !errors.Is(err, executors.ErrUnknown) {
			t.Fatalf("want unknown, got %v", err)
		}
		received.await(`"method":"notifications/cancelled","params":{"requestId":4}`)
		received.await(`"tools/call"`)
		g.wantCalls(1, 1)
	}
}

func TestAServersOwnRequestsAreRefused(t *testing.T) {
	const requests = `{"id":"s","method":"sampling/createMessage"}
{"id":"e","method":"elicitation/create"}
{"id":$ID,"method":"roots/list"}
{"id":"p","method":"ping"}
`
	overScript(t, answering(requests+resultOf(`{"done":true}`)), func(t *testing.T, g *mcpGate) {
		equal(t, "result", string(g.call("echo", "{}").JSON), `{"done":true}`)
		for _, reply := range []string{`"id":"s","error"`, `"id":"e","error"`, `"id":4,"error"`, `"id":"p","result":{}`} {
			g.received.await(reply)
		}
	})
}

func TestAStatusIsAnAnswerOnlyIfNoGatewayCouldHaveMadeItUp(t *testing.T) {
	t.Parallel()
	var status atomic.Int32
	received := newJournal()
	g := startMCP(t, overHTTP(t, received, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reply, _ := answering("").reply(must(io.ReadAll(r.Body)))
		if reply == "" && status.Load() != 0 {
			w.Header().Set("Location", r.RequestURI)
			w.WriteHeader(int(status.Load()))
		}
		_, _ = io.WriteString(w, reply)
	})), received)
	for code, answered := range map[int32]bool{307: true, 401: true, 429: true, 202: false, 502: false, 504: false} {
		status.Store(code)
		if result, err := g.execute(g.allow(callOf("echo", "{}"))); answered {
			equal(t, "summary", must(result, err).Capture(1<<20).Summary, "HTTP "+strconv.Itoa(int(code)))
		} else if !errors.Is(err, executors.ErrUnknown) {
			t.Errorf("HTTP %d: want unknown, got %v", code, err)
		}
	}
	g.wantCalls(6, 6)
}

func TestAServerThatExitsOnDiscoveryIsStartedAgain(t *testing.T) {
	t.Parallel()
	g := startMCP(t, overStdio(t, func(conn net.Conn) {
		in := bufio.NewReader(conn)
		if first, _ := in.ReadString('\n'); strings.Contains(first, `"initialize"`) {
			answering("").converse(io.MultiReader(strings.NewReader(first), in), conn)
		}
	}), nil)
	equal(t, "tools", len(g.Tools()), 1)
}
