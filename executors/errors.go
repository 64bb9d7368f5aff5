package executors

import (
	"errors"
	"strings"

	"github.com/countersign-dev/countersign/executors/internal/protocol"
)

// Families of errors, for [errors.Is]. Each error's own text names the place
// and the remedy, and never holds a secret.
var (
	// ErrUnknownTarget means that the config has no target of that name.
	ErrUnknownTarget = errors.New("unknown target")
	// ErrInvalid means that the arguments are malformed, ambiguous or forbidden.
	ErrInvalid = protocol.ErrInvalid
	// ErrTooLarge means that the arguments exceed a limit on size.
	ErrTooLarge = protocol.ErrTooLarge
	// ErrNotSent means that provably no byte of the request was written.
	ErrNotSent = protocol.ErrNotSent
	// ErrUnknown means that some byte may have been written, and no answer came.
	ErrUnknown = protocol.ErrUnknown
)

// A RefusedError means that the envelope does not cover what would be sent.
// Nothing was consumed. No credential was read and no connection made, except
// to ask an MCP server whether its tool is still the same.
type RefusedError struct {
	// Fields are those in which the rebuilt action differs from the presented one.
	Fields []string
	// Err wraps an [envelope.Class].
	Err error
}

func (e *RefusedError) Error() string {
	if len(e.Fields) == 0 {
		return "refused: " + e.Err.Error()
	}
	return "refused: " + e.Err.Error() + " (changed: " + strings.Join(e.Fields, ", ") + ")"
}

func (e *RefusedError) Unwrap() error { return e.Err }
