package audit

import (
	"bytes"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"slices"

	"golang.org/x/mod/sumdb/tlog"
)

// ErrNoClaims means that a source has no sealed claim about an action.
var ErrNoClaims = errors.New("no sealed claim about this action")

// A Receipt is one action's claims and policies, each with its proof.
type Receipt struct {
	Text   []byte
	Claims int
	// Missing are the policies whose source the source does not hold, and Undecided
	// is set if it does not hold the decision.
	Missing   []string
	Undecided bool
}

// subject is what a record is about.
type subject struct {
	ID     string         `json:"id"`
	Kind   string         `json:"kind"`
	Detail string         `json:"detail"`
	Data   jsontext.Value `json:"data"`
	Action struct {
		PolicyID string `json:"policy_id"`
	} `json:"action"`
}

func subjectOf(l *Line) (s subject) {
	if json.Unmarshal(l.Record, &s) != nil {
		return subject{}
	}
	return s
}

func (s subject) isPolicySource() bool { return s.ID == "" && s.Kind == policyKind && s.Data != nil }

// Receipt proves an action's records against the first checkpoint that covers each.
func (s *Source) Receipt(ctx context.Context, id string, withPayload bool) (*Receipt, error) {
	var claims []*Line
	policies := make(map[string]*Line)
	quotedID, quotedKind := []byte(`"`+id+`"`), []byte(`"kind":"`+policyKind+`"`)
	err := s.prove(ctx, func(l *Line) bool {
		if !bytes.Contains(l.Record, quotedID) && !bytes.Contains(l.Record, quotedKind) {
			return false
		}
		about := subjectOf(l)
		return about.ID == id || about.isPolicySource()
	}, func(l *Line) {
		if about := subjectOf(l); about.ID != id {
			policies[about.Detail] = l
		} else if !slices.ContainsFunc(claims, func(other *Line) bool { return other.Hash == l.Hash }) {
			claims = append(claims, l)
		}
	})
	if err != nil {
		return nil, err
	}
	if len(claims) == 0 {
		return nil, ErrNoClaims
	}
	r := &Receipt{Text: (&Line{Receipt: id}).AppendTo(nil), Claims: len(claims)}
	var used []string
	for _, claim := range claims {
		if policy := subjectOf(claim).Action.PolicyID; policy != "" && !slices.Contains(used, policy) {
			if used = append(used, policy); policies[policy] == nil {
				r.Missing = append(r.Missing, policy)
			} else {
				r.Text = policies[policy].AppendTo(r.Text)
			}
		}
		if !withPayload {
			claim.Payload = nil
		}
		r.Text = claim.AppendTo(r.Text)
	}
	r.Undecided = len(used) == 0
	return r, nil
}

// prove passes each wanted record to found, with its proof and checkpoint.
func (s *Source) prove(ctx context.Context, wanted func(*Line) bool, found func(*Line)) error {
	var sealed *tree
	var leaves []tlog.Hash
	var waiting []placed
	for line, err := range s.boundedLines() {
		switch {
		case err != nil:
			return err
		case ctx.Err() != nil:
			return ctx.Err()
		case line.Start != nil && (*tree)(line.Start).wellFormed():
			sealed, leaves, waiting = (*tree)(line.Start), nil, nil
		case sealed == nil:
			return line.finding("this is not the start of an export or of an archive file")
		case line.sealed() != nil:
			if leaves = append(leaves, line.Hash); wanted(line.Line) {
				waiting = append(waiting, line)
			}
		case line.Checkpoint != "":
			for _, l := range waiting {
				c, err := parseCheckpoint(line.Checkpoint)
				if err == nil {
					l.Proof, err = sealed.prove(leaves, l.Index)
				}
				if err != nil || !c.includes(l.Line) {
					return l.finding("this record cannot be proved against the checkpoint at line %d", line.Place.Line)
				}
				l.Checkpoint = line.Checkpoint
				found(l.Line)
			}
			for _, leaf := range leaves {
				sealed.add(leaf, nil)
			}
			leaves, waiting = leaves[:0], nil
		}
	}
	return nil
}

func (c *checkpoint) includes(l *Line) bool {
	return tlog.CheckRecord(l.Proof, c.size, c.root, l.Index, tlog.RecordHash(l.sealed())) == nil
}

// proved verifies one line of a receipt.
func (v *verifier) proved(l *Line) error {
	if l.Record == nil {
		return v.at.finding("this line has no place in a receipt")
	}
	if err := v.content(l); err != nil {
		return err
	}
	c, err := v.Notary.openCheckpoint(l.Checkpoint)
	if err != nil {
		return v.at.finding("this checkpoint cannot be trusted: %v", err)
	}
	if !c.includes(l) {
		return v.at.finding("the proof does not lead from record %d to its checkpoint", l.Index)
	}
	about := subjectOf(l)
	switch {
	case about.isPolicySource() && v.policy == "":
		v.policy = about.Detail
	case about.ID != v.Receipt:
		return v.at.finding("this record is not about action %s", v.Receipt)
	case v.policy != "" && v.policy != about.Action.PolicyID:
		return v.at.finding("the policy on the line before is not the one that made this decision")
	case cursorAt(c.origin, l.Index) <= v.claimed:
		return v.at.finding("this claim was not sealed after the one before it: it was repeated or moved")
	default:
		v.policy, v.claimed = "", cursorAt(c.origin, l.Index)
	}
	v.Records, v.SealedAt, v.found = v.Records+1, max(v.SealedAt, c.at), v.found || v.wanted != nil && v.wanted.text() == c.text()
	return nil
}
