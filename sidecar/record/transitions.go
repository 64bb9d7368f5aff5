package record

import (
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/envelope"
)

// ErrTransition means that the state machine has no such step.
var ErrTransition = errors.New("impossible transition")

func (r *Record) move(next State, deadline envelope.Timestamp, cause Cause) error {
	if !r.State.leadsTo(next) {
		return fmt.Errorf("%w: from %q to %q", ErrTransition, r.State, next)
	}
	r.State, r.Deadline, r.Cause, r.TryAt = next, deadline, cause, 0
	return nil
}

func (r *Record) decided(now envelope.Timestamp, verdict string, reasons []string, eligible approvers.Tally) {
	r.claim(Claim{DecisionClaim, now, verdict, string(ByRule), strings.Join(reasons, "; ")},
		Evidence{Action: r.Action, Reason: r.Proposal.Reason, Token: string(r.Signed), Eligible: eligible})
}

// Allow notes that policy lets the action run. It is stored with its attempt.
func (r *Record) Allow(now envelope.Timestamp, reasons []string) {
	r.decided(now, "allow", reasons, nil)
}

// Refuse ends the action because policy denies it.
func (r *Record) Refuse(now envelope.Timestamp, reasons []string) error {
	r.decided(now, "deny", reasons, nil)
	return r.End(now, Denied, Cause{By: ByRule, Reason: strings.Join(reasons, "; ")})
}

// Abandon ends the action because what policy's decision depends on could not be read.
func (r *Record) Abandon(now envelope.Timestamp, verdict string, cause Cause) error {
	r.decided(now, verdict, nil, nil)
	return r.End(now, Failed, cause)
}

// Ask sends the action to people, who have until its expiry.
func (r *Record) Ask(now envelope.Timestamp, a *envelope.Action, eligible approvers.Tally) error {
	var reasons []string
	for _, ask := range a.Approval.Asks {
		reasons = append(reasons, ask.Reason)
	}
	if r.Proposal.Reissued != "" {
		reasons = append(reasons, "reissued: "+r.Proposal.Reissued)
	}
	r.decided(now, "ask", reasons, eligible)
	return r.move(Pending, a.ExpiresAt, Cause{})
}

// Reissue gives a pending action a new digest, to be decided afresh. Votes on
// the old digest are void.
func (r *Record) Reissue(p Proposal, action jsontext.Value) error {
	r.Proposal, r.Action, r.Votes = p, action, nil
	return r.move(Pending, r.Deadline, Cause{})
}

// Vote adds a person's vote. A deny ends the action.
func (r *Record) Vote(v *approvers.Vote, signed envelope.Token[approvers.Vote], eligible approvers.Tally) error {
	if r.State != Pending {
		return fmt.Errorf("%w: a vote on an action that is %s", ErrTransition, r.State)
	}
	r.Votes = append(r.Votes, signed)
	r.claim(Claim{VoteClaim, v.At, string(v.Choice), v.Person, v.Comment}, Evidence{Token: string(signed), Eligible: eligible})
	if v.Choice == approvers.Deny {
		return r.End(v.At, Denied, Cause{By: ByPerson, Person: v.Person, Reason: v.Comment})
	}
	return nil
}

// Approve attaches the envelope, which is good until runBy.
func (r *Record) Approve(now envelope.Timestamp, people []string, e envelope.Envelope, runBy envelope.Timestamp) error {
	r.claim(Claim{DecisionClaim, now, string(Approved), strings.Join(people, ", "), ""}, Evidence{Token: string(e)})
	err := r.move(Approved, runBy, Cause{})
	r.Envelope, r.TryAt = e, now
	return err
}

// Mismatch notes that something other than the approved action was presented.
// It spends nothing.
func (r *Record) Mismatch(now envelope.Timestamp, detail string) {
	r.claim(Claim{MatchClaim, now, "mismatch", "", detail}, Evidence{})
}

// Postpone notes that an approved action could not be started, which spends nothing.
func (r *Record) Postpone(now, retryAt envelope.Timestamp, why string) {
	if r.Cause.Reason != why {
		r.claim(Claim{AttemptClaim, now, "not_started", "", why}, Evidence{})
	}
	r.TryAt, r.Cause = retryAt, Cause{By: BySidecar, Reason: why}
}

// Consume gives the action to one attempt, which has until deadline to report.
func (r *Record) Consume(now envelope.Timestamp, owner Owner, deadline envelope.Timestamp) error {
	r.Claims = slices.Grow(r.Claims, 2)
	r.claim(Claim{MatchClaim, now, "match", "", ""}, Evidence{})
	r.claim(Claim{AttemptClaim, now, "consumed", owner.String(), ""}, Evidence{})
	r.Owner = owner
	return r.move(Running, deadline, Cause{})
}

// Execute notes that the target answered.
func (r *Record) Execute(now envelope.Timestamp, summary string, body envelope.Payload) error {
	r.claim(Claim{OutcomeClaim, now, string(Executed), "", summary}, Evidence{Body: &body})
	return r.conclude(now, Executed, Cause{})
}

// End puts the action in a final state in which no target has answered.
func (r *Record) End(now envelope.Timestamp, final State, cause Cause) error {
	if !final.Over() || final == Executed {
		return fmt.Errorf("%w: %q is not an ending without an answer", ErrTransition, final)
	}
	by := string(cause.By)
	if cause.Person != "" {
		by = cause.Person
	}
	r.claim(Claim{OutcomeClaim, now, string(final), by, cause.Reason}, Evidence{})
	return r.conclude(now, final, cause)
}

func (r *Record) conclude(now envelope.Timestamp, final State, cause Cause) error {
	err := r.move(final, 0, cause)
	// A late answer outranks a person's finding, which stays among the claims.
	r.Resolution = Resolution{}
	r.StartCheck(now)
	return err
}
