package secretref

import (
	"errors"
	"strings"
	"unicode"
)

const vaultScheme = "vault:"

// ParseCredential is [Parse] for a target's secret, which may also be
// "vault:PATH#FIELD", or "vault:PATH" for a role that signs.
func ParseCredential(text, dir string) (Ref, error) {
	name, inVault := strings.CutPrefix(text, vaultScheme)
	if !inVault {
		ref, err := Parse(text, dir)
		if err != nil {
			err = errors.New(`a secret is given by reference: write "env:NAME", "file:PATH" or "vault:PATH#FIELD"`)
		}
		return ref, err
	}
	path, field, hasField := strings.Cut(strings.TrimSpace(name), "#")
	path = strings.Trim(path, "/")
	switch first, _, _ := strings.Cut(path, "/"); {
	// With a space at its end, the reference would be written like another.
	case !IsVaultPath(path), strings.TrimSpace(path) != path:
		return Ref{}, errors.New(`not a plain Vault path; write it as for "vault kv get", with no empty or dot segment and none of * + ? % # \ " { }`)
	case first == "sys" || first == "auth":
		return Ref{}, errors.New("sys/ and auth/ hold Vault's own credentials, which are for no target; name a path in a secrets engine")
	case hasField && (field == "" || strings.ContainsFunc(field, unicode.IsControl)):
		return Ref{}, errors.New(`no field is named after "#"; write "vault:PATH#FIELD"`)
	case hasField:
		return Ref{written: vaultScheme + path + "#" + field, vaultPath: path, field: field}, nil
	}
	return Ref{written: vaultScheme + path, vaultPath: path}, nil
}

// IsVaultPath reports whether path means only itself, both in a URL and in a Vault policy.
func IsVaultPath(path string) bool {
	for segment := range strings.SplitSeq(path, "/") {
		if segment == "" || segment == "." || segment == ".." {
			return false
		}
	}
	return !strings.ContainsAny(path, `*+?%#\"{}`) && !strings.ContainsFunc(path, func(r rune) bool { return !unicode.IsPrint(r) })
}

// VaultPath returns the path in Vault that r names, or "" if it names none.
func (r Ref) VaultPath() string { return r.vaultPath }

// Field returns the field at [Ref.VaultPath], or "".
func (r Ref) Field() string { return r.field }
