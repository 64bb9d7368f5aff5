package e2e

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/sidecar/record"
)

// A proxyClient is bot's SDK, whose base URL is the proxy's for "payments". It does not wait for people.
type proxyClient struct {
	t      *testing.T
	s      *harness.Sidecar
	ctx    context.Context
	header http.Header
}

func viaProxy(t *testing.T, s *harness.Sidecar) proxyClient {
	header := http.Header{"Authorization": {"Bearer " + rig.Token("bot")}, "Countersign-Wait": {"0s"}}
	return proxyClient{t, s, t.Context(), header}
}

// proxyUnder starts a sidecar with these rules.
func proxyUnder(t *testing.T, rules string) (*harness.Sidecar, proxyClient) {
	t.Helper()
	s := harness.New(t)
	s.SetRules(rules)
	return s.Start(), viaProxy(t, s)
}

// with sets a header, or with no value removes it.
func (c proxyClient) with(name string, values ...string) proxyClient {
	c.header = c.header.Clone()
	c.header[name] = values
	return c
}

func (c proxyClient) keyed(key string) proxyClient { return c.with("Idempotency-Key", key) }

func (c proxyClient) patient() proxyClient {
	return c.with("Countersign-Wait", (rig.Patience / 2).String())
}

func (c proxyClient) until(ctx context.Context) proxyClient {
	c.ctx = ctx
	return c
}

func (c proxyClient) base() string { return "http://" + c.s.At.Agents + "/proxy/payments" }

// open returns once the head has come. It reuses no connection and follows no redirect, so it never resends.
func (c proxyClient) open(p harness.Proposal) (*http.Response, error) {
	request, err := http.NewRequestWithContext(c.ctx, p.Arguments.Method, c.base()+p.Arguments.Path, strings.NewReader(p.Arguments.Body))
	if err != nil {
		return nil, err
	}
	request.Header = c.header.Clone()
	for name, value := range p.Arguments.Headers {
		request.Header.Set(name, value)
	}
	return (&http.Transport{DisableKeepAlives: true, ResponseHeaderTimeout: rig.Patience}).RoundTrip(request)
}

// stream is open for the test's own goroutine.
func (c proxyClient) stream(p harness.Proposal) *http.Response {
	c.t.Helper()
	response, err := c.open(p)
	check(c.t, err)
	c.t.Cleanup(func() { _ = response.Body.Close() })
	return response
}

func (c proxyClient) send(p harness.Proposal) *relayed { return c.read(c.open(p)) }

// meanwhile starts a call. The function that it returns waits for the answer.
func (c proxyClient) meanwhile(p harness.Proposal) func() *relayed {
	answered := make(chan *relayed, 1)
	go func() { answered <- c.send(p) }()
	return func() *relayed { return <-answered }
}

// dial writes to the agents' listener, with TOKEN standing for bot's.
func (c proxyClient) dial(text string) net.Conn {
	c.t.Helper()
	conn, err := net.Dial("tcp", c.s.At.Agents)
	check(c.t, err)
	c.t.Cleanup(func() { _ = conn.Close() })
	check(c.t, conn.SetDeadline(time.Now().Add(rig.Patience)))
	_, err = io.WriteString(conn, strings.ReplaceAll(text, "TOKEN", rig.Token("bot")))
	check(c.t, err)
	return conn
}

// raw sends a request line, and after the token the rest of a request, byte for byte.
func (c proxyClient) raw(line, rest string) *relayed {
	c.t.Helper()
	conn := c.dial(line + "\r\nHost: door\r\nAuthorization: Bearer TOKEN\r\nCountersign-Wait: 0s\r\n" + rest)
	return c.read(http.ReadResponse(bufio.NewReader(conn), nil))
}

func (c proxyClient) read(response *http.Response, err error) *relayed {
	r := &relayed{t: c.t, s: c.s, err: err}
	if err != nil {
		return r
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	r.status, r.header, r.body, r.err = response.StatusCode, response.Header, string(body), err
	if strings.Contains(fmt.Sprint(r.header, r.body), harness.Canary) {
		c.t.Errorf("the credential is in an answer: %s", r)
	}
	return r
}

// relayed is the proxy's answer, and in err why it is not whole.
type relayed struct {
	t      *testing.T
	s      *harness.Sidecar
	status int
	header http.Header
	body   string
	err    error
}

func (r *relayed) String() string {
	return fmt.Sprintf("%d %v %.600q, error %v", r.status, r.header, r.body, r.err)
}

// is requires a whole answer with this status and state; "" is the state of a request that made no action.
func (r *relayed) is(status int, state record.State) *relayed {
	r.t.Helper()
	if r.err != nil || r.status != status || r.header.Get("Countersign-State") != string(state) {
		r.t.Fatalf("want %d %q, got %s", status, state, r)
	}
	return r
}

func (r *relayed) ran() *relayed {
	r.t.Helper()
	return r.is(http.StatusOK, record.Executed)
}

func (r *relayed) waits() *relayed {
	r.t.Helper()
	return r.is(http.StatusServiceUnavailable, record.Pending).retry(true)
}

func (r *relayed) says(parts ...string) *relayed {
	r.t.Helper()
	for _, part := range parts {
		if !strings.Contains(r.body, part) {
			r.t.Errorf("want %q in %s", part, r)
		}
	}
	return r
}

func (r *relayed) retry(want bool) *relayed {
	r.t.Helper()
	if word := fmt.Sprint(want); r.header.Get("Stripe-Should-Retry") != word || r.header.Get("X-Should-Retry") != word || (r.header.Get("Retry-After") != "") != want {
		r.t.Errorf("want retry to be %t in %s", want, r)
	}
	return r
}

func (r *relayed) id() string { return r.header.Get("Countersign-Id") }

// action returns the action as an auditor sees it.
func (r *relayed) action() *harness.Action {
	r.t.Helper()
	return r.s.Person("audrey").Get("/v1/actions/" + r.id()).Action()
}

func (r *relayed) approve() *relayed {
	r.t.Helper()
	r.s.Person("lee").Approve(r.action()).Is(record.Approved)
	return r
}

// onlyPending waits for the one action that is before people.
func onlyPending(t *testing.T, s *harness.Sidecar) *harness.Action {
	t.Helper()
	harness.Eventually(t, "a pending action", func() bool { return len(s.Person("audrey").List(record.Pending)) > 0 })
	return s.Person("audrey").Sees(1, record.Pending)[0]
}
