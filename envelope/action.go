// Package envelope binds one approval to one action.
//   - Changing any field of the action changes its digest.
//   - An envelope names one digest, one surface and one expiry.
//   - The key, never the token, decides the algorithm.
//
// docs/spec.md defines the formats. The package imports no other part of
// Countersign, so other adapters can use it alone.
package envelope

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json/jsontext"
	"time"
)

// An Action is everything that an approval covers. Its fields, and those of
// the types in it, must stand in canonical order: they are encoded as they come.
type Action struct {
	// ActingSurface is the deployment's name, a slash and the executor kind.
	ActingSurface string `json:"acting_surface"`
	// Actor is the authenticated agent.
	Actor string `json:"actor"`
	// Approval is nil when no person is asked.
	Approval *Approval `json:"approval,omitzero"`
	// Arguments is an object, defined by Operation, that holds everything the
	// executor will send. A payload appears in it as a [Payload].
	Arguments jsontext.Value `json:"arguments"`
	// ExpiresAt is the deadline for deciding. The envelope has its own for running.
	ExpiresAt Timestamp `json:"expires_at"`
	Nonce     string    `json:"nonce"`
	Operation string    `json:"operation"`
	// Pinned is an object of target state that the approval depends on, or nil.
	Pinned   jsontext.Value `json:"pinned,omitzero"`
	PolicyID string         `json:"policy_id"`
	Target   Target         `json:"target"`
	TaskID   string         `json:"task_id"`
}

// A Target is an alias resolved from config. It never holds a secret.
type Target struct {
	// AcceptDoubts names the kinds of doubt that the config waives, sorted and joined by spaces.
	AcceptDoubts string `json:"accept_doubts,omitempty"`
	Address      string `json:"address"`
	// ConnectTo is where the connection goes, if not to the host of Address.
	ConnectTo string `json:"connect_to,omitempty"`
	// Credential says which secret is used and how, by reference.
	Credential string            `json:"credential,omitempty"`
	Labels     map[string]string `json:"labels,omitempty"`
	Name       string            `json:"name"`
	// Tool is the hash of an MCP tool's name, description and schemas.
	Tool string `json:"tool,omitempty"`
	// Trust identifies the pinned CA or host key. Empty means the system's roots.
	Trust string `json:"trust,omitempty"`
	User  string `json:"user,omitempty"`
}

// An Approval is what policy asks of people, and what it tells them.
type Approval struct {
	Asks []Ask `json:"asks"`
	// Owner is the person who owns the agent.
	Owner    string   `json:"owner,omitempty"`
	Summary  string   `json:"summary,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

// An Ask requires Quorum approvals from Group.
type Ask struct {
	ExcludeOwner bool   `json:"exclude_owner,omitzero"`
	Group        string `json:"group"`
	Quorum       int    `json:"quorum"`
	Reason       string `json:"reason"`
}

// A Payload binds bytes that an agent wrote. They stay out of the action
// because RFC 8785 would round their numbers.
type Payload struct {
	Length int    `json:"length"`
	SHA256 string `json:"sha256"`
}

// PayloadOf binds data by length and hash.
func PayloadOf(data []byte) Payload {
	sum := sha256.Sum256(data)
	return Payload{Length: len(data), SHA256: hex.EncodeToString(sum[:])}
}

// NewNonce returns at least 128 random bits as text.
func NewNonce() string { return rand.Text() }

// A Timestamp is a moment in Unix milliseconds. It has one spelling: RFC 3339
// in UTC with three decimals.
type Timestamp int64

// endOfTime is the year 10000 in Unix seconds, which RFC 3339 cannot spell.
const endOfTime = 253402300800

func (t Timestamp) valid() bool { return 0 < t && t < endOfTime*1000 }

// At returns t, rounded down to the millisecond.
func At(t time.Time) Timestamp { return Timestamp(t.UnixMilli()) }

// Time returns the moment in UTC.
func (t Timestamp) Time() time.Time { return time.UnixMilli(int64(t)).UTC() }

// Add returns the moment d after t.
func (t Timestamp) Add(d time.Duration) Timestamp { return t + Timestamp(d.Milliseconds()) }

func (t Timestamp) String() string { return string(t.appendTo(nil)) }

// AppendText implements [encoding.TextAppender].
func (t Timestamp) AppendText(b []byte) ([]byte, error) { return t.appendTo(b), nil }

// appendTo adds the decimals itself: package time is fast only for its own layouts.
func (t Timestamp) appendTo(b []byte) []byte {
	moment := t.Time()
	b = moment.AppendFormat(b, time.RFC3339)
	ms := moment.Nanosecond() / 1e6
	return append(b[:len(b)-len("Z")], '.', byte('0'+ms/100), byte('0'+ms/10%10), byte('0'+ms%10), 'Z')
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (t *Timestamp) UnmarshalText(text []byte) error {
	parsed, err := time.Parse(time.RFC3339, string(text))
	if err != nil {
		return err
	}
	*t = At(parsed)
	return nil
}
