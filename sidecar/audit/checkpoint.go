package audit

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/sidecar/ledger"
)

// A Cursor is a log's id and a size. A deployment's cursors sort in the order of sealing.
type Cursor string

// Latest is after every checkpoint.
const Latest Cursor = "7ZZZZZZZZZZZZZZZZZZZZZZZZZ-0000000000000000000"

var cursorForm = regexp.MustCompile(`^[0-9A-Z]{26}-[0-9]{19}$`)

// Valid reports whether c is a cursor, or is "" for the oldest record kept.
func (c Cursor) Valid() bool { return c == "" || cursorForm.MatchString(string(c)) }

func cursorAt(origin string, size int64) Cursor {
	return Cursor(fmt.Sprintf("%s-%019d", path.Base(origin), size))
}

// A checkpoint commits to the first size records of a log.
type checkpoint struct {
	origin string
	size   int64
	root   tlog.Hash
	// since is the size at the checkpoint before.
	since int64
	at    envelope.Timestamp
	// The ledger's entries in (after, through] are those that it adds.
	incarnation    string
	after, through ledger.Position

	note string
}

const checkpointForm = "%s\n%d\n%s\nv 1\nsince %d\ntime %s\nledger %q %q %q\n"

func (c *checkpoint) cursor() Cursor { return cursorAt(c.origin, c.size) }

func (c *checkpoint) text() string {
	return fmt.Sprintf(checkpointForm, c.origin, c.size, c.root, c.since, c.at, c.incarnation, c.after, c.through)
}

// parseCheckpoint checks no signature.
func parseCheckpoint(signed string) (*checkpoint, error) {
	c := &checkpoint{note: signed}
	var root, at string
	_, err := fmt.Sscanf(signed, checkpointForm, &c.origin, &c.size, &root, &c.since, &at, &c.incarnation, &c.after, &c.through)
	if err == nil {
		c.root, err = tlog.ParseHash(root)
	}
	if err != nil || c.at.UnmarshalText([]byte(at)) != nil || !strings.HasPrefix(signed, c.text()+"\n") {
		return nil, errors.New("it is damaged, or from a later release")
	}
	return c, nil
}

// An end says that an export which began at from had all that was sealed, at one time.
type end struct {
	from, through Cursor
	at            envelope.Timestamp
}

const endForm = "countersign export end\nv 1\nfrom %s\nthrough %s\ntime %s\n"

func (e *end) text() string { return fmt.Sprintf(endForm, e.from, e.through, e.at) }

func parseEnd(text string) (*end, error) {
	e := new(end)
	var at string
	if _, err := fmt.Sscanf(text, endForm, &e.from, &e.through, &at); err != nil {
		return nil, errors.New("it is no export's end, or is from a later release")
	}
	return e, e.at.UnmarshalText([]byte(at))
}

// An opening is the data of a log's first record. Each field is a signed checkpoint, or "".
type opening struct {
	// Previous is the last one that the ledger held.
	Previous string `json:"previous,omitempty"`
	// Lost is a later one that the sealer had seen.
	Lost string `json:"lost,omitempty"`
}

// firstRecord is the event that opens a log. Its detail says why the log does not simply continue.
type firstRecord struct {
	Detail string  `json:"detail"`
	Data   opening `json:"data"`
}
