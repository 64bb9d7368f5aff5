package envelope

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"reflect"
	"slices"
)

// Profile names the rules that turn an action into its digest.
const Profile = "countersign.action/v1+jcs+sha256"

const digestPrefix = "sha256:"

// A Digest is "sha256:" and 64 lower-case hex digits.
type Digest string

// Short returns enough of the digest for a person to tell two apart.
func (d Digest) Short() string {
	const from, to = len(digestPrefix), len(digestPrefix) + 12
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
	canonical, err := a.encode()
	if err != nil {
		return nil, "", err
	}
	hash := sha256.New()
	hash.Write([]byte(Profile + "\x00"))
	hash.Write(canonical)
	var sum [sha256.Size]byte
	digest := append(make([]byte, 0, len(digestPrefix)+2*len(sum)), digestPrefix...)
	return canonical, Digest(hex.AppendEncode(digest, hash.Sum(sum[:0]))), nil
}

var sortMaps = json.Deterministic(true)

// encode relies on the encoder, which writes strings and integers as RFC 8785
// does. Only the order of members can be wrong, and seldom is.
func (a *Action) encode() (jsontext.Value, error) {
	sorted, err := inspect(a.Arguments, "/arguments")
	if err != nil {
		return nil, err
	}
	if a.Pinned != nil {
		pinnedSorted, err := inspect(a.Pinned, "/pinned")
		if err != nil {
			return nil, err
		}
		sorted = sorted && pinnedSorted
	}
	for name := range a.Target.Labels {
		sorted = sorted && sortsAsBytes(name)
	}
	encoded, err := json.Marshal(a, sortMaps)
	switch {
	case err != nil:
		return nil, classify(err)
	case sorted:
		return encoded, nil
	}
	return canonicalize(encoded)
}

// ParseAction reads an action in any JSON spelling, under the strict profile.
func ParseAction(document []byte) (*Action, error) {
	given, err := canonicalize(bytes.Clone(document))
	if err != nil {
		return nil, err
	}
	var a Action
	if err := json.Unmarshal(given, &a, rejectUnknown); err != nil {
		return nil, classify(err)
	}
	canonical, _, err := a.Canonical()
	if err != nil {
		return nil, err
	}
	// Otherwise two documents could stand for one action.
	if !bytes.Equal(given, canonical) {
		return nil, InvalidField.because("a field is null, an optional one is false or empty, or expires_at is not spelled like %s", Timestamp(0))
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
		{"approval", a.Approval.equal(b.Approval)},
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

func (a *Approval) equal(b *Approval) bool {
	if a == nil || b == nil {
		return a == b
	}
	return slices.Equal(a.Asks, b.Asks) && a.Owner == b.Owner && a.Summary == b.Summary && slices.Equal(a.Warnings, b.Warnings)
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
	case !a.ExpiresAt.valid():
		return InvalidField.because("expires_at is missing or not between 1970 and 9999")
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
		if int64(ask.Quorum) > maxSafeInteger {
			return UnsafeNumber.because("approval.asks[%d].quorum is above 2^53-1", i)
		}
	}
	return nil
}
