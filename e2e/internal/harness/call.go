package harness

import (
	"bytes"
	"context"
	"encoding/json/v2"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/legacy"

	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/sidecar/api"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// A caller is one token on one listener. It follows the sidecar through restarts.
type caller struct {
	s       *Sidecar
	ctx     context.Context
	address *string
	token   string
	key     string
	// announced, if set, is the length that the request declares.
	announced int64
}

// Do sends any request. It is safe in any goroutine; the reply's methods are for the test's own.
func (c caller) Do(method, path string, body io.Reader) *Reply {
	reply := &Reply{t: c.s.t, request: method + " " + path}
	reply.Err = c.exchange(method, path, body, reply)
	return reply
}

func (c caller) exchange(method, path string, body io.Reader, reply *Reply) error {
	request, err := http.NewRequestWithContext(c.ctx, method, "http://countersign"+path, body)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	request.Header.Set("Content-Type", "application/json")
	if c.key != "" {
		request.Header.Set("Idempotency-Key", c.key)
	}
	if c.announced > 0 {
		request.ContentLength = c.announced
	}
	response, err := clientFor(*c.address).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	reply.Status, reply.Header = response.StatusCode, response.Header
	reply.Body, err = io.ReadAll(response.Body)
	c.s.remember(fmt.Appendf(nil, "%v\n%s", reply.Header, reply.Body))
	if err != nil {
		return err
	}
	if err := conform(request, reply); err != nil {
		c.s.t.Errorf("%s: the answer is not as openapi.yaml describes it: %.2000v", reply.request, err)
	}
	return nil
}

// clientFor reuses no connection, so that the test's own client never resends.
func clientFor(address string) *http.Client {
	network := "tcp"
	if path, unix := strings.CutPrefix(address, "unix:"); unix {
		network, address = "unix", path
	}
	return &http.Client{Timeout: rig.Patience, Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, address)
		},
	}}
}

var describedRoutes = sync.OnceValues(func() (routers.Router, error) {
	document, err := openapi3.NewLoader().LoadFromData(api.OpenAPI)
	if err != nil {
		return nil, err
	}
	document.Servers = nil // tests do not use the default ports
	return legacy.NewRouter(document)
})

func conform(request *http.Request, reply *Reply) error {
	routes, err := describedRoutes()
	if err != nil {
		return err
	}
	route, parameters, err := routes.FindRoute(request)
	if err != nil {
		return err
	}
	return openapi3filter.ValidateResponse(context.Background(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: &openapi3filter.RequestValidationInput{Request: request, PathParams: parameters, Route: route},
		Status:                 reply.Status, Header: reply.Header, Body: io.NopCloser(bytes.NewReader(reply.Body)),
		Options: &openapi3filter.Options{IncludeResponseStatus: true},
	})
}

// Get sends a GET.
func (c caller) Get(path string) *Reply { return c.Do(http.MethodGet, path, nil) }

// Announce sends a POST that declares a body of this length, and never sends it.
func (c caller) Announce(path string, length int64) *Reply {
	silence, _ := io.Pipe()
	defer silence.Close()
	c.announced = length
	return c.Do(http.MethodPost, path, silence)
}

// Readiness reads /readyz, which must say that the sidecar is ready.
func (c caller) Readiness() *wire.Readiness {
	c.s.t.Helper()
	return decode[wire.Readiness](c.Get("/readyz"), http.StatusOK)
}

func post[T Proposal | wire.Ballot](c caller, path string, value T) *Reply {
	body, err := json.Marshal(value, json.Deterministic(true))
	if err != nil {
		return &Reply{t: c.s.t, request: "POST " + path, Err: err}
	}
	return c.Do(http.MethodPost, path, bytes.NewReader(body))
}

// A Reply is the sidecar's answer, or in Err why there is none.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte
	Err    error

	t       *testing.T
	request string
}

func (r *Reply) String() string {
	if r.Err != nil {
		return fmt.Sprintf("%s: %v", r.request, r.Err)
	}
	return fmt.Sprintf("%s: %d %.2000s", r.request, r.Status, r.Body)
}

func decode[T any](r *Reply, status int) *T {
	r.t.Helper()
	if r.Err != nil || r.Status != status {
		r.t.Fatalf("want status %d; %s", status, r)
	}
	value := new(T)
	check(r.t, json.Unmarshal(r.Body, value))
	return value
}

// An Action is an action as it was answered. Only people get its card and claims.
type Action struct {
	wire.Review
	Result Result `json:"result"`
}

// A Result is a target's answer.
type Result struct {
	Status    int               `json:"status"`
	Headers   map[string]string `json:"headers"`
	Body      string            `json:"body"`
	Truncated bool              `json:"truncated"`
	ExitCode  int               `json:"exit_code"`
	Signal    string            `json:"signal"`
	Stdout    string            `json:"stdout"`
}

// Action returns the action that was answered, in whatever state.
func (r *Reply) Action() *Action {
	r.t.Helper()
	if r.Status == http.StatusAccepted {
		return decode[Action](r, http.StatusAccepted)
	}
	return decode[Action](r, http.StatusOK)
}

// Is returns the action that was answered, which must be in this state.
func (r *Reply) Is(state record.State) *Action {
	r.t.Helper()
	action := r.Action()
	if action.State != state {
		r.t.Fatalf("the action is %s, want %s; %s", action.State, state, r)
	}
	if forAgent := action.Card == nil; forAgent && state.Over() != (r.Status == http.StatusOK) {
		r.t.Errorf("an agent gets 202 until the action is over, then 200; %s", r)
	}
	return action
}

// Refused returns the problem that was answered, which must have this code.
func (r *Reply) Refused(code wire.Code) wire.Problem {
	r.t.Helper()
	problem := decode[wire.Problem](r, code.Status())
	if problem.Code != code || problem.Next == "" {
		r.t.Fatalf("want code %s and a next step; %s", code, r)
	}
	return *problem
}

// Together makes n calls at once, and returns their replies.
func Together(n int, call func(i int) *Reply) []*Reply {
	replies, start := make([]*Reply, n), make(chan struct{})
	var calls sync.WaitGroup
	for i := range n {
		calls.Go(func() {
			<-start
			replies[i] = call(i)
		})
	}
	close(start)
	calls.Wait()
	return replies
}

// Meanwhile starts a call. The function that it returns waits for the reply.
func (s *Sidecar) Meanwhile(call func() *Reply) func() *Reply {
	replied := make(chan *Reply, 1)
	go func() { replied <- call() }()
	reply := sync.OnceValue(func() *Reply { return <-replied })
	s.t.Cleanup(func() { reply() })
	return reply
}
