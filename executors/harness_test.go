package executors_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors"
	"github.com/countersign-dev/countersign/internal/secretref"
)

const (
	canary = "sk_live/4eC39+HqLy&jWD=arjtT1zdp7dc"
	get    = `{"method":"GET","path":"/v1/items"}`
	post   = `{"method":"POST","path":"/v1/refunds","body":"{\"amount\":5}"}`
)

var epoch = time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A call is a request as the target received it.
type call struct {
	method, uri, host, body string
	header                  http.Header
	tls                     *tls.ConnectionState
}

// A server is a real loopback target that remembers what reached it.
type server struct {
	*httptest.Server
	connections atomic.Int32
	// closed gets a value whenever a connection has ended.
	closed chan struct{}

	mu    sync.Mutex
	calls []call
}

func newServer(t *testing.T, answer http.HandlerFunc) *server {
	s := &server{closed: make(chan struct{}, 1000)}
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		s.mu.Lock()
		s.calls = append(s.calls, call{r.Method, r.RequestURI, r.Host, string(body), r.Header, r.TLS})
		s.mu.Unlock()
		answer(w, r)
	}))
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			s.connections.Add(1)
		case http.StateClosed:
			s.closed <- struct{}{}
		}
	}
	t.Cleanup(s.Close)
	return s
}

func serve(t *testing.T, answer http.HandlerFunc) *server {
	s := newServer(t, answer)
	s.Start()
	return s
}

func serveTLS(t *testing.T, answer http.HandlerFunc) *server {
	s := newServer(t, answer)
	s.StartTLS()
	return s
}

// overBoth runs a test against a plain target and against one with a private CA.
func overBoth(t *testing.T, answer http.HandlerFunc, test func(*testing.T, *server, *gate)) {
	for name, start := range map[string]func(*testing.T, http.HandlerFunc) *server{"plain": serve, "tls": serveTLS} {
		t.Run(name, func(t *testing.T) {
			s := start(t, answer)
			test(t, s, newGate(t, s.target(t)))
		})
	}
}

func ok(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok") }

func (s *server) received() []call {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.calls)
}

func (s *server) want(t *testing.T, calls, connections int) {
	t.Helper()
	if gotCalls, gotConnections := len(s.received()), int(s.connections.Load()); gotCalls != calls || gotConnections != connections {
		t.Fatalf("the target saw %d calls on %d connections, want %d on %d", gotCalls, gotConnections, calls, connections)
	}
}

func (s *server) caPEM() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw}))
}

func (s *server) target(t *testing.T) executors.TargetConfig {
	c := bearerTarget(t, s.URL)
	if s.TLS != nil {
		c.HTTP.CA = writeFile(t, s.caPEM())
	}
	return c
}

// serveRaw answers each connection's first request head with bytes of its own choosing.
func serveRaw(t *testing.T, answer func(net.Conn, *http.Request)) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				if request, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
					answer(conn, request)
				}
			}()
		}
	}()
	return "http://" + listener.Addr().String()
}

// replying is a gate before a target that sends response and hangs up.
func replying(t *testing.T, response string) *gate {
	return newGate(t, bearerTarget(t, serveRaw(t, func(conn net.Conn, _ *http.Request) { _, _ = io.WriteString(conn, response) })))
}

func writeFile(t testing.TB, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func ref(text string) secretref.Ref { return must(secretref.Parse(text, "")) }

func bearerTarget(t testing.TB, url string) executors.TargetConfig {
	t.Setenv("TARGET_KEY", canary)
	return executors.TargetConfig{
		Labels: map[string]string{"env": "prod"},
		HTTP:   &executors.HTTPConfig{URL: url, Auth: executors.HTTPAuth{Bearer: ref("env:TARGET_KEY")}},
	}
}

// A gate plays the lifecycle's part before a boundary with one target, "api".
type gate struct {
	*executors.Boundary
	t        testing.TB
	options  executors.Options
	now      time.Time
	consumed atomic.Int32
}

func newGate(t testing.TB, target executors.TargetConfig) *gate {
	g := &gate{t: t, now: epoch}
	g.options = executors.Options{
		Deployment: "support", Targets: map[string]executors.TargetConfig{"api": target},
		Keys: envelope.NewKeyring(nil), Now: func() time.Time { return g.now },
	}
	g.reload()
	return g
}

func (g *gate) reload() {
	g.Boundary = must(executors.New(g.options))
	g.t.Cleanup(g.Close)
}

func (g *gate) prepare(arguments string) *executors.Request {
	return must(g.Prepare("api", jsontext.Value(arguments)))
}

func (g *gate) seal(request *executors.Request, approval *envelope.Approval) executors.Presentation {
	a := &envelope.Action{
		TaskID: "task", Actor: "bot", PolicyID: "policy", Nonce: envelope.NewNonce(),
		ExpiresAt: envelope.At(g.now.Add(time.Hour)), Approval: approval,
	}
	request.Bind(a)
	claims := envelope.NewClaims("support", a, digestOf(a), []envelope.Approver{{Rule: "test"}}, g.now, time.Minute)
	return executors.Presentation{Envelope: g.options.Keys.IssueLocal(claims), Action: a, PolicyID: a.PolicyID, Request: request}
}

func digestOf(a *envelope.Action) envelope.Digest {
	_, digest, err := a.Canonical()
	return must(digest, err)
}

func (g *gate) allow(arguments string) executors.Presentation {
	return g.seal(g.prepare(arguments), nil)
}

func (g *gate) consume(context.Context, *envelope.Claims) (time.Time, error) {
	g.consumed.Add(1)
	return g.now.Add(time.Second), nil
}

func (g *gate) execute(p executors.Presentation) (*executors.Result, error) {
	return g.Execute(context.Background(), p, g.consume)
}

// An outcome is a captured result, as the agent reads it.
type outcome struct {
	Status     int               `json:"status"`
	Headers    map[string]string `json:"headers"`
	Body       string            `json:"body"`
	BodyBase64 []byte            `json:"body_base64"`
	Truncated  bool              `json:"truncated"`
	Incomplete string            `json:"incomplete"`
}

func capture(result *executors.Result, limit int) outcome {
	var o outcome
	err := json.Unmarshal(result.Capture(limit).JSON, &o, json.RejectUnknownMembers(true))
	return must(o, err)
}

func (g *gate) run(arguments string) outcome {
	return capture(must(g.execute(g.allow(arguments))), 1<<20)
}

func postOf(body string) string {
	return `{"method":"POST","path":"/v1/upload","body":` + string(must(jsontext.AppendQuote(nil, body))) + `}`
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %.600v\nwant %.600v", what, got, want)
	}
}
