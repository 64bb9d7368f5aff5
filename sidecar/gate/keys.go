package gate

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"strconv"
	"strings"
	"time"

	"github.com/oklog/ulid/v2"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/sidecar/record"
)

// These names are part of the stored format: docs/ledger.md lists them.

func recordKey(id string) string       { return "action/" + id }
func payloadKey(id string) string      { return "payload/" + id }
func resultKey(id string) string       { return "result/" + id }
func nonceKey(nonce string) string     { return "nonce/" + nonce }
func intentKey(intent string) string   { return "intent/" + intent }
func openCardsKey(actor string) string { return "open/" + actor }

func flightKey(intent string) string    { return "flight/" + intent }
func replicaKey(instance string) string { return "replica/" + instance }
func cardKey(id string) string          { return "card/" + id }
func unseenKey(id string) string        { return "unseen/" + id }
func drawingKey(id string) string       { return "drawing/" + id }
func deploymentKey(name string) string  { return "deployment/" + name }
func onceKey(key string) string         { return "once/" + fingerprint(key) }

// A holder stands for one agent's idempotency key.
func heldKey(holder string) string   { return "key/" + holder }
func callerKey(holder string) string { return "caller/" + holder }

func budgetKey(name string, window int64) string {
	return "budget/" + name + "/" + strconv.FormatInt(window, 10)
}

// stateIndex lists the ids in one state. The tiers are apart so that an
// approver's list never wades through automatic actions.
func stateIndex(asked bool, state record.State) string {
	if asked {
		return "asked/" + string(state)
	}
	return "auto/" + string(state)
}

const (
	// dueIndex lists actions by when they need attention.
	dueIndex = "due"
	// cardsIndex lists the cards to draw, likewise.
	cardsIndex = "cards"

	// unresolvedIndex lists the ids of the actions that wait for a person's finding.
	unresolvedIndex = "unresolved"

	generationsIndex = "generations"
	deploymentsIndex = "deployments"
)

// beatsIndex lists the recent heartbeats of one generation, by time.
func beatsIndex(generation string) string { return "beats/" + generation }

func dueMember(at envelope.Timestamp, id string) string {
	if at == 0 {
		return ""
	}
	return timePrefix(at.Time()) + "/" + id
}

func idOfDue(member string) string {
	_, rest, _ := strings.Cut(member, "/")
	id, _, _ := strings.Cut(rest, "/")
	return id
}

// timePrefix is how a ULID made at t begins. It sorts by time.
func timePrefix(t time.Time) string {
	const timeDigits = 10
	return ulid.MustNew(min(uint64(max(t.UnixMilli(), 0)), ulid.MaxTime()), nil).String()[:timeDigits]
}

// newNonce begins with the time, so that a sorted store writes claims at its end.
func newNonce(now envelope.Timestamp) string { return timePrefix(now.Time()) + envelope.NewNonce() }

// fingerprint hashes parts so that no two lists of parts collide.
func fingerprint(parts ...string) string {
	var room [256]byte
	input := room[:0]
	for _, part := range parts {
		input = append(binary.AppendUvarint(input, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(input)
	return base64.RawURLEncoding.EncodeToString(sum[:24])
}
