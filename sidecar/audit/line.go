package audit

import (
	"bytes"
	"encoding/base64"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"strconv"

	"golang.org/x/mod/sumdb/tlog"
)

// Format is the version of the lines, and of all that this package stores.
const Format = 1

// A Line is one line of an export, an archive file or a receipt.
type Line struct {
	Format int `json:"v"`

	// Index and Hash are the place and the leaf hash of a record.
	Index int64     `json:"index,omitzero"`
	Hash  tlog.Hash `json:"hash,omitzero"`
	// Payload is not sealed: the action in Record binds it by hash.
	Payload []byte `json:"payload,omitzero"`
	// Record is a claim or an event, byte for byte as it was sealed.
	Record jsontext.Value `json:"record,omitzero"`
	// Raw replaces Record for bytes that cannot stand in a line, which no sidecar writes.
	Raw []byte `json:"raw,omitzero"`
	// Proof leads from a record in a receipt to the Checkpoint on its line.
	Proof tlog.RecordProof `json:"proof,omitzero"`

	// Checkpoint is a signed note that covers the records before it.
	Checkpoint string `json:"checkpoint,omitzero"`
	// Start opens an export or an archive file.
	Start *Start `json:"start,omitzero"`
	// End is a signed note that says how far an export had to go.
	End string `json:"end,omitzero"`
	// Receipt opens a receipt, with its action's id.
	Receipt string `json:"receipt,omitzero"`
}

// A Start stands for the records of a log that come before a file.
type Start struct {
	Origin   string      `json:"origin"`
	Size     int64       `json:"size"`
	Frontier []tlog.Hash `json:"frontier"`
}

func recordLine(index int64, sealed []byte) *Line {
	l := &Line{Index: index, Hash: tlog.RecordHash(sealed)}
	if standsInLine(sealed) {
		l.Record = sealed
	} else {
		l.Raw = append([]byte{}, sealed...)
	}
	return l
}

func standsInLine(sealed []byte) bool {
	return bytes.HasPrefix(sealed, []byte("{")) && bytes.HasSuffix(sealed, []byte("}")) &&
		bytes.IndexByte(sealed, '\n') < 0 && jsontext.Value(sealed).IsValid()
}

// sealed returns the bytes that Hash covers, or nil if the line is not a record's.
func (l *Line) sealed() []byte {
	if l.Record != nil {
		return l.Record
	}
	return l.Raw
}

// AppendTo adds the line's one spelling, and a line feed.
func (l *Line) AppendTo(b []byte) []byte {
	b = strconv.AppendInt(append(b, `{"v":`...), Format, 10)
	switch {
	case l.sealed() != nil:
		b = strconv.AppendInt(append(b, `,"index":`...), l.Index, 10)
		b = appendBytes(b, "hash", l.Hash[:])
		if l.Payload != nil {
			b = appendBytes(b, "payload", l.Payload)
		}
		if l.Record != nil {
			// An encoder might respell it.
			b = append(append(b, `,"record":`...), l.Record...)
		} else {
			b = appendBytes(b, "raw", l.Raw)
		}
		if l.Checkpoint != "" {
			b = appendMember(appendMember(b, "proof", l.Proof), "checkpoint", l.Checkpoint)
		}
	case l.Start != nil:
		b = appendMember(b, "start", l.Start)
	case l.End != "":
		b = appendMember(b, "end", l.End)
	case l.Receipt != "":
		b = appendMember(b, "receipt", l.Receipt)
	default:
		b = appendMember(b, "checkpoint", l.Checkpoint)
	}
	return append(b, "}\n"...)
}

func appendBytes(b []byte, name string, value []byte) []byte {
	b = append(append(append(b, `,"`...), name...), `":"`...)
	return append(base64.StdEncoding.AppendEncode(b, value), '"')
}

func appendMember[T string | *Start | tlog.RecordProof](b []byte, name string, value T) []byte {
	encoded, _ := json.Marshal(value, jsontext.AllowInvalidUTF8(true)) // these types always encode
	return append(fmt.Appendf(b, ",%q:", name), encoded...)
}

func parseLine(text []byte) (*Line, error) {
	if len(text) == 0 {
		return nil, errors.New("this line is blank, and none was written so")
	}
	l := new(Line)
	if err := json.Unmarshal(text, l); err != nil {
		return nil, fmt.Errorf("this is not a line of an audit log: %w", err)
	}
	if l.Format == 0 {
		return nil, errors.New("this is not a line of an audit log")
	}
	if l.Format != Format {
		return nil, fmt.Errorf("this line has format %d, and this release reads format %d", l.Format, Format)
	}
	// Otherwise a line could carry text that nothing vouches for.
	if own := l.AppendTo(make([]byte, 0, len(text)+1)); !bytes.Equal(own[:len(own)-1], text) {
		return nil, errors.New("this line is not spelled as it was written: it was edited, or rewritten by a JSON tool")
	}
	// Its hash would still fit, and whatever reads records would pass it by.
	if standsInLine(l.Raw) {
		return nil, errors.New("this record was hidden by rewriting it as raw bytes")
	}
	return l, nil
}
