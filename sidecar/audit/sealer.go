package audit

import (
	"context"
	"crypto/rand"
	"encoding/json/v2"
	"errors"
	"log/slog"
	"path"
	"time"

	"github.com/oklog/ulid/v2"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/sidecar/ledger"
	"github.com/countersign-dev/countersign/sidecar/record"
)

// A Sealer signs checkpoints over one deployment's claims.
type Sealer struct {
	Ledger     ledger.Ledger
	Deployment string
	Notary     *Notary
	// Shared is set if other processes use the ledger, so that a lease is needed.
	Shared bool
	// Page is the most claims that one checkpoint adds.
	Page int
	Log  *slog.Logger

	name string
	// tree is the log that this process is extending, or nil. Its root is in known.
	tree *tree
	// known is the latest trusted checkpoint that this process has seen.
	known  *checkpoint
	leased time.Time
}

// Run seals until ctx ends, then seals what is left and gives up the lease.
func (s *Sealer) Run(ctx context.Context) {
	repeat(ctx, s.Log, "claims cannot be sealed", s.Step)
	ctx = context.WithoutCancel(ctx)
	if _, err := s.Step(ctx); err == nil && s.Shared && s.tree != nil {
		if lease, err := s.Ledger.Get(ctx, sealLeaseKey); err == nil && string(lease.Value) == s.name {
			batch := ledger.NewBatch()
			batch.Require(sealLeaseKey, lease.Version)
			batch.Delete(sealLeaseKey)
			_ = s.Ledger.Commit(ctx, batch) // otherwise it runs out
		}
	}
}

// Step seals one page, and reports whether it was full. It fails with
// [ledger.ErrConflict] while another instance is sealing.
func (s *Sealer) Step(ctx context.Context) (more bool, _ error) {
	if s.name == "" {
		s.name = rand.Text()[:10]
	}
	stored, err := s.Ledger.Get(ctx, headKey)
	if err != nil {
		return false, err
	}
	head := s.trust(string(stored.Value))
	if head == nil || head != s.known {
		s.tree = nil
	}
	if s.Shared && s.tree == nil {
		if lease, err := s.Ledger.Get(ctx, sealLeaseKey); err != nil {
			return false, err
		} else if lease.Value != nil && string(lease.Value) != s.name {
			return false, ledger.ErrConflict
		}
	}
	next := &checkpoint{at: envelope.At(time.Now())}
	if next.incarnation, err = s.Ledger.Incarnation(ctx); err != nil {
		return false, err
	}
	// Also from a checkpoint that is not trusted, or a lost key would have all of history sealed twice.
	if claimed, err := parseCheckpoint(string(stored.Value)); err == nil {
		next.after = claimed.through
	}
	entries, err := s.Ledger.Log(ctx, next.after, s.Page)
	if head == nil && (errors.Is(err, ledger.ErrPosition) || errors.Is(err, ledger.ErrTrimmed)) {
		next.after = ""
		entries, err = s.Ledger.Log(ctx, "", s.Page)
	}
	if err != nil {
		return false, err
	}
	if len(entries) == 0 {
		return false, s.renew(ctx)
	}
	return len(entries) == s.Page, s.seal(ctx, stored, head, next, entries)
}

// trust returns the ledger's checkpoint if a trusted key signed it for this deployment.
func (s *Sealer) trust(signed string) *checkpoint {
	if s.known != nil && signed == s.known.note {
		return s.known
	}
	head, err := s.Notary.openCheckpoint(signed)
	if err != nil || path.Dir(head.origin) != s.origins() {
		return nil
	}
	if s.known == nil || head.cursor() > s.known.cursor() {
		s.known, s.tree = head, nil
	}
	return head
}

func (s *Sealer) origins() string { return "countersign/" + s.Deployment }

// renew keeps the lease through a lull, since each new sealer begins a new log.
func (s *Sealer) renew(ctx context.Context) error {
	if !s.Shared || s.tree == nil || time.Since(s.leased) < leaseLife/3 {
		return nil
	}
	batch := ledger.NewBatch()
	batch.Lease(sealLeaseKey, s.name, leaseLife)
	s.leased = time.Now()
	return s.Ledger.Commit(ctx, batch)
}

func (s *Sealer) seal(ctx context.Context, stored ledger.Entry, head, next *checkpoint, entries []ledger.Logged) (err error) {
	// Once a checkpoint is signed, its log ends unless that checkpoint is known to be stored.
	grown := s.tree
	s.tree = nil
	var sealed seal
	var broken string
	if grown == nil || head.incarnation != next.incarnation {
		broken = s.breakBefore(stored, head, next)
		if sealed.First, err = s.firstRecord(head, next.at, broken); err != nil {
			return err
		}
		grown = &tree{Origin: s.newOrigin()}
	}
	next.since, sealed.Frontier = grown.Size, grown.start().Frontier
	if sealed.First != nil {
		grown.add(tlog.RecordHash(sealed.First), nil)
	}
	for _, entry := range entries {
		grown.add(tlog.RecordHash(entry.Value), nil)
	}
	next.origin, next.size, next.root, next.through = grown.Origin, grown.Size, grown.root(), entries[len(entries)-1].Position
	if next.note, err = s.Notary.sign(next.text()); err != nil {
		return err
	}
	sealed.checkpoint = next
	member, err := sealed.member()
	if err != nil {
		return err
	}

	batch := ledger.NewBatch()
	batch.RequireIncarnation(next.incarnation)
	batch.Require(headKey, stored.Version)
	batch.Put(headKey, []byte(next.note), stateLife)
	batch.Insert(sealsIndex, member)
	if s.Shared {
		batch.Lease(sealLeaseKey, s.name, leaseLife)
	}
	if err := s.Ledger.Commit(ctx, batch); err != nil {
		return err
	}
	s.tree, s.known, s.leased = grown, next, time.Now()
	if broken != "" {
		s.Log.Warn("the audit log has a break, and goes on under a new origin", "origin", next.origin, "why", broken)
	}
	return nil
}

// breakBefore says why claims may have been lost since the last checkpoint, or is "".
func (s *Sealer) breakBefore(stored ledger.Entry, head, next *checkpoint) string {
	switch {
	case head == nil && stored.Version != ledger.Absent:
		return "the ledger's last checkpoint was not signed by a trusted key"
	case head == nil && s.known != nil:
		return "the ledger was emptied"
	case head == nil:
		return ""
	case head != s.known:
		return "the ledger went back in time"
	case head.incarnation != next.incarnation:
		return "the ledger was restarted, restored or replaced"
	}
	return ""
}

func (s *Sealer) firstRecord(head *checkpoint, now envelope.Timestamp, broken string) ([]byte, error) {
	var o opening
	if head != nil {
		o.Previous = head.note
	}
	if s.known != head {
		o.Lost = s.known.note
	}
	data, err := json.Marshal(&o)
	if err != nil {
		return nil, err
	}
	return record.Event{Kind: "log", At: now, Detail: broken, Data: data}.Encode()
}

// newOrigin sorts after the last known one, whatever this machine's clock says.
func (s *Sealer) newOrigin() string {
	at := ulid.Now()
	if s.known != nil {
		if last, err := ulid.Parse(path.Base(s.known.origin)); err == nil {
			at = max(at, last.Time()+1)
		}
	}
	return s.origins() + "/" + ulid.MustNew(at, rand.Reader).String()
}
