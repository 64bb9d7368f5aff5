package harness

import (
	"context"
	"net/http"
	"time"

	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/sidecar/record"
)

// A Proposal is an action as an agent writes it.
type Proposal struct {
	Task      string     `json:"task_id"`
	Target    string     `json:"target"`
	Arguments Arguments  `json:"arguments"`
	Reason    string     `json:"reason,omitempty"`
	Run       record.Run `json:"run,omitempty"`
}

// Arguments are an HTTP request, or a command.
type Arguments struct {
	Method  string            `json:"method,omitempty"`
	Path    string            `json:"path,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
	Body    string            `json:"body,omitempty"`
	Argv    []string          `json:"argv,omitempty"`
	Stdin   string            `json:"stdin,omitempty"`
}

// Request proposes a request to "payments", with no body.
func Request(method, path string) Proposal {
	return Proposal{Task: "ticket-1", Target: "payments", Arguments: Arguments{Method: method, Path: path}}
}

// With returns the proposal with a body.
func (p Proposal) With(contentType, body string) Proposal {
	p.Arguments.Headers, p.Arguments.Body = map[string]string{"content-type": contentType}, body
	return p
}

// OnRequest returns the proposal set to run only while its agent is there.
func (p Proposal) OnRequest() Proposal {
	p.Run = record.OnRequest
	return p
}

// An Agent calls the agents' listener.
type Agent struct {
	caller
	wait time.Duration
}

// Agent returns a caller of the agents' listener with the token of name, who need not be an agent.
func (s *Sidecar) Agent(name string) Agent {
	return Agent{s: s, ctx: s.t.Context(), address: &s.At.Agents, token: rig.Token(name)}
}

// WithKey returns the agent sending an Idempotency-Key.
func (a Agent) WithKey(key string) Agent {
	a.key = key
	return a
}

// Until returns the agent hanging up when ctx ends.
func (a Agent) Until(ctx context.Context) Agent {
	a.ctx = ctx
	return a
}

// Waiting returns the agent waiting this long for people. Otherwise it does not wait.
func (a Agent) Waiting(wait time.Duration) Agent {
	a.wait = wait
	return a
}

func (a Agent) query() string { return "?wait=" + a.wait.String() }

// Propose proposes an action.
func (a Agent) Propose(p Proposal) *Reply { return post(a.caller, "/v1/actions"+a.query(), p) }

// Present states an action again, to have it run.
func (a Agent) Present(action *Action, p Proposal) *Reply {
	return post(a.caller, action.path()+"/execute"+a.query(), p)
}

// Read reads an action.
func (a Agent) Read(action *Action) *Reply { return a.Get(action.path() + a.query()) }

// Await waits for an action's end, and so runs one that is approved to run on request.
func (a Agent) Await(action *Action) *Reply { return a.Waiting(rig.Patience / 2).Read(action) }

// Withdraw takes an action back.
func (a Agent) Withdraw(action *Action) *Reply { return a.Do(http.MethodDelete, action.path(), nil) }

func (a *Action) path() string { return "/v1/actions/" + a.ID }
