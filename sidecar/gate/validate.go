package gate

import (
	"context"
	"errors"
	"log/slog"
	"unicode/utf8"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/executors"
	"github.com/countersign-dev/countersign/sidecar/ledger"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// Limits on text, in characters.
const (
	longestName = 255
	longestNote = 2000
)

func checkText(name, text string, longest int) error {
	if !utf8.ValidString(text) {
		return wire.Invalid("%s is not valid UTF-8", name)
	}
	if length := utf8.RuneCountInString(text); length > longest {
		return wire.Invalid("%s has %d characters; the limit is %d", name, length, longest)
	}
	return nil
}

func checkPresentation(p wire.Presentation) error {
	switch {
	case p.TaskID == "":
		return wire.Invalid("task_id is missing: give any name that stays the same throughout one task")
	case p.Target == "":
		return wire.Invalid("target is missing: give the name of a configured target")
	case p.Arguments.Kind() != '{':
		return wire.Invalid(`arguments must be an object, such as {"method": "GET", "path": "/"}`)
	}
	return errors.Join(checkText("task_id", p.TaskID, longestName), checkText("target", p.Target, longestName))
}

func checkProposal(p *wire.Proposal, key string) error {
	if p.Run != "" && p.Run != record.OnApproval && p.Run != record.OnRequest {
		return wire.Invalid("run must be %q or %q", record.OnApproval, record.OnRequest)
	}
	return errors.Join(checkPresentation(p.Presentation()), checkText("reason", p.Reason, longestNote), checkText("Idempotency-Key", key, longestName))
}

func checkBallot(b *wire.Ballot) error {
	switch {
	case b.Vote != approvers.Approve && b.Vote != approvers.Deny:
		return wire.Invalid("vote must be %q or %q", approvers.Approve, approvers.Deny)
	case b.Digest == "":
		return wire.Invalid("digest is missing: give the digest of the action that you reviewed")
	}
	return checkText("comment", b.Comment, longestNote)
}

// Problem returns what a door should tell its caller about an error of the gate.
func (g *Gate) Problem(err error) *wire.Problem {
	if problem, ok := errors.AsType[*wire.Problem](err); ok {
		return problem
	}
	switch {
	case errors.Is(err, errNoRecord):
		return wire.Refuse(wire.NotFound, "Check the id; a missing record does not show that the action did not run.", "there is no record of this action that you may read")
	case errors.Is(err, executors.ErrUnknownTarget):
		return wire.Malformed(wire.UnknownTarget, "%v", err)
	case errors.Is(err, executors.ErrInvalid):
		return wire.Malformed(wire.InvalidArguments, "%v", err)
	case errors.Is(err, executors.ErrTooLarge):
		return wire.Refuse(wire.TooLarge, "Send less in one action, or ask the operator to raise the limit.", "%v", err)
	case errors.Is(err, executors.ErrNotSent):
		return wire.Refuse(wire.NotStarted, "Send the same request again shortly.", "not sent: %v", err)
	case errors.Is(err, ledger.ErrLogFull):
		g.logRefusal("the audit log is full, so no new action is taken; set audit.archive on an instance, or raise audit.backlog")
		return wire.Refuse(wire.NotStarted, "Tell the operator.", "the audit log is full until it is archived, and nothing starts without a record")
	case errors.Is(err, ledger.ErrUnavailable):
		g.logRefusal("the ledger is unavailable", "error", err)
		return wire.Refuse(wire.Unavailable, "Send the same request again shortly.", "the ledger is unavailable, and nothing starts without it")
	case overtaken(err), errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return wire.Refuse(wire.Unavailable, "Send the same request again shortly.", "the request was interrupted")
	}
	g.log.Error("request failed", "error", err)
	return wire.Refuse(wire.Internal, "Tell the operator, who will find the cause in the sidecar's log.", "the sidecar could not handle this request")
}

func (g *Gate) logRefusal(message string, args ...any) {
	g.log.Log(context.Background(), g.refusalLogged.level(g.now(), slog.LevelError), message, args...)
}
