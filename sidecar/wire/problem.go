package wire

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/countersign-dev/countersign/sidecar/record"
)

// A Code names a refusal. Codes are stable; the words around them are not.
type Code string

// docs/api.md explains each code.
const (
	InvalidRequest      Code = "invalid_request"
	InvalidArguments    Code = "invalid_arguments"
	UnknownTarget       Code = "unknown_target"
	TooLarge            Code = "too_large"
	Unauthenticated     Code = "unauthenticated"
	Forbidden           Code = "forbidden"
	NotFound            Code = "not_found"
	MethodNotAllowed    Code = "method_not_allowed"
	IdempotencyConflict Code = "idempotency_conflict"
	Drift               Code = "drift"
	AlreadyUsed         Code = "already_used"
	NotRunnable         Code = "not_runnable"
	NotPending          Code = "not_pending"
	DigestMismatch      Code = "digest_mismatch"
	AlreadyVoted        Code = "already_voted"
	NotUnresolved       Code = "not_unresolved"
	TooManyOpen         Code = "too_many_open"
	TooManyRequests     Code = "too_many_requests"
	Overloaded          Code = "overloaded"
	DiskFull            Code = "disk_full"
	Paused              Code = "paused"
	NotStarted          Code = "not_started"
	Unavailable         Code = "unavailable"
	Internal            Code = "internal"
)

// Status returns the HTTP status that goes with the code.
func (c Code) Status() int {
	switch c {
	case InvalidRequest, InvalidArguments, UnknownTarget:
		return http.StatusBadRequest
	case Unauthenticated:
		return http.StatusUnauthorized
	case Forbidden:
		return http.StatusForbidden
	case NotFound:
		return http.StatusNotFound
	case MethodNotAllowed:
		return http.StatusMethodNotAllowed
	case IdempotencyConflict, Drift, AlreadyUsed, NotRunnable, NotPending, DigestMismatch, AlreadyVoted, NotUnresolved:
		return http.StatusConflict
	case TooLarge:
		return http.StatusRequestEntityTooLarge
	case Paused:
		return http.StatusLocked
	case TooManyOpen, TooManyRequests:
		return http.StatusTooManyRequests
	case Unavailable, NotStarted, Overloaded, DiskFull:
		return http.StatusServiceUnavailable
	default:
		return http.StatusInternalServerError
	}
}

// RetryAfter returns the seconds after which the same request may succeed, or 0 if it will not.
func (c Code) RetryAfter() int {
	switch c {
	case Unavailable, NotStarted, TooManyRequests, Overloaded:
		return 1
	case Paused, TooManyOpen, DiskFull:
		return 30
	default:
		return 0
	}
}

// A Problem is a refused request, as RFC 9457 problem details.
type Problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Code   Code   `json:"code"`
	Detail string `json:"detail"`
	// Next is one sentence that says what to do now.
	Next string `json:"next"`
	// ID and State are those of the action concerned, if there is one.
	ID    string       `json:"id,omitempty"`
	State record.State `json:"state,omitempty"`
	// Fields names what drifted.
	Fields []string `json:"fields,omitempty"`
	// RetryAfter is in seconds, and travels as a header. It is 0 if the request is not to be sent again.
	RetryAfter int `json:"-"`
}

// Refuse returns a problem whose detail is formatted as by [fmt.Sprintf].
func Refuse(code Code, next, format string, args ...any) *Problem {
	detail := strings.ToValidUTF8(fmt.Sprintf(format, args...), "\uFFFD")
	return &Problem{Title: http.StatusText(code.Status()), Status: code.Status(), Code: code, Detail: detail, Next: next, RetryAfter: code.RetryAfter()}
}

// Malformed returns a problem that the caller mends by correcting its request.
func Malformed(code Code, format string, args ...any) *Problem {
	return Refuse(code, "Correct the request and send it again.", format, args...)
}

// Invalid returns an [InvalidRequest] problem.
func Invalid(format string, args ...any) *Problem { return Malformed(InvalidRequest, format, args...) }

// NoRoomForResult refuses a caller who asks for the result of an earlier action.
func NoRoomForResult(code Code, id string) *Problem {
	p := Refuse(code, "Ask for its result again shortly, and read each answer to its end.", "action %s ran, but there is no memory to spare for its result now", id)
	p.ID, p.State = id, record.Executed
	return p
}

// Revoked is the problem of a call whose token was good when it began.
func Revoked() *Problem {
	return Refuse(Unauthenticated, "Call again with a token that the sidecar accepts.", "the token of this call was revoked while it was open")
}

// EndedAWait reports whether a token was refused after its action had been recorded.
func (p *Problem) EndedAWait() bool { return p.Code == Unauthenticated && p.ID != "" }

// About names the action that the problem concerns.
func (p *Problem) About(r *record.Record) *Problem {
	p.ID, p.State = r.Proposal.ID, r.State
	return p
}

func (p *Problem) Error() string { return p.Detail }
