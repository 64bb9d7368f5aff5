package gate

import (
	"context"
	"errors"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/sidecar/audit"
	"github.com/countersign-dev/countersign/sidecar/ledger"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

func (g *Gate) mayAudit(person string) error {
	if g.directory.SeesAll(person) {
		return nil
	}
	return wire.Refuse(wire.Forbidden, "Ask the operator to add you to the group "+approvers.Auditors+".", "%s may not read the audit log", person)
}

func explainTrim(err error) error {
	if errors.Is(err, ledger.ErrTrimmed) {
		return wire.Refuse(wire.InvalidRequest, "Read them from the archive, and start afresh for what follows.", "claims after that position have been archived and removed from the ledger")
	}
	return err
}

// Audit returns a stretch of the ledger's claims and events, sealed or not, to an auditor or operator.
func (g *Gate) Audit(ctx context.Context, person, after string, limit int) (*wire.AuditPage, error) {
	if err := g.mayAudit(person); err != nil {
		return nil, err
	}
	entries, err := g.ledger.Log(ctx, ledger.Position(after), limit)
	if errors.Is(err, ledger.ErrPosition) {
		return nil, wire.Invalid("after must be the value that an earlier page gave")
	}
	page := &wire.AuditPage{After: after}
	for _, entry := range entries {
		page.Claims, page.After = append(page.Claims, entry.Value), string(entry.Position)
	}
	return page, explainTrim(err)
}

// audited finds a deployment's gate; "" is the instance's own.
func (d *Desk) audited(deployment string) (*Gate, error) {
	for _, g := range d.all() {
		if g.deployment == deployment || deployment == "" && g == d.own {
			return g, nil
		}
	}
	return nil, wire.Invalid("this instance serves no deployment %.64q", deployment)
}

// Audit is [Gate.Audit] for a deployment.
func (d *Desk) Audit(ctx context.Context, person, deployment, after string, limit int) (*wire.AuditPage, error) {
	g, err := d.audited(deployment)
	if err != nil {
		return nil, err
	}
	return g.Audit(ctx, person, after, limit)
}

// Sealed returns a page of an export to an auditor or operator. The notary signs its end.
func (d *Desk) Sealed(ctx context.Context, person string, notary *audit.Notary, q wire.SealedQuery) (*wire.SealedPage, error) {
	if err := d.own.mayAudit(person); err != nil {
		return nil, err
	}
	g, err := d.audited(q.Deployment)
	if err != nil {
		return nil, err
	}
	from, after := audit.Cursor(q.From), audit.Cursor(q.After)
	if !from.Valid() || !after.Valid() || from > after {
		return nil, wire.Invalid("from and after must be the values that an earlier page gave")
	}
	reader := &audit.Reader{Ledger: g.ledger}
	if q.Payloads {
		reader.Payload = func(ctx context.Context, id string) ([]byte, error) {
			stored, err := g.ledger.Get(ctx, payloadKey(id))
			return stored.Value, err
		}
	}
	page, err := reader.Page(ctx, notary, from, after)
	return page, explainTrim(err)
}

// eligible is nil on an instance that leaves approvals to others.
func (g *Gate) eligible(a *envelope.Action, earlier []approvers.Vote) approvers.Tally {
	if len(g.directory) == 0 {
		return nil
	}
	return g.directory.Tally(a.Approval, earlier)
}
