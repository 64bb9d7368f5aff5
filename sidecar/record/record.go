// Package record holds an action's record and its transitions. It does no I/O.
//   - A state changes only along the state machine, and each change makes a claim.
//   - A consumed action never waits again.
//   - "Not run" is said only in a state from which nothing can be sent.
package record

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"slices"
	"strconv"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/envelope"
)

// Format is the version of the stored form of records, intents and claims.
const Format = 1

// A Record is all that is known about one action.
type Record struct {
	Format   int      `json:"v"`
	State    State    `json:"state"`
	Proposal Proposal `json:"proposal"`
	// Signed is Proposal under the proposing key. Only actions that went to people have it.
	Signed envelope.Token[Proposal] `json:"signed,omitempty"`
	// Vouched is the same for an automatic action whose effect is contradicted, so that it can have a card.
	Vouched envelope.Token[Proposal] `json:"vouched,omitempty"`
	// Action is the digested document.
	Action   jsontext.Value                   `json:"action"`
	Votes    []envelope.Token[approvers.Vote] `json:"votes,omitempty"`
	Envelope envelope.Envelope                `json:"envelope,omitempty"`
	// Deadline is when the present state ends by itself.
	Deadline envelope.Timestamp `json:"deadline,omitzero"`
	// TryAt is the earliest moment at which an approved action is tried.
	TryAt envelope.Timestamp `json:"try_at,omitzero"`
	// Owner names the attempt that consumed the approval.
	Owner Owner `json:"owner,omitzero"`
	// Holder stands for the idempotency key that has a relayed action, which another key may take over.
	Holder string `json:"holder,omitempty"`
	// Streaming is set from the head of a streamed answer until its end is recorded.
	Streaming bool `json:"streaming,omitzero"`
	// Cause explains the state. While approved, it is why the last try failed.
	Cause  Cause   `json:"cause,omitzero"`
	Claims []Claim `json:"claims"`

	Check       *Check      `json:"check,omitzero"`
	Observation Observation `json:"observation,omitzero"`
	Resolution  Resolution  `json:"resolution,omitzero"`

	unlogged []*AuditEntry
}

// A Proposal is what the sidecar vouches for beside the action itself.
type Proposal struct {
	ID     string          `json:"id"`
	Digest envelope.Digest `json:"digest"`
	Actor  string          `json:"actor"`
	// Reason is the agent's unverified claim.
	Reason string `json:"reason,omitempty"`
	Run    Run    `json:"run"`
	// Intent is equal for actions that are repeats of each other.
	Intent string `json:"intent"`
	Writes bool   `json:"writes,omitzero"`
	// Incarnation is that of the ledger that the proposal was made on.
	Incarnation string             `json:"incarnation"`
	CreatedAt   envelope.Timestamp `json:"created_at"`
	// Terms are set on an action that went to people.
	Terms Terms `json:"terms,omitzero"`
	// Reissued says why the action has a new digest.
	Reissued string `json:"reissued,omitempty"`
	// MayHaveRun is set for good once the ledger may have lost a run of this action.
	MayHaveRun bool `json:"may_have_run,omitzero"`
}

// Terms let any instance handle an action as its proposer would.
type Terms struct {
	// Generation stands for the policy and config that the action was sealed under.
	Generation string `json:"generation"`
	// Proposer is the process that has the first go at running it.
	Proposer string `json:"proposer"`
	// Home is the only replica that can reach the target, or "" if any can.
	Home string `json:"home,omitempty"`
	// Groups are those that were last asked, separated by commas.
	Groups string `json:"groups"`
	// These are the proposer's times, in milliseconds.
	Run    int64 `json:"run"`
	Denial int64 `json:"denial"`
	Doubt  int64 `json:"doubt"`
	Keep   int64 `json:"keep"`
}

// SignedProposal is the form in which waiting proposals are stored.
var SignedProposal = envelope.Kind[Proposal]{Type: "countersign-proposal+jwt", Needs: envelope.Propose}

// An Owner is one attempt by one process.
type Owner struct {
	Instance string `json:"instance"`
	Attempt  uint64 `json:"attempt"`
}

func (o Owner) String() string { return o.Instance + "/" + strconv.FormatUint(o.Attempt, 10) }

// A Cause says who or what put an action in its state, and why.
type Cause struct {
	By     Party  `json:"by"`
	Person string `json:"person,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// A Party is a kind of decider.
type Party string

// The parties.
const (
	ByRule    Party = "rule"
	ByPerson  Party = "person"
	ByAgent   Party = "agent"
	BySidecar Party = "sidecar"
)

// New returns a record that must be decided before it is stored.
func New(p Proposal, action jsontext.Value) *Record {
	return &Record{Format: Format, Proposal: p, Action: action}
}

// Asked reports whether the action went to people.
func (r *Record) Asked() bool { return r.Signed != "" }

// NotRun reports whether the action is over and provably reached no target.
func (r *Record) NotRun() bool {
	return r.State.Over() && !r.State.Consumed() && !r.Proposal.MayHaveRun
}

// EndedAt returns when the last outcome was claimed, and its detail, such as "HTTP 200".
func (r *Record) EndedAt() (envelope.Timestamp, string) {
	for _, claim := range slices.Backward(r.Claims) {
		if claim.Kind == OutcomeClaim {
			return claim.At, claim.Detail
		}
	}
	return 0, ""
}

// Due returns when the gate must next look at the action by itself, or 0.
func (r *Record) Due() envelope.Timestamp {
	if r.State == Approved && r.Proposal.Run == OnApproval {
		return min(r.TryAt, r.Deadline)
	}
	if r.Checking() {
		return r.Check.Next
	}
	return r.Deadline
}

// Clone returns a record that can change without changing r.
func (r *Record) Clone() *Record {
	clone := *r
	clone.Votes, clone.Claims, clone.unlogged = slices.Clip(r.Votes), slices.Clip(r.Claims), slices.Clip(r.unlogged)
	return &clone
}

// Decode reads the stored form.
func Decode(stored []byte) (*Record, error) {
	var r Record
	if err := json.Unmarshal(stored, &r); err != nil {
		return nil, fmt.Errorf("damaged record: %w", err)
	}
	// Any other state would pass for one that is over and did not run.
	if r.Format == Format && !slices.Contains(States(), r.State) {
		return nil, fmt.Errorf("damaged record: %.40q is not a state", r.State)
	}
	return &r, checkFormat("record", r.Format)
}

func checkFormat(what string, format int) error {
	if format != Format {
		return fmt.Errorf("%s has format %d, and this release reads format %d", what, format, Format)
	}
	return nil
}
