package protocol

import (
	"errors"
	"fmt"
)

// The families of errors. Package executors says what each means to a caller.
var (
	ErrInvalid  = errors.New("invalid arguments")
	ErrTooLarge = errors.New("arguments too large")
	ErrNotSent  = errors.New("not sent")
	ErrUnknown  = errors.New("outcome unknown")
)

// Errorf returns an error of a family, with a message of its own.
func Errorf(family error, format string, args ...any) error {
	return &fault{family, fmt.Errorf(format, args...)}
}

type fault struct{ family, cause error }

func (f *fault) Error() string   { return f.cause.Error() }
func (f *fault) Unwrap() []error { return []error{f.family, f.cause} }

// A ConfigError is a fault in one target's config. It never holds a secret.
type ConfigError struct {
	// Field is dotted, below the target: "http.url", "http.auth.bearer".
	Field           string
	Problem, Remedy string
}

func (e *ConfigError) Error() string { return e.Field + ": " + e.Problem + "; " + e.Remedy }
