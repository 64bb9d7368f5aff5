// Package protocol is the contract between the boundary and its executors.
//   - A Target prepares a Request without network or credential.
//   - Only a Link sends, only once, and only with a Permit.
package protocol

import (
	"context"
	"encoding/json/jsontext"
	"time"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/internal/secretref"
)

// A Target is one configured destination. It is safe for concurrent use.
type Target interface {
	// Identity returns the address, user, trust and credential reference.
	Identity() envelope.Target
	// Local reports whether only this machine can reach the target.
	Local() bool
	// Secrets lists the target's references.
	Secrets() []SecretUse
	// CheckCredential reads the secrets that are not in Vault, and reports whether they are usable.
	CheckCredential() error
	// AsksElsewhere reports whether obtaining the credential now would call Vault or a token endpoint.
	AsksElsewhere() bool
	// Prepare checks what an agent sent.
	Prepare(arguments jsontext.Value) (Request, error)
	// Restore puts digested arguments and their payload through the same checks.
	Restore(arguments jsontext.Value, payload []byte) (Request, error)
	// Close drops idle connections. Work in progress carries on.
	Close()
}

// A SecretUse is one reference in a target's config.
type SecretUse struct {
	// Field is as in [ConfigError].
	Field string
	Ref   secretref.Ref
	// Signs means that Ref is a role that signs SSH keys, not a value to read.
	Signs bool
	// Check, if set, says why a value cannot serve, without quoting it.
	Check func(value string) error
}

// Content is everything that will be sent, less the credential. It never
// changes, so Arguments and Payload are not to be written to.
type Content interface {
	Arguments() jsontext.Value
	Payload() []byte
	View() jsontext.Value
	Unread() jsontext.Value
	Intent() []byte
	Key() string
	Doubts() []string
	Writes() bool
}

// A Request is [Content] with its way to the target.
type Request interface {
	Content
	// Connect obtains the credential and a connection. It sends no part of the
	// request, and fails with [ErrNotSent].
	Connect(ctx context.Context, approved Approved) (Link, error)
}

// Approved is what the boundary knows of a request whose digest has matched.
type Approved struct {
	// Fresh asks for a new connection.
	Fresh  bool
	Digest envelope.Digest
	// Tool is that of the action's target.
	Tool string
}

// A Link is a request that is ready to go. Exactly one method is called, once.
type Link interface {
	// Send fails with [ErrNotSent] or [ErrUnknown].
	Send(Permit) (Result, error)
	Release()
}

// A Permit is the boundary's leave to send a consumed action.
type Permit struct {
	// SendBy is the last moment, by the clock Now, at which sending may start.
	SendBy time.Time
	Now    func() time.Time
	// Timeout bounds the time from the first byte sent to the end of the result.
	Timeout time.Duration
}

// Left returns how long sending may still wait.
func (p Permit) Left() time.Duration { return p.SendBy.Sub(p.Now()) }

// Check is called just before the first byte is written.
func (p Permit) Check() error {
	if p.Left() < 0 {
		return Errorf(ErrNotSent, "the deadline for sending passed")
	}
	return nil
}

// A Result is a target's answer, scrubbed as it is read.
type Result interface {
	Capture(limit int) Captured
	Close() error
}

// Captured is the stored copy of a result.
type Captured struct {
	// Summary is a few words, such as "HTTP 200".
	Summary string
	JSON    jsontext.Value
	// Body is the length and hash of the captured bytes.
	Body envelope.Payload
}

// A Description is what a card shows of an action's arguments.
type Description struct {
	// Headline is one line, such as "POST /v1/refunds".
	Headline string
	Fields   []Field
}

// A Field is literal and uncut, and may hold invisible characters.
type Field struct {
	Name, Value string
	// Derived marks a decoded reading of another field.
	Derived bool
}

// Limits bound what an agent may make us hold.
type Limits struct {
	// Payload is in bytes.
	Payload int
	// JSONDepth is the deepest nesting of a JSON payload.
	JSONDepth int
	// Result is how many bytes are kept of output that cannot be left to stream.
	Result int
}
