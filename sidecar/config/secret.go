package config

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/countersign-dev/countersign/internal/secretref"
)

const shortestToken = 16

// A Secret is a token. It prints, logs and marshals as its reference.
type Secret struct {
	ref secretref.Ref
	// A pointer, because fmt skips the methods of a Secret in an unexported field.
	value *string
}

// Reveal returns the token itself.
func (s Secret) Reveal() string {
	if s.value == nil {
		return ""
	}
	return *s.value
}

func (s Secret) String() string { return s.ref.String() }

// Format implements [fmt.Formatter].
func (s Secret) Format(w fmt.State, _ rune) { _, _ = io.WriteString(w, s.String()) }

// LogValue implements [slog.LogValuer].
func (s Secret) LogValue() slog.Value { return slog.StringValue(s.String()) }

// MarshalText implements [encoding.TextMarshaler].
func (s Secret) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// reference returns a reference without following it.
func (v value) reference() secretref.Ref { return v.parseReference(secretref.Parse) }

func (v value) parseReference(parse func(text, dir string) (secretref.Ref, error)) secretref.Ref {
	if v.node != nil && v.node.Kind == yaml.MappingNode {
		v.fault(`a reference is one word; write "env:NAME" or "file:PATH", with no space after the colon`)
		return secretref.Ref{}
	}
	text := v.text()
	if text == "" {
		return secretref.Ref{}
	}
	ref, err := parse(text, v.p.dir)
	if err != nil {
		v.fault("%v", err)
	}
	v.uses(ref.Path())
	return ref
}

// read returns what v's reference names, or "" if that is not to be had.
func (v value) read(ref secretref.Ref) string {
	if ref.IsZero() || !v.p.follow {
		return ""
	}
	text, err := ref.Read()
	switch {
	case err != nil && ref.Path() == "":
		v.fault("%v; set it in the sidecar's environment", err)
	case err != nil:
		v.fault("%v; write the file, or correct its path, which starts at this file's folder", err)
	}
	return text
}

// source is equal for two references to the same variable or file.
func source(ref secretref.Ref) string { return cmp.Or(ref.Path(), ref.String()) }

// ownReference returns a reference that no other key may use.
func (v value) ownReference() secretref.Ref {
	ref := v.reference()
	if ref.IsZero() {
		return ref
	}
	if other, taken := v.p.sources[source(ref)]; taken {
		v.shares(other)
		return secretref.Ref{}
	}
	v.p.sources[source(ref)] = v.path
	return ref
}

func (v value) shares(other string) {
	v.fault("the same secret as %s (line %d); give each its own, or one could act as the other", other, v.p.lines[other])
}

// credential returns the reference of a target's secret. Targets may share
// one, but not with an identity: an agent that held it would need no approval.
func (v value) credential() secretref.Ref {
	ref := v.parseReference(secretref.ParseCredential)
	if ref.VaultPath() != "" && !v.p.hasVault {
		v.fault(`%s needs a vault section; add vault: {address: "https://vault.internal:8200", auth: {token: "env:VAULT_TOKEN"}}`, ref)
	}
	if other, taken := v.p.sources[source(ref)]; taken {
		v.shares(other)
	}
	return ref
}

func (v value) token() Secret {
	const generate = `make one with "openssl rand -hex 32"`
	ref := v.ownReference()
	token := v.read(ref)
	switch other, taken := v.p.tokens[token]; {
	case token == "":
	case strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }):
		v.fault("the token in %s holds white space or a character that is not ASCII; keep only the token there, or %s", ref, generate)
	case len(token) < shortestToken:
		v.fault("the token in %s is shorter than %d characters; %s", ref, shortestToken, generate)
	case taken:
		v.shares(other)
	default:
		v.p.tokens[token] = v.path
	}
	return Secret{ref, &token}
}
