package e2e

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/sidecar/record"
)

var overloadFigures = flag.Bool("overload", false, "measure the figures of docs/limits.md, on Linux")

// A mob is connections of bot that each send requests, one after the other.
type mob struct {
	stop     func()
	mu       sync.Mutex
	statuses map[int]int
}

// newMob sends to path until it is stopped. body gets a number that no other request has.
func newMob(t *testing.T, s *harness.Sidecar, connections int, path string, body func(n int) net.Buffers) *mob {
	ctx, cancel := context.WithCancel(t.Context())
	var all sync.WaitGroup
	m := &mob{statuses: map[int]int{}, stop: func() { cancel(); all.Wait() }}
	for first := range connections {
		all.Go(func() {
			for n := first; ctx.Err() == nil; {
				conn, err := net.Dial("tcp", s.At.Agents)
				if err != nil {
					t.Error(err)
					return
				}
				unwatch := context.AfterFunc(ctx, func() { _ = conn.Close() })
				for answers := bufio.NewReader(conn); err == nil; n += connections {
					err = m.send(conn, answers, path, body(n))
				}
				unwatch()
				_ = conn.Close()
			}
		})
	}
	return m
}

func (m *mob) send(conn net.Conn, answers *bufio.Reader, path string, body net.Buffers) error {
	length := 0
	for _, part := range body {
		length += len(part)
	}
	kind := "application/json"
	if strings.HasPrefix(path, "/proxy/") {
		kind = "text/plain"
	}
	head := fmt.Appendf(nil, "POST %s HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\nContent-Type: %s\r\nCountersign-Wait: 5m\r\nContent-Length: %d\r\n\r\n", path, rig.Token("bot"), kind, length)
	if _, err := new(append(net.Buffers{head}, body...)).WriteTo(conn); err != nil {
		return err
	}
	answer, err := http.ReadResponse(answers, nil)
	if err != nil {
		return err
	}
	defer answer.Body.Close()
	_, err = io.Copy(io.Discard, answer.Body)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.statuses[answer.StatusCode]++
	return err
}

func TestOverloadFigures(t *testing.T) {
	if !*overloadFigures {
		t.Skip("run it with -overload")
	}
	sink := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	defer sink.Close()
	payload := []byte(strings.Repeat("x", 10<<20-20))
	numbered := func(before string, middle []byte, after string) func(int) net.Buffers {
		return func(n int) net.Buffers { return net.Buffers{fmt.Append(nil, before, n), middle, []byte(after)} }
	}
	proposal := func(path string, size int) func(int) net.Buffers {
		return numbered(`{"task_id":"t","target":"payments","arguments":{"method":"POST","path":"`+path+`","body":"`, payload[:size], `"}}`)
	}
	for _, c := range []struct {
		name        string
		connections int
		path        string
		body        func(int) net.Buffers
	}{
		{"quiet", 0, "", nil},
		{"flood", 500, "/proxy/payments/flood", numbered("", nil, "")},
		{"proxy uploads", 50, "/proxy/payments/upload", numbered("", payload, "")},
		{"API uploads", 50, "/v1/actions", proposal("/upload", len(payload))},
		{"proxy waiters with 4 MiB", 50, "/proxy/payments/asked", numbered("", payload[:4<<20], "")},
		{"API waiters with 4 MiB", 50, "/v1/actions?wait=5m", proposal("/asked", 4<<20)},
		{"MCP waiters with 4 MiB", 50, "/mcp", numbered(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"payments__request",`+
			`"arguments":{"method":"POST","path":"/asked","body":"`, payload[:4<<20], `"}}}`)},
		{"waiters", 2500, "/v1/actions?wait=5m", func(n int) net.Buffers { return proposal("/asked", 0)(n % 50) }},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := limitedTo(t, map[string]string{})
			s.Config.Log["level"], s.Payments().HTTP.URL = "info", sink.URL
			m := newMob(t, s.Start(), c.connections, c.path, c.body)
			var actions, votes []time.Duration
			time.Sleep(time.Second)
			for n, start := 0, time.Now(); time.Since(start) < 8*time.Second; n++ {
				asked := s.Agent("rival").Propose(textOf("/asked", n)).Is(record.Pending)
				began := time.Now()
				s.Person("lee").Deny(asked, "no").Is(record.Denied)
				voted := time.Now()
				s.Agent("rival").Propose(get("/rival")).Is(record.Executed)
				votes, actions = append(votes, voted.Sub(began)), append(actions, time.Since(voted))
				time.Sleep(20 * time.Millisecond)
			}
			status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.PID()))
			check(t, err)
			m.stop()
			spread := func(all []time.Duration) string {
				slices.Sort(all)
				return fmt.Sprintf("p50 %.1f ms, p99 %.1f ms", all[len(all)/2].Seconds()*1e3, all[len(all)*99/100].Seconds()*1e3)
			}
			t.Logf("bot's answers %v; rival's action %s; a vote %s; %s", m.statuses, spread(actions), spread(votes),
				strings.Fields(strings.Join(regexp.MustCompile(`Vm(HWM|RSS).*`).FindAllString(string(status), -1), " ")))
		})
	}
}
