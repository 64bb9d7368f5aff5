package harness

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/countersign-dev/countersign/e2e/internal/rig"
)

// TargetAnswer is the body that a target sends unless it is told otherwise.
const TargetAnswer = `{"status":"succeeded"}`

// A Call is a request as a target received it.
type Call struct {
	Method, URI, Body string
	Header            http.Header
	// From is equal for calls on one connection.
	From string
}

// A Target is a loopback HTTP server that records what it receives.
type Target struct {
	t       *testing.T
	socket  *os.File
	address string
	server  *httptest.Server

	mu      sync.Mutex
	calls   []Call
	handler http.HandlerFunc
	// recount repeats the last call of Received.
	recount func()
}

// NewTarget returns a target that is down. It holds its port meanwhile, so that
// what is meant for it cannot reach a parallel test's server.
func NewTarget(t *testing.T) *Target {
	t.Helper()
	syscall.ForkLock.RLock()
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	syscall.CloseOnExec(fd)
	syscall.ForkLock.RUnlock()
	check(t, err)
	g := &Target{t: t, socket: os.NewFile(uintptr(fd), "target"), recount: func() {}}
	t.Cleanup(g.finish)
	check(t, syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	bound, err := syscall.Getsockname(fd)
	check(t, err)
	g.address = fmt.Sprintf("127.0.0.1:%d", bound.(*syscall.SockaddrInet4).Port)
	return g
}

// Up starts serving.
func (g *Target) Up() *Target {
	g.t.Helper()
	g.listen()
	g.server.Start()
	return g
}

// UpWithTLS starts serving, and returns the private CA in PEM.
func (g *Target) UpWithTLS() (ca string) {
	g.t.Helper()
	g.listen()
	g.server.StartTLS()
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: g.server.Certificate().Raw}))
}

func (g *Target) listen() {
	g.t.Helper()
	check(g.t, syscall.Listen(int(g.socket.Fd()), syscall.SOMAXCONN))
	listener, err := net.FileListener(g.socket)
	check(g.t, err)
	g.server = &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(g.serve), ErrorLog: log.New(g.t.Output(), "target: ", 0)}}
}

// URL returns where the target is.
func (g *Target) URL() string {
	if g.server != nil {
		return g.server.URL
	}
	return "http://" + g.address
}

// Config describes the target to a sidecar, with the canary as a bearer token.
func (g *Target) Config() *rig.Target {
	return &rig.Target{Labels: map[string]string{"env": "prod"}, HTTP: rig.HTTP{URL: g.URL(), Auth: rig.Auth{Bearer: CanaryEnv}}}
}

func (g *Target) serve(w http.ResponseWriter, r *http.Request) {
	// A request that breaks off has still reached the target.
	body, _ := io.ReadAll(r.Body)
	g.mu.Lock()
	g.calls = append(g.calls, Call{r.Method, r.RequestURI, string(body), r.Header, r.RemoteAddr})
	handler := g.handler
	g.mu.Unlock()
	if handler == nil {
		handler = succeed
	}
	handler(w, r)
}

func succeed(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, TargetAnswer)
}

// Handle sets how later calls are answered, once they are recorded. nil means with [TargetAnswer].
func (g *Target) Handle(handler http.HandlerFunc) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.handler = handler
}

// Stall makes the target take calls and answer none until release.
func (g *Target) Stall() (release func()) {
	released := make(chan struct{})
	g.Handle(func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-released:
		case <-g.t.Context().Done():
		}
		succeed(w, r)
	})
	return func() { close(released) }
}

func (g *Target) snapshot() []Call {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.calls)
}

// AwaitCalls waits until the target has n calls or more.
func (g *Target) AwaitCalls(n int) {
	g.t.Helper()
	Eventually(g.t, fmt.Sprint("call ", n, " at the target"), func() bool { return len(g.snapshot()) >= n })
}

// Received returns all calls so far, which must be exactly n. A test's last
// count is checked again after its sidecars have stopped, so a late call fails it too.
func (g *Target) Received(n int) []Call {
	g.t.Helper()
	g.recount = func() { g.Received(n) }
	calls := g.snapshot()
	if len(calls) != n {
		g.t.Fatalf("the target received %d calls, want %d: %.100v", len(calls), n, calls)
	}
	return calls
}

// ReceivedExactly is [Target.Received] for these requests, in order.
func (g *Target) ReceivedExactly(want ...Proposal) {
	g.t.Helper()
	for i, call := range g.Received(len(want)) {
		sent := want[i].Arguments
		if call.Method != sent.Method || call.URI != sent.Path || call.Body != sent.Body {
			g.t.Errorf("call %d is %s %s %.300q, want %s %s %.300q", i+1, call.Method, call.URI, call.Body, sent.Method, sent.Path, sent.Body)
		}
		for name, value := range sent.Headers {
			if got := call.Header.Values(name); !slices.Equal(got, []string{value}) {
				g.t.Errorf("call %d has %s: %q, want %q", i+1, name, got, value)
			}
		}
	}
}

func (g *Target) finish() {
	if g.server != nil {
		g.server.Close()
	}
	check(g.t, g.socket.Close())
	if !g.t.Failed() {
		g.recount()
	}
}
