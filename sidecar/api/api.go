// Package api is the JSON door: one handler for agents and one for people.
//   - The caller is whoever holds the token, never whoever the body names.
//   - An agent's token opens nothing on the admin listener, nor a person's on the agents'.
//   - Every refusal is RFC 9457 problem details with a stable code and a next step.
package api

import (
	"cmp"
	"context"
	_ "embed"
	"net/http"
	"slices"
	"strings"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/sidecar/audit"
	"github.com/countersign-dev/countersign/sidecar/config"
	"github.com/countersign-dev/countersign/sidecar/door"
	"github.com/countersign-dev/countersign/sidecar/gate"
	"github.com/countersign-dev/countersign/sidecar/load"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// OpenAPI describes both listeners.
//
//go:embed openapi.yaml
var OpenAPI []byte

// API serves a gate.
type API struct {
	Gate   *gate.Gate
	Desk   *gate.Desk
	Agents *door.Agents
	People door.Tokens
	Load   *load.Limiter
	JWKS   envelope.JWKS
	// Notary signs the ends of exports.
	Notary *audit.Notary
	Limits config.Limits
	Times  config.Times
	// These return why the policy or the config on disk is not in force, or nil.
	PolicyError, ConfigError func() error
}

// A call handles one request of an authenticated person.
type call func(w http.ResponseWriter, r *http.Request, person string) error

// An agentCall handles one request of an authenticated agent.
type agentCall func(v *load.Visit, w http.ResponseWriter, r *http.Request, agent string) error

// AgentMux returns the routes of the agents' listener.
func (a *API) AgentMux() *http.ServeMux {
	mux := a.newMux()
	mux.HandleFunc("POST /v1/actions", a.forAgent(a.propose))
	mux.HandleFunc("GET /v1/actions/{id}", a.forAgent(a.read))
	mux.HandleFunc("POST /v1/actions/{id}/execute", a.forAgent(a.execute))
	mux.HandleFunc("DELETE /v1/actions/{id}", a.forAgent(a.withdraw))
	return mux
}

// AdminMux returns the routes of the admin listener.
func (a *API) AdminMux() *http.ServeMux {
	mux := a.newMux()
	mux.HandleFunc("GET /v1/pauses", a.forPerson(a.pauses))
	mux.HandleFunc("POST /v1/pauses", a.forPerson(a.changePauses(a.Desk.Pause)))
	mux.HandleFunc("POST /v1/pauses/resume", a.forPerson(a.changePauses(a.Desk.Resume)))
	mux.HandleFunc("GET /v1/actions", a.forPerson(a.list))
	mux.HandleFunc("GET /v1/actions/{id}", a.forPerson(a.review))
	mux.HandleFunc("POST /v1/actions/{id}/votes", a.forPerson(a.vote))
	mux.HandleFunc("POST /v1/actions/{id}/resolution", a.forPerson(a.resolve))
	mux.HandleFunc("GET /v1/claims", a.forPerson(a.claims))
	mux.HandleFunc("GET /v1/audit", a.forPerson(a.sealed))
	return mux
}

func (a *API) newMux() *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("ok\n")) })
	mux.HandleFunc("GET /readyz", a.ready)
	mux.HandleFunc("GET /.well-known/jwks.json", func(w http.ResponseWriter, _ *http.Request) {
		a.finish(w, door.WriteJSON(w, http.StatusOK, &a.JWKS))
	})
	mux.HandleFunc("GET /openapi.yaml", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/yaml")
		_, _ = w.Write(OpenAPI)
	})
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { noRoute(w, r, mux) })
	return mux
}

func (a *API) forAgent(handle agentCall) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		caller, problem := a.Agents.Identify(door.Bearer(r))
		if !caller.Known() {
			door.WriteProblem(w, cmp.Or(problem, stranger(r, "an agent's", a.People, "That is a person's token: use it on the admin listener.")))
			return
		}
		ctx, stop := caller.While(r.Context())
		defer stop()
		if err := a.visit(ctx, w, r, caller.Agent, handle); err != nil {
			door.RefuseUnread(w, r, func() { a.finish(w, err) })
		}
	}
}

func (a *API) visit(ctx context.Context, w http.ResponseWriter, r *http.Request, agent string, handle agentCall) error {
	v := new(load.Visit)
	defer v.Leave()
	if err := a.Load.Enter(ctx, v, agent, ""); err != nil {
		return err
	}
	return door.Why(ctx, handle(v, w, r, agent))
}

func (a *API) forPerson(handle call) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		person, known := a.People.Holder(door.Bearer(r))
		if !known {
			door.WriteProblem(w, stranger(r, "a person's", a.Agents.Tokens, "That is an agent's token, which never reviews or votes: use it on the agents' listener."))
			return
		}
		a.finish(w, handle(w, r, person))
	}
}

// stranger gives hint to a caller who has a token of the other listener.
func stranger(r *http.Request, holder string, others door.Tokens, hint string) *wire.Problem {
	if _, other := others.Holder(door.Bearer(r)); !other {
		hint = `Send the header "Authorization: Bearer TOKEN" with a token from the sidecar's config.`
	}
	return wire.Refuse(wire.Unauthenticated, hint, "this call needs %s token", holder)
}

func (a *API) finish(w http.ResponseWriter, err error) {
	if err != nil {
		door.WriteProblem(w, a.Gate.Problem(err))
	}
}

func noRoute(w http.ResponseWriter, r *http.Request, mux *http.ServeMux) {
	const next = "Agents and people use different listeners; /openapi.yaml lists the calls of each. On the agents', a target's base URL ends in /proxy/TARGET."
	allowed := slices.DeleteFunc([]string{http.MethodGet, http.MethodPost, http.MethodDelete}, func(method string) bool {
		other := *r
		other.Method = method
		_, pattern := mux.Handler(&other)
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
	explain := func(what string, err error) string {
		if err == nil {
			return ""
		}
		// The error quotes the file, which agents should not read.
		if _, person := a.People.Holder(door.Bearer(r)); person {
			return strings.ToValidUTF8(err.Error(), "\uFFFD")
		}
		return "the " + what + " on disk does not load, so the last good one is in force; the log says why"
	}
	readiness.PolicyError, readiness.ConfigError = explain("policy", a.PolicyError()), explain("config", a.ConfigError())
	a.finish(w, door.WriteJSON(w, status, &readiness))
}
