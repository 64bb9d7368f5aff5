package envelope

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"reflect"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Profile names the rules that turn an action into its digest.
const Profile = "countersign.action/v1+jcs+sha256"

const (
	maxDepth       = 32
	maxSafeInteger = 1<<53 - 1
)

// A Digest is "sha256:" and 64 lower-case hex digits.
type Digest string

// Short returns enough of the digest for a person to tell two apart.
func (d Digest) Short() string {
	const from, to = len("sha256:"), len("sha256:") + 12
	if len(d) < to {
		return string(d)
	}
	return string(d[from:to])
}

// Canonical returns the RFC 8785 form of the action and its digest. It refuses
// an action that is outside the profile.
func (a *Action) Canonical() (jsontext.Value, Digest, error) {
	if err := a.validate(); err != nil {
		return nil, "", err
	}
	encoded, err := json.Marshal(a)
	if err != nil {
		return nil, "", classify(err)
	}
	canonical, err := canonicalize(encoded)
	if err != nil {
		return nil, "", err
	}
	hash := sha256.New()
	hash.Write([]byte(Profile + "\x00"))
	hash.Write(canonical)
	return canonical, Digest("sha256:" + hex.EncodeToString(hash.Sum(nil))), nil
}

// ParseAction reads an action in any JSON spelling, under the strict profile.
func ParseAction(document []byte) (*Action, error) {
	given, err := canonicalize(bytes.Clone(document))
	if err != nil {
		return nil, err
	}
	var a Action
	if err := json.Unmarshal(given, &a, json.RejectUnknownMembers(true)); err != nil {
		return nil, classify(err)
	}
	canonical, _, err := a.Canonical()
	if err != nil {
		return nil, err
	}
	// Otherwise two documents could stand for one action.
	if !bytes.Equal(given, canonical) {
		return nil, InvalidField.because("an optional field is null, false or empty, or expires_at is not spelled like %s", Timestamp(0))
	}
	return &a, nil
}

// Differences names the fields in which two actions differ.
func (a *Action) Differences(b *Action) []string {
	var names []string
	for _, field := range []struct {
		name string
		same bool
	}{
		{"task_id", a.TaskID == b.TaskID},
		{"actor", a.Actor == b.Actor},
		{"acting_surface", a.ActingSurface == b.ActingSurface},
		{"operation", a.Operation == b.Operation},
		{"target", a.Target.equal(b.Target)},
		{"arguments", sameJSON(a.Arguments, b.Arguments)},
		{"approval", reflect.DeepEqual(a.Approval, b.Approval)},
		{"pinned", sameJSON(a.Pinned, b.Pinned)},
		{"policy_id", a.PolicyID == b.PolicyID},
		{"expires_at", a.ExpiresAt == b.ExpiresAt},
		{"nonce", a.Nonce == b.Nonce},
	} {
		if !field.same {
			names = append(names, field.name)
		}
	}
	return names
}

func (t Target) equal(u Target) bool {
	if len(t.Labels) == 0 && len(u.Labels) == 0 {
		t.Labels, u.Labels = nil, nil
	}
	return reflect.DeepEqual(t, u)
}

func sameJSON(a, b jsontext.Value) bool {
	if bytes.Equal(a, b) {
		return true
	}
	a, errA := canonicalize(a.Clone())
	b, errB := canonicalize(b.Clone())
	return errA == nil && errB == nil && bytes.Equal(a, b)
}

func (a *Action) validate() error {
	for _, field := range [...]struct{ name, value string }{
		{"acting_surface", a.ActingSurface}, {"actor", a.Actor}, {"nonce", a.Nonce},
		{"operation", a.Operation}, {"policy_id", a.PolicyID}, {"task_id", a.TaskID},
		{"target.address", a.Target.Address}, {"target.name", a.Target.Name},
	} {
		if field.value == "" {
			return InvalidField.because("%s is missing or empty", field.name)
		}
	}
	switch {
	case a.ExpiresAt <= 0:
		return InvalidField.because("expires_at is missing or not after 1970")
	case a.Arguments.Kind() != '{':
		return InvalidField.because("arguments is not an object")
	case a.Pinned != nil && a.Pinned.Kind() != '{':
		return InvalidField.because("pinned is not an object")
	case a.Approval == nil:
		return nil
	case len(a.Approval.Asks) == 0:
		return InvalidField.because("approval.asks is missing or empty")
	}
	for i, ask := range a.Approval.Asks {
		if ask.Group == "" || ask.Reason == "" || ask.Quorum < 1 {
			return InvalidField.because("approval.asks[%d] needs a group, a reason and a quorum of at least 1", i)
		}
	}
	return nil
}

// canonicalize rewrites document in place.
func canonicalize(document jsontext.Value) (jsontext.Value, error) {
	if err := checkTokens(document); err != nil {
		return nil, err
	}
	if err := document.Canonicalize(); err != nil {
		return nil, classify(err)
	}
	return document, nil
}

// checkTokens refuses what RFC 8785 would silently round, and deep nesting.
func checkTokens(document []byte) error {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(document))
	for {
		token, err := decoder.ReadToken()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return classify(err)
		case decoder.StackDepth() > maxDepth:
			return TooDeep.because("more than %d levels", maxDepth)
		case token.Kind() == '0' && !safeInteger(token.String()):
			return UnsafeNumber.because("%s at %q is not a plain integer within ±(2^53-1)", token, decoder.StackPointer())
		}
	}
}

func safeInteger(literal string) bool {
	n, err := strconv.ParseInt(literal, 10, 64)
	return err == nil && literal != "-0" && -maxSafeInteger <= n && n <= maxSafeInteger
}

func classify(err error) error {
	_, syntactic := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case errors.Is(err, jsontext.ErrDuplicateName):
		return DuplicateKey.because("%v", err)
	case errors.Is(err, json.ErrUnknownName):
		return UnknownField.because("%v", err)
	case syntactic && aboutUnicode(err):
		return InvalidUnicode.because("%v", err)
	case syntactic:
		return Syntax.because("%v", err)
	}
	return InvalidField.because("%v", err)
}

// aboutUnicode reads the message because jsontext exports no value for these errors.
func aboutUnicode(err error) bool {
	cause := []byte(errors.Unwrap(err).Error())
	return bytes.Contains(cause, []byte("UTF-8")) || bytes.Contains(cause, []byte("surrogate"))
}
