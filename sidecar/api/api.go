// Package api is the JSON door: one handler for agents and one for people.
//   - The caller is whoever holds the token, never whoever the body names.
//   - An agent's token opens nothing on the admin listener, nor a person's on the agents'.
//   - Every refusal is RFC 9457 problem details with a stable code and a next step.
package api

import (
	_ "embed"
	"net/http"
	"slices"
	"strings"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/sidecar/audit"
	"github.com/countersign-dev/countersign/sidecar/config"
	"github.com/countersign-dev/countersign/sidecar/door"
	"github.com/countersign-dev/countersign/sidecar/gate"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// OpenAPI describes both listeners.
//
//go:embed openapi.yaml
var OpenAPI []byte

// API serves a gate.
type API struct {
	Gate           *gate.Gate
	Desk           *gate.Desk
	Agents, People door.Tokens
	JWKS           envelope.JWKS
	// Notary signs the ends of exports.
	Notary *audit.Notary
	Limits config.Limits
	Times  config.Times
	// PolicyError returns why the policy on disk is not in force, or nil.
	PolicyError func() error
}

// A call handles one request of an authenticated caller.
type call func(w http.ResponseWriter, r *http.Request, caller string) error

// A side is one listener and the kind of caller that it serves.
type side struct {
	api          *API
	mux          *http.ServeMux
	tokens       door.Tokens
	otherTokens  door.Tokens
	holder, hint string
}

// AgentMux returns the routes of the agents' listener.
func (a *API) AgentMux() *http.ServeMux {
	s := a.newSide(a.Agents, a.People, "an agent's", "That is a person's token: use it on the admin listener.")
	s.route("POST /v1/actions", a.propose)
	s.route("GET /v1/actions/{id}", a.read)
	s.route("POST /v1/actions/{id}/execute", a.execute)
	s.route("DELETE /v1/actions/{id}", a.withdraw)
	return s.mux
}

// AdminMux returns the routes of the admin listener.
func (a *API) AdminMux() *http.ServeMux {
	s := a.newSide(a.People, a.Agents, "a person's", "That is an agent's token, which never reviews or votes: use it on the agents' listener.")
	s.route("GET /v1/pauses", a.pauses)
	s.route("POST /v1/pauses", a.changePauses(a.Desk.Pause))
	s.route("POST /v1/pauses/resume", a.changePauses(a.Desk.Resume))
	s.route("GET /v1/actions", a.list)
	s.route("GET /v1/actions/{id}", a.review)
	s.route("POST /v1/actions/{id}/votes", a.vote)
	s.route("POST /v1/actions/{id}/resolution", a.resolve)
	s.route("GET /v1/claims", a.claims)
	s.route("GET /v1/audit", a.sealed)
	return s.mux
}

func (a *API) newSide(tokens, otherTokens door.Tokens, holder, hint string) *side {
	s := &side{api: a, mux: http.NewServeMux(), tokens: tokens, otherTokens: otherTokens, holder: holder, hint: hint}
	s.mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("ok\n")) })
	s.mux.HandleFunc("GET /readyz", a.ready)
	s.mux.HandleFunc("GET /.well-known/jwks.json", func(w http.ResponseWriter, _ *http.Request) {
		a.finish(w, door.WriteJSON(w, http.StatusOK, &a.JWKS))
	})
	s.mux.HandleFunc("GET /openapi.yaml", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/yaml")
		_, _ = w.Write(OpenAPI)
	})
	s.mux.HandleFunc("/", s.noRoute)
	return s
}

func (s *side) route(pattern string, handle call) {
	s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		if caller, known := s.tokens.Holder(door.Bearer(r)); known {
			s.api.finish(w, handle(w, r, caller))
			return
		}
		next := `Send the header "Authorization: Bearer TOKEN" with a token from the sidecar's config.`
		if _, other := s.otherTokens.Holder(door.Bearer(r)); other {
			next = s.hint
		}
		door.WriteProblem(w, wire.Refuse(wire.Unauthenticated, next, "this call needs %s token", s.holder))
	})
}

func (a *API) finish(w http.ResponseWriter, err error) {
	if err != nil {
		door.WriteProblem(w, a.Gate.Problem(err))
	}
}

func (s *side) noRoute(w http.ResponseWriter, r *http.Request) {
	const next = "Agents and people use different listeners; /openapi.yaml lists the calls of each. On the agents', a target's base URL ends in /proxy/TARGET."
	allowed := slices.DeleteFunc([]string{http.MethodGet, http.MethodPost, http.MethodDelete}, func(method string) bool {
		other := *r
		other.Method = method
		_, pattern := s.mux.Handler(&other)
		return pattern == "/"
	})
	if len(allowed) == 0 {
		door.WriteProblem(w, wire.Refuse(wire.NotFound, next, "this listener has no such path"))
		return
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	door.WriteProblem(w, wire.Refuse(wire.MethodNotAllowed, next, "on this listener the path takes %s", strings.Join(allowed, " or ")))
}

func (a *API) ready(w http.ResponseWriter, r *http.Request) {
	status, readiness := http.StatusOK, wire.Readiness{Ready: true, PolicyID: a.Gate.PolicyID()}
	if err := a.Gate.Ready(r.Context()); err != nil {
		status, readiness.Ready, readiness.Reason = http.StatusServiceUnavailable, false, err.Error()
	}
	if err := a.PolicyError(); err != nil {
		// The error quotes the policy, which agents should not read.
		readiness.PolicyError = "the policy on disk does not load, so the last good one is in force; the log says why"
		if _, person := a.People.Holder(door.Bearer(r)); person {
			readiness.PolicyError = strings.ToValidUTF8(err.Error(), "\uFFFD")
		}
	}
	a.finish(w, door.WriteJSON(w, status, &readiness))
}
