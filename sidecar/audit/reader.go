package audit

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json/v2"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/sidecar/ledger"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// A seal is a checkpoint as the ledger keeps it, for as long as it keeps the claims that it adds.
type seal struct {
	Format int    `json:"v"`
	Note   string `json:"checkpoint"`
	// Frontier is the tree before those claims, so that an export can begin here.
	Frontier []tlog.Hash `json:"frontier"`
	// First is the log's own first record, in its first seal.
	First []byte `json:"first,omitempty"`

	checkpoint *checkpoint
}

func (s *seal) member() (string, error) {
	s.Format, s.Note = Format, s.checkpoint.note
	encoded, err := json.Marshal(s)
	return string(s.checkpoint.cursor()) + " " + string(encoded), err
}

// past sorts after the seal at c, and before the next.
func (c Cursor) past() string { return string(c) + "!" }

func parseSeal(member string) (s *seal, err error) {
	s = new(seal)
	key, encoded, _ := strings.Cut(member, " ")
	if err = json.Unmarshal([]byte(encoded), s); err == nil {
		s.checkpoint, err = parseCheckpoint(s.Note)
	}
	if err != nil || s.Format != Format || s.checkpoint.cursor() != Cursor(key) {
		return nil, fmt.Errorf("the seal at %.50q is damaged, or from a later release", key)
	}
	return s, nil
}

func (s *seal) start() *Line {
	return &Line{Start: &Start{s.checkpoint.origin, s.checkpoint.since, s.Frontier}}
}

func (s *seal) begins() Cursor { return cursorAt(s.checkpoint.origin, s.checkpoint.since) }

// follows returns the checkpoint that the ledger held before this one, or "".
func (s *seal) follows() Cursor {
	if s.First == nil {
		return s.begins()
	}
	var first firstRecord
	if json.Unmarshal(s.First, &first) == nil {
		if previous, err := parseCheckpoint(first.Data.Previous); err == nil {
			return previous.cursor()
		}
	}
	return ""
}

// A Reader turns what a ledger has sealed into lines. It vouches for nothing: [Verify] does.
type Reader struct {
	Ledger ledger.Ledger
	// Payload returns an action's payload, or nil. It is nil to leave payloads out.
	Payload func(ctx context.Context, id string) ([]byte, error)
}

const sealsAtOnce = 256

func (r *Reader) seals(ctx context.Context, after Cursor, limit int) ([]*seal, error) {
	members, err := r.Ledger.Range(ctx, sealsIndex, ledger.Span{After: after.past(), Limit: limit})
	seals := make([]*seal, len(members))
	for i := 0; i < len(members) && err == nil; i++ {
		seals[i], err = parseSeal(members[i])
	}
	return seals, err
}

// appendSeal adds the records that a seal adds, and its checkpoint.
func (r *Reader) appendSeal(ctx context.Context, text []byte, s *seal) ([]byte, error) {
	text, _, err := r.appendStretch(ctx, text, s, "", math.MaxInt)
	return text, err
}

// appendStretch is [Reader.appendSeal] for the records after a cursor. Once text is
// longer than room it stops, since payloads can make one seal larger than memory.
func (r *Reader) appendStretch(ctx context.Context, text []byte, s *seal, after Cursor, room int) (_ []byte, through Cursor, _ error) {
	c, index := s.checkpoint, s.checkpoint.since
	resumes := after > s.begins()
	if s.First != nil {
		if !resumes {
			text = recordLine(index, s.First).AppendTo(text)
		}
		index++
	}
	entries, err := r.Ledger.Log(ctx, c.after, int(min(max(c.size-index, 1), MostInSeal)))
	if err != nil {
		return nil, "", err
	}
	if last := slices.IndexFunc(entries, func(e ledger.Logged) bool { return e.Position == c.through }); last >= 0 {
		entries = entries[:last+1]
	} else if kept, err := r.seals(ctx, "", 1); err != nil {
		return nil, "", err
	} else if len(kept) == 0 || kept[0].checkpoint.cursor() > c.cursor() {
		return nil, "", ledger.ErrTrimmed
	}
	for i, entry := range entries {
		at := index + int64(i)
		if resumes && cursorAt(c.origin, at) < after {
			continue
		}
		line := recordLine(at, entry.Value)
		if line.Payload, err = r.payloadOf(ctx, line); err != nil {
			return nil, "", err
		}
		if text = line.AppendTo(text); len(text) > room && i < len(entries)-1 {
			return text, cursorAt(c.origin, at+1), nil
		}
	}
	return (&Line{Checkpoint: s.Note}).AppendTo(text), c.cursor(), nil
}

func (r *Reader) payloadOf(ctx context.Context, line *Line) ([]byte, error) {
	if r.Payload == nil {
		return nil, nil
	}
	id, bound := boundPayload(line)
	if bound.Length == 0 || base64.StdEncoding.EncodedLen(bound.Length)+len(line.Record) > longestContent {
		return nil, nil
	}
	payload, err := r.Payload(ctx, id)
	if err != nil || envelope.PayloadOf(payload) != bound {
		return nil, err
	}
	return payload, nil
}

// boundPayload returns the payload that a decision's action binds, which is zero for any other record.
func boundPayload(line *Line) (id string, bound envelope.Payload) {
	var claim struct {
		ID     string `json:"id"`
		Action struct {
			Arguments struct {
				Body  envelope.Payload `json:"body"`
				Stdin envelope.Payload `json:"stdin"`
				JSON  envelope.Payload `json:"json"`
			} `json:"arguments"`
		} `json:"action"`
	}
	if !bytes.Contains(line.Record, []byte(`"arguments"`)) || json.Unmarshal(line.Record, &claim) != nil {
		return "", bound
	}
	arguments := claim.Action.Arguments
	return claim.ID, cmp.Or(arguments.Body, arguments.Stdin, arguments.JSON)
}

// Page returns the lines after a cursor, for an export that began at from, or
// that begins here if from is "". It fails with [ledger.ErrTrimmed] if some are gone.
func (r *Reader) Page(ctx context.Context, n *Notary, from, after Cursor) (*wire.SealedPage, error) {
	const enough = 4 << 20
	now := envelope.At(time.Now())
	// Before the seals, so that they include it.
	head, err := r.Ledger.Get(ctx, headKey)
	if err != nil {
		return nil, err
	}
	seals, err := r.seals(ctx, after, sealsAtOnce)
	if err != nil {
		return nil, err
	}
	page := &wire.SealedPage{More: len(seals) == sealsAtOnce}
	var text []byte
	for _, s := range seals {
		if len(text) >= enough {
			page.More = true
			break
		}
		if after != "" && s.follows() > after {
			return nil, ledger.ErrTrimmed
		}
		if from == "" {
			from, after = s.begins(), ""
		}
		if after == "" || s.First != nil && after <= s.begins() {
			text = s.start().AppendTo(text)
		}
		if text, after, err = r.appendStretch(ctx, text, s, after, 2*enough); err != nil {
			return nil, err
		}
		if after != s.checkpoint.cursor() {
			page.More = true
			break
		}
	}
	page.Lines, page.From, page.After = string(text), string(from), string(after)

	var sealedThrough ledger.Position
	whole := from != ""
	if latest, err := parseCheckpoint(string(head.Value)); err == nil {
		page.Checkpoint, sealedThrough, whole = latest.note, latest.through, whole && latest.cursor() <= after
	}
	if page.More {
		return page, nil
	}
	if unsealed, err := r.Ledger.Log(ctx, sealedThrough, 1); err == nil {
		page.Unsealed = len(unsealed) > 0
	}
	if whole {
		page.End, err = n.sign((&end{from, after, now}).text())
	}
	return page, err
}
