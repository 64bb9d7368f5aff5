package harness

import (
	"encoding/json/v2"
	"net/http"
	"net/url"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// A Person calls the admin listener.
type Person struct{ caller }

// Person returns a caller of the admin listener with the token of name, who need not be a person.
func (s *Sidecar) Person(name string) Person {
	return Person{caller{s: s, ctx: s.t.Context(), address: &s.At.Admin, token: rig.Token(name)}}
}

// Approve votes for the action's digest.
func (p Person) Approve(action *Action) *Reply {
	return post(p.caller, action.path()+"/votes", wire.Ballot{Digest: action.Digest, Vote: approvers.Approve})
}

// Deny votes against the action's digest.
func (p Person) Deny(action *Action, comment string) *Reply {
	return post(p.caller, action.path()+"/votes", wire.Ballot{Digest: action.Digest, Vote: approvers.Deny, Comment: comment})
}

// Review reads an action with its card.
func (p Person) Review(action *Action) *Reply { return p.Get(action.path()) }

// List returns the actions that the person sees in a state, or with "" in any, newest first.
func (p Person) List(state record.State) []*Action {
	p.s.t.Helper()
	listing := decode[struct {
		Actions []*Action `json:"actions"`
	}](p.Get("/v1/actions?limit=500&state="+string(state)), http.StatusOK)
	return listing.Actions
}

// Sees returns the actions that the person sees in a state, which must be exactly n.
func (p Person) Sees(n int, state record.State) []*Action {
	p.s.t.Helper()
	actions := p.List(state)
	if len(actions) != n {
		p.s.t.Fatalf("%d actions are listed for state %q, want %d", len(actions), state, n)
	}
	return actions
}

// Audit returns every claim, and no event. It reads small pages, so that it crosses their edges.
func (p Person) Audit() []record.AuditEntry {
	p.s.t.Helper()
	var entries []record.AuditEntry
	for after := ""; ; {
		page := decode[wire.AuditPage](p.Get("/v1/claims?limit=3&after="+url.QueryEscape(after)), http.StatusOK)
		if len(page.Claims) == 0 {
			return entries
		}
		for _, claim := range page.Claims {
			var entry record.AuditEntry
			check(p.s.t, json.Unmarshal(claim, &entry))
			if entry.ID != "" {
				entries = append(entries, entry)
			}
		}
		after = page.After
	}
}
