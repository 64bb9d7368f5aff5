package record

import (
	"fmt"

	"github.com/countersign-dev/countersign/approvers"
)

// Next tells the agent, in one sentence, what to do now.
func (r *Record) Next() string {
	next := r.nextAfterwards()
	if next == "" {
		next = r.next()
	}
	if r.Proposal.MayHaveRun {
		next = "The ledger was restored, so this action may have run before: check the target first. " + next
	}
	return next
}

func (r *Record) next() string {
	id := r.Proposal.ID
	switch r.State {
	case Pending:
		return fmt.Sprintf("Pending, not started: a person must approve it, so wait for action %s and do not try another way.", id)
	case Approved:
		if r.Proposal.Run == OnRequest {
			return fmt.Sprintf("Approved, not started%s: wait for action %s or present it again before %s, and it will run once.", r.because(), id, r.Deadline)
		}
		return fmt.Sprintf("Approved, not started%s: it will run by itself, so wait for action %s.", r.because(), id)
	case Running:
		return fmt.Sprintf("Started, with no answer yet: wait for action %s and do not propose it again.", id)
	case Executed:
		return "It ran and the target answered: read the result to see whether it succeeded."
	case Unknown:
		return fmt.Sprintf("It may have run%s: check the target or ask a person before you propose it again.", r.because())
	case Denied:
		return fmt.Sprintf("Denied by %s%s: do not repeat it or work around the denial; tell your user.", r.denier(), r.because())
	case Expired:
		return "Nobody decided in time: propose it again if it is still wanted."
	case Unclaimed:
		return "It was approved, but you did not come back for it in time: propose it again if it is still wanted."
	case Withdrawn:
		return "You withdrew it: there is nothing more to do."
	case Undeliverable:
		return fmt.Sprintf("No approver could be reached%s: tell your user, and propose it again once that is mended.", r.because())
	case Stale:
		return fmt.Sprintf("It can no longer run as proposed%s: propose it again if it is still wanted.", r.because())
	default:
		return fmt.Sprintf("It was not sent%s: propose it again if the cause may pass, or else tell your user.", r.because())
	}
}

// Standing tells a person, in one sentence, where the action stands.
func (r *Record) Standing(tally approvers.Tally) string { return r.standing(tally) + r.afterwards() }

func (r *Record) standing(tally approvers.Tally) string {
	notRun := "Not run."
	if r.Proposal.MayHaveRun {
		notRun = "It may have run before the ledger was restored."
	}
	switch r.State {
	case Pending:
		return fmt.Sprintf("Waiting for %s. %s", tally.Missing(), notRun)
	case Approved:
		if r.Proposal.Run == OnRequest {
			return fmt.Sprintf("Approved, and waiting for the agent to come back for it%s. %s", r.because(), notRun)
		}
		if r.Cause.Reason != "" {
			return fmt.Sprintf("Approved, but it cannot be sent yet%s; it is tried again until the deadline. %s", r.because(), notRun)
		}
		if !r.Proposal.MayHaveRun {
			return "Approved, and about to run."
		}
		return "Approved, and about to run. " + notRun
	case Running:
		return "Running."
	case Executed:
		_, answer := r.EndedAt()
		if r.Proposal.MayHaveRun {
			return fmt.Sprintf("Ran; the target answered %s. It may also have run before the ledger was restored.", answer)
		}
		return fmt.Sprintf("Ran once; the target answered %s.", answer)
	case Unknown:
		return fmt.Sprintf("Outcome unknown%s. It may have run, and will not be sent again.", r.because())
	case Denied:
		return fmt.Sprintf("Denied by %s%s. %s", r.denier(), r.because(), notRun)
	case Expired:
		return "Expired: nobody decided in time. " + notRun
	case Unclaimed:
		return "Approved, but the agent never came back for it. " + notRun
	case Withdrawn:
		return "Withdrawn by the agent. " + notRun
	case Undeliverable:
		return fmt.Sprintf("No approver could be reached%s. %s", r.because(), notRun)
	case Stale:
		return fmt.Sprintf("Stale%s. %s", r.because(), notRun)
	default:
		return fmt.Sprintf("Could not be sent%s. %s", r.because(), notRun)
	}
}

func (r *Record) denier() string {
	if r.Cause.By == ByPerson {
		return r.Cause.Person
	}
	return "policy"
}

func (r *Record) because() string {
	if r.Cause.Reason == "" {
		return ""
	}
	return " (" + r.Cause.Reason + ")"
}
