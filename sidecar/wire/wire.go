// Package wire holds the requests and answers that the gate, its doors and
// their clients share. sidecar/api/openapi.yaml describes them as JSON.
package wire

import (
	"encoding/json/jsontext"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/sidecar/record"
)

// A Presentation is an action as an agent states it.
type Presentation struct {
	TaskID string `json:"task_id"`
	Target string `json:"target"`
	// Arguments is an object whose fields depend on the target's protocol.
	Arguments jsontext.Value `json:"arguments"`
}

// A Proposal asks for an action to be decided and run.
type Proposal struct {
	TaskID    string         `json:"task_id"`
	Target    string         `json:"target"`
	Arguments jsontext.Value `json:"arguments"`
	// Reason is shown to approvers as the agent's claim. Policy never sees it.
	Reason string `json:"reason,omitempty"`
	// Run defaults to [record.OnApproval].
	Run record.Run `json:"run,omitempty"`
}

// Presentation returns the part of the proposal that an approval covers.
func (p *Proposal) Presentation() Presentation { return Presentation{p.TaskID, p.Target, p.Arguments} }

// A Ballot is a person's answer on one digest.
type Ballot = approvers.Ballot

// A Resolution is a person's finding on an action whose outcome or effect is unknown.
type Resolution struct {
	Finding record.Finding `json:"finding"`
	Comment string         `json:"comment,omitempty"`
}

// An Action is an action's record as a caller reads it.
type Action struct {
	ID     string          `json:"id"`
	State  record.State    `json:"state"`
	Effect record.Effect   `json:"effect"`
	Digest envelope.Digest `json:"digest"`
	// Document is the digested action, in canonical form.
	Document  jsontext.Value     `json:"action"`
	Envelope  envelope.Envelope  `json:"envelope,omitempty"`
	Result    jsontext.Value     `json:"result,omitzero"`
	Run       record.Run         `json:"run"`
	Reason    string             `json:"reason,omitempty"`
	CreatedAt envelope.Timestamp `json:"created_at"`
	// Deadline is when the present state ends by itself.
	Deadline   envelope.Timestamp `json:"deadline,omitzero"`
	Cause      record.Cause       `json:"cause,omitzero"`
	Reissued   string             `json:"reissued,omitempty"`
	MayHaveRun bool               `json:"may_have_run,omitzero"`
	// Checking is set while the effect is being read back. Observation is how that ended.
	Checking    bool               `json:"checking,omitzero"`
	Observation record.Observation `json:"observation,omitzero"`
	// Unresolved is set while only a person can say what it did. Resolution is what one said.
	Unresolved bool              `json:"unresolved,omitzero"`
	Resolution record.Resolution `json:"resolution,omitzero"`
	// Repeat is set when a proposal was answered with an earlier action.
	Repeat Repeat `json:"repeat,omitempty"`
	// Next is one sentence that says what to do now.
	Next string `json:"next"`
}

// Repeat says why a proposal made no new action.
type Repeat string

// The ways in which a proposal repeats an earlier one.
const (
	SameKey    Repeat = "same_key"
	Joined     Repeat = "joined"
	SameDenial Repeat = "same_denial"
)

// A Review is an action as a person reads it.
type Review struct {
	Action
	Card   *approvers.Card `json:"card"`
	Claims []record.Claim  `json:"claims"`
	// Person is the caller.
	Person string `json:"person"`
}

// A Listing is one page of actions, newest first.
type Listing struct {
	Actions []Listed `json:"actions"`
	// Before, if set, asks for the next page.
	Before string `json:"before,omitempty"`
	// Person is the caller.
	Person string `json:"person"`
}

// Listed is an action without its result, with what a line in a table needs.
type Listed struct {
	Action
	Agent    string `json:"agent"`
	Target   string `json:"target"`
	Headline string `json:"headline"`
	// Needs is where the votes stand, while it is pending.
	Needs approvers.Tally `json:"needs,omitempty"`
}

// An AuditPage is a stretch of the audit log, oldest first.
type AuditPage struct {
	// Claims are [record.AuditEntry] and [record.Event] values, as they were stored.
	Claims []jsontext.Value `json:"claims"`
	// After asks for what follows, now or later.
	After string `json:"after"`
}

// Readiness is the answer of /readyz.
type Readiness struct {
	Ready bool `json:"ready"`
	// Reason says why the sidecar is not ready.
	Reason string `json:"reason,omitempty"`
	// PolicyID names the policy in force.
	PolicyID string `json:"policy_id"`
	// PolicyError says why the policy on disk is not the one in force.
	PolicyError string `json:"policy_error,omitempty"`
	// ConfigError says the same of the config.
	ConfigError string `json:"config_error,omitempty"`
}
