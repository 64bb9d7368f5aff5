package audit

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"path"
	"slices"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/countersign-dev/countersign/envelope"
)

// Checks say what to verify a source against.
type Checks struct {
	Notary *Notary
	// Checkpoint, if set, is a signed checkpoint that the source must hold.
	Checkpoint string
	// Signatures also checks each action's digest, and each proposal, vote and envelope.
	Signatures bool
}

// A Report is what verifying found. Its counts are of what was proved before any damage.
type Report struct {
	Records     int64 `json:"records"`
	Checkpoints int64 `json:"checkpoints"`
	Logs        int   `json:"logs"`
	// Receipt is the action's id, if the source is a receipt.
	Receipt string `json:"receipt,omitempty"`
	// Checkpoint is the last one, signed at SealedAt.
	Checkpoint string             `json:"checkpoint,omitempty"`
	SealedAt   envelope.Timestamp `json:"sealed_at,omitzero"`
	// CompleteAt is when the log was known to end no later than the source does, or 0.
	CompleteAt envelope.Timestamp `json:"complete_at,omitzero"`
	// Damage is the first sign that the source is not what was sealed.
	Damage *Finding `json:"damage,omitzero"`
	// Breaks are the places where the ledger may have lost claims.
	Breaks []*Finding `json:"breaks,omitempty"`
	// Unknown is what the source cannot show.
	Unknown []string `json:"unknown,omitempty"`
	// Unproved is set for an export that may have been cut exactly at a checkpoint.
	Unproved bool `json:"unproved_end,omitzero"`
}

type verifier struct {
	Checks
	Report
	folder bool
	wanted *checkpoint
	found  bool
	// policy is the one on a receipt's last line, which the next must name.
	policy string
	// claimed is the place in the log of a receipt's last claim.
	claimed Cursor

	at   Place
	from Cursor
	tree *tree
	// sealed is the tree's size at its last checkpoint, and pending the first line since.
	sealed  int64
	pending *Place
	first   []byte
	// furthest is the latest checkpoint so far. An archive file may repeat what is before it.
	furthest *checkpoint
	// tails wait for a later file to repeat them.
	tails []tail
}

// A tail is the records after an archive file's last checkpoint, and the tree that they lead to.
type tail struct {
	Place
	*tree
}

// Verify reads a whole source, or up to its first damage. An error means that it could not be read.
func Verify(ctx context.Context, s *Source, c Checks) (_ *Report, err error) {
	v := &verifier{Checks: c, folder: s.folder, at: Place{s.parts[0].name, 1}}
	if c.Checkpoint != "" {
		if v.wanted, err = c.Notary.openCheckpoint(c.Checkpoint); err != nil {
			return nil, fmt.Errorf("the checkpoint to compare with cannot be used: %w", err)
		}
	}
	err = v.read(ctx, s)
	if damage, ok := errors.AsType[*Finding](err); ok {
		v.Damage, err = damage, nil
	}
	return &v.Report, err
}

func (v *verifier) read(ctx context.Context, s *Source) error {
	for line, err := range s.boundedLines() {
		if err == nil {
			v.at, err = line.Place, ctx.Err()
		}
		if err == nil {
			err = v.line(line.Line)
		}
		if err != nil {
			return err
		}
	}
	return v.finish()
}

func (v *verifier) line(l *Line) error {
	switch {
	case v.Receipt != "":
		return v.proved(l)
	case l.Receipt != "" && v.at.Line == 1 && !v.folder:
		v.Receipt = l.Receipt
		return nil
	case l.Start != nil:
		return v.start((*tree)(l.Start))
	case v.at.Line == 1:
		return v.at.finding("the file does not open with a start line: its beginning was cut off")
	case l.sealed() != nil && l.Checkpoint == "":
		return v.record(l)
	case l.End != "":
		return v.end(l.End)
	case l.sealed() == nil && l.Checkpoint != "":
		return v.checkpoint(l.Checkpoint)
	}
	return v.at.finding("this line has no place in a log")
}

func (v *verifier) start(t *tree) error {
	newFile := v.folder && v.at.Line == 1
	if v.pending != nil && !newFile {
		return v.pending.finding("no checkpoint covers the lines from here to line %d: it was removed, or they were inserted", v.at.Line)
	} else if v.pending != nil {
		v.unknown("The lines from %s to that file's end are not sealed, as after a crash, and were not counted.", v.pending)
		if v.tree.Size > v.sealed && (v.furthest == nil || v.tree.cursor() > v.furthest.cursor()) {
			v.tails = append(v.tails, tail{*v.pending, v.tree})
		}
	}
	switch last := v.furthest; {
	case !t.wellFormed():
		return v.at.finding("this start line was edited")
	case last == nil:
		v.from = t.cursor()
		if t.Size > 0 {
			v.unknown("It begins at record %d of %s; earlier records are not here.", t.Size, t.Origin)
		}
	case t.Origin == last.origin && !newFile:
		return v.at.finding("%s starts a second time", t.Origin)
	case t.Origin == last.origin && t.Size > last.size:
		return v.at.finding("records %d to %d of %s are missing before this file", last.size, t.Size-1, t.Origin)
	case t.Origin == last.origin:
	case path.Dir(t.Origin) != path.Dir(last.origin) || t.cursor() < last.cursor():
		return v.at.finding("%s cannot follow %s: it is older, or another deployment's", t.Origin, last.origin)
	case t.Size > 0:
		return v.at.finding("records 0 to %d of %s are missing before this line", t.Size-1, t.Origin)
	}
	v.tree, v.sealed, v.pending, v.first, v.CompleteAt = t, t.Size, new(v.at), nil, 0
	return v.sameTree()
}

// sameTree holds a file that repeats records to what was verified before it.
func (v *verifier) sameTree() error {
	if last := v.furthest; last != nil && v.tree.Size == last.size && v.tree.Origin == last.origin && v.tree.root() != last.root {
		return v.at.finding("this file and an earlier one differ on the first %d records of %s", last.size, last.origin)
	}
	return nil
}

func (v *verifier) record(l *Line) error {
	switch want := v.tree.Size; {
	case l.Index > want:
		return v.at.finding("record %d should be here, and this is record %d: records were removed or moved", want, l.Index)
	case l.Index < want:
		return v.at.finding("record %d should be here, and this is record %d: it was inserted, repeated or moved", want, l.Index)
	}
	if err := v.content(l); err != nil {
		return err
	}
	if v.pending == nil {
		v.pending, v.CompleteAt = new(v.at), 0
	}
	if l.Index == 0 {
		v.first = l.sealed()
	}
	v.tree.add(l.Hash, nil)
	return cmp.Or(v.sameTree(), v.sameTails())
}

// sameTails tells what a crash left, which a later file repeats exactly, from what was added.
func (v *verifier) sameTails() error {
	for i, t := range slices.Backward(v.tails) {
		if t.Size != v.tree.Size || t.Origin != v.tree.Origin {
			continue
		}
		if t.root() != v.tree.root() {
			return t.finding("the lines from here to this file's end are not sealed, and differ from those up to %s: they were added or edited", v.at)
		}
		v.tails = slices.Delete(v.tails, i, i+1)
	}
	return nil
}

func (v *verifier) content(l *Line) error {
	if tlog.RecordHash(l.sealed()) != l.Hash {
		return v.at.finding("record %d was edited: it does not have its hash", l.Index)
	}
	if l.Payload != nil {
		if _, bound := boundPayload(l); envelope.PayloadOf(l.Payload) != bound {
			return v.at.finding("the payload is not the one that the action of record %d binds", l.Index)
		}
	}
	if v.Signatures {
		if err := v.Notary.checkEvidence(l.Record); err != nil {
			return v.at.finding("record %d: %v", l.Index, err)
		}
	}
	return nil
}

func (v *verifier) checkpoint(signed string) error {
	c, err := v.Notary.openCheckpoint(signed)
	switch {
	case err != nil:
		return v.at.finding("this checkpoint cannot be trusted: %v", err)
	case c.origin != v.tree.Origin:
		return v.at.finding("this checkpoint is for %s, and the records before it are said to be of %s", c.origin, v.tree.Origin)
	case c.size != v.tree.Size:
		return v.at.finding("this checkpoint covers %d records, and %d come before it: records were removed, inserted or moved", c.size, v.tree.Size)
	case c.since != v.sealed || v.pending == nil:
		return v.at.finding("this checkpoint follows one at %d records, and the last was at %d: a checkpoint was removed or repeated", c.since, v.sealed)
	case c.root != v.tree.root():
		return v.pending.finding("the lines from here to line %d are not what was sealed: one was edited, replaced or moved, with its hash and index made to fit", v.at.Line-1)
	}
	if v.wanted != nil && v.wanted.text() == c.text() {
		v.found = true
	}
	if last := v.furthest; last == nil || c.cursor() > last.cursor() {
		counted := c.since
		if last != nil && last.origin == c.origin {
			counted = last.size
		} else if err := v.link(); err != nil {
			return err
		}
		v.Records, v.Checkpoints = v.Records+c.size-counted, v.Checkpoints+1
		v.furthest, v.Report.Checkpoint, v.SealedAt = c, c.note, c.at
	}
	v.sealed, v.pending = c.size, nil
	return nil
}

// link holds a log, whose first checkpoint has just been verified, to the one before it.
func (v *verifier) link() error {
	v.Logs++
	if v.first == nil {
		return nil
	}
	var first firstRecord
	if err := json.Unmarshal(v.first, &first); err != nil {
		return v.pending.finding("this log does not open with a record of what came before it")
	}
	// The new log's own signature vouches for these.
	previous, _ := parseCheckpoint(first.Data.Previous)
	lost, _ := parseCheckpoint(first.Data.Lost)
	last, why := v.furthest, first.Detail
	switch {
	case last == nil && previous != nil:
		v.unknown("It begins after record %d of %s; earlier records are not here.", previous.size-1, previous.origin)
	case last == nil:
	case previous == nil:
		why = cmp.Or(why, "the ledger was emptied or replaced")
	case previous.cursor() > last.cursor():
		return v.pending.finding("this log follows %d records of %s, and the lines before it end at %d of %s: records were removed", previous.size, previous.origin, last.size, last.origin)
	case previous.text() != last.text():
		why = cmp.Or(why, "the ledger went back in time")
	}
	if why != "" {
		found := v.pending.finding("%s; claims made just before may be lost, or appear twice", why)
		if lost != nil && (last == nil || lost.cursor() > last.cursor()) {
			found.Detail += fmt.Sprintf("; %s had reached %d records, and not all are here", lost.origin, lost.size)
		}
		v.Breaks = append(v.Breaks, found)
	}
	return nil
}

func (v *verifier) end(signed string) error {
	text, err := v.Notary.open(signed)
	var e *end
	if err == nil {
		e, err = parseEnd(text)
	}
	switch {
	case err != nil:
		return v.at.finding("this end cannot be trusted: %v", err)
	case v.pending != nil || e.through != v.furthest.cursor():
		return v.at.finding("this end belongs after the checkpoint at %s, which is not the line before it: lines were removed, inserted or moved", e.through)
	case e.from != v.from:
		return v.at.finding("this export began at %s, and the file begins at %s: its beginning was cut off or replaced", e.from, v.from)
	}
	v.CompleteAt = e.at
	return nil
}

func (v *verifier) finish() error {
	for _, t := range v.tails {
		v.Breaks = append(v.Breaks, t.finding("the records from here to this file's end are not sealed, and no file repeats them: they were added, or the ledger lost them"))
	}
	switch {
	case v.pending != nil:
		return v.pending.finding("no checkpoint covers the lines from here on: the file was cut off, or they were added")
	case v.policy != "":
		return v.at.finding("no decision follows this policy: the receipt was cut off")
	case v.Records == 0:
		return v.at.finding("there is no record here")
	case v.wanted != nil && !v.found:
		return v.at.finding("it does not hold the given checkpoint, at %d records of %s: it was cut off, or covers another stretch", v.wanted.size, v.wanted.origin)
	case v.Receipt != "":
		v.unknown("A receipt proves that its claims were sealed, and not that the action has no others.")
	case v.CompleteAt != 0:
	case v.found:
		v.CompleteAt = v.wanted.at
	default:
		v.Unproved = !v.folder
		v.unknown("Nothing signed says where it ends, so it may have been cut off exactly at a checkpoint; a newer checkpoint would show that.")
	}
	return nil
}

func (v *verifier) unknown(format string, args ...any) {
	v.Unknown = append(v.Unknown, fmt.Sprintf(format, args...))
}
