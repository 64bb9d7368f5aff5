package record

import (
	"encoding/json/jsontext"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/envelope"
)

// A ClaimKind separates what was decided from what was tried and what came of it.
type ClaimKind string

// The kinds of claim.
const (
	DecisionClaim    ClaimKind = "decision"
	VoteClaim        ClaimKind = "vote"
	MatchClaim       ClaimKind = "match"
	AttemptClaim     ClaimKind = "attempt"
	OutcomeClaim     ClaimKind = "outcome"
	ObservationClaim ClaimKind = "observation"
	ResolutionClaim  ClaimKind = "resolution"
	BodyClaim        ClaimKind = "body"
)

// A Claim is one statement about an action. It says no more than its kind:
// an attempt is not an outcome, and an outcome is not an effect.
type Claim struct {
	Kind ClaimKind          `json:"kind"`
	At   envelope.Timestamp `json:"at"`
	// Result is one word; docs/ledger.md lists those of each kind.
	Result string `json:"result"`
	By     string `json:"by,omitempty"`
	Detail string `json:"detail,omitempty"`
}

// An AuditEntry is a claim as the audit log holds it, with its evidence.
type AuditEntry struct {
	Format int             `json:"v"`
	ID     string          `json:"id"`
	Digest envelope.Digest `json:"digest"`
	Claim
	Evidence
}

// Evidence lets a reader check a claim.
type Evidence struct {
	// Action is the document with this digest, given with policy's decision.
	Action jsontext.Value `json:"action,omitzero"`
	// Reason is the agent's unverified claim, given with the action.
	Reason string `json:"reason,omitempty"`
	// Token is the signed proposal, vote or envelope.
	Token string `json:"token,omitempty"`
	// Eligible says who could vote, with an ask or a vote, if the instance knows the groups.
	Eligible approvers.Tally `json:"eligible,omitempty"`
	// Body binds the target's answer: all that was relayed, or else the stored copy.
	Body *envelope.Payload `json:"body,omitzero"`
}

// mostClaims bounds the claims that a record repeats. The audit log has all of them.
const mostClaims = 200

func (r *Record) claim(c Claim, e Evidence) {
	if len(r.Claims) == mostClaims {
		r.Claims = append(r.Claims[:mostClaims/2:mostClaims/2], r.Claims[mostClaims/2+1:]...)
	}
	r.Claims = append(r.Claims, c)
	r.unlogged = append(r.unlogged, &AuditEntry{Format, r.Proposal.ID, r.Proposal.Digest, c, e})
}

// TakeAudit returns the entries made since it was last called. They must be
// committed together with the record.
func (r *Record) TakeAudit() []*AuditEntry {
	entries := r.unlogged
	r.unlogged = nil
	return entries
}
