package audit

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"strings"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/sidecar/record"
)

var errOtherClaim = errors.New("its token was signed for another action, person or vote")

// checkEvidence holds a claim to its action and its token, which whoever wrote to the ledger could not forge.
func (n *Notary) checkEvidence(sealed jsontext.Value) error {
	var claim record.AuditEntry
	if err := json.Unmarshal(sealed, &claim); err != nil {
		return errors.New("it is neither a claim nor an event")
	}
	if claim.Action != nil {
		action, err := envelope.ParseAction(claim.Action)
		if err != nil {
			return err
		}
		if _, digest, err := action.Canonical(); err != nil || digest != claim.Digest {
			return errors.New("its action does not have its digest")
		}
	}
	switch decision := claim.Kind == record.DecisionClaim; {
	case claim.Kind == record.VoteClaim:
		return checkToken(n, approvers.SignedVote, claim.Token, func(v *approvers.Vote) bool {
			return v.ActionID == claim.ID && v.Digest == claim.Digest && v.Person == claim.By && string(v.Choice) == claim.Result
		})
	case decision && claim.Result == string(record.Approved):
		return checkToken(n, envelope.EnvelopeKind, claim.Token, func(c *envelope.Claims) bool {
			people := make([]string, len(c.Approvers))
			for i, approver := range c.Approvers {
				people[i] = approver.Person
			}
			return c.Digest == claim.Digest && strings.Join(people, ", ") == claim.By
		})
	case decision && (claim.Result == "ask" || claim.Token != ""):
		return checkToken(n, record.SignedProposal, claim.Token, func(p *record.Proposal) bool {
			return p.ID == claim.ID && p.Digest == claim.Digest
		})
	}
	return nil
}

func checkToken[T any](n *Notary, kind envelope.Kind[T], token string, fits func(*T) bool) error {
	signed, err := kind.Verify(n.tokens, envelope.Token[T](token))
	if err == nil && !fits(signed) {
		return errOtherClaim
	}
	return err
}
