package envelope

import "fmt"

// A Class names one way in which an action or a token is refused. It is an
// error itself, so errors.Is(err, envelope.Expired) works.
type Class string

// The failure classes of docs/spec.md.
const (
	Syntax         Class = "syntax"
	DuplicateKey   Class = "duplicate_key"
	InvalidUnicode Class = "invalid_unicode"
	UnsafeNumber   Class = "unsafe_number"
	TooDeep        Class = "too_deep"
	UnknownField   Class = "unknown_field"
	InvalidField   Class = "invalid_field"

	Malformed      Class = "malformed"
	UnknownKey     Class = "unknown_key"
	WrongAlgorithm Class = "wrong_algorithm"
	BadSignature   Class = "bad_signature"
	WrongType      Class = "wrong_type"
	UntrustedKey   Class = "untrusted_key"
	WrongProfile   Class = "wrong_profile"
	Expired        Class = "expired"
	Mismatch       Class = "mismatch"
)

func (c Class) Error() string { return string(c) }

// because cuts its reason short, since that may quote input of any size.
func (c Class) because(format string, args ...any) error {
	return fmt.Errorf("%w: %.400s", c, fmt.Sprintf(format, args...))
}
