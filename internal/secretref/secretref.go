// Package secretref parses references to secrets and reads their values.
// No error holds a value, or text that may be one.
package secretref

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/countersign-dev/countersign/internal/textfile"
)

// A Ref is "env:NAME", "file:PATH" or, for a target, "vault:PATH#FIELD".
// The zero Ref names no secret.
type Ref struct {
	written  string
	variable string
	path     string

	vaultPath, field string
}

// Parse reads a reference. A relative path starts at dir.
func Parse(text, dir string) (Ref, error) {
	scheme, name, _ := strings.Cut(text, ":")
	name = strings.TrimSpace(name)
	ref := Ref{written: scheme + ":" + name}
	switch {
	case scheme == "env" && name != "":
		ref.variable = name
	case scheme == "file" && filepath.IsAbs(name):
		ref.path = name
	case scheme == "file" && name != "":
		ref.path = filepath.Join(dir, name)
	case scheme == "vault":
		return Ref{}, errors.New(`only a target's secret can come from Vault: write "env:NAME" or "file:PATH"`)
	default:
		return Ref{}, errors.New(`a secret is given by reference: write "env:NAME" or "file:PATH"`)
	}
	return ref, nil
}

// String returns the reference as it was written.
func (r Ref) String() string { return r.written }

// IsZero reports whether r names no secret.
func (r Ref) IsZero() bool { return r == Ref{} }

// Path returns the file that r names, or "" if it names none.
func (r Ref) Path() string { return r.path }

// Read returns today's value, without the white space around it.
func (r Ref) Read() (string, error) {
	if r.vaultPath != "" {
		return "", fmt.Errorf("secret %s is read only at the boundary", r)
	}
	value, missing := os.Getenv(r.variable), "is not set or is empty"
	if r.path != "" {
		text, err := textfile.Read(r.path)
		if err != nil {
			return "", fmt.Errorf("secret %s: %w", r, err)
		}
		value, missing = string(text), "is empty"
	}
	if value = strings.TrimSpace(value); value == "" {
		return "", fmt.Errorf("secret %s %s", r, missing)
	}
	return value, nil
}
