package envelope

import (
	"slices"
	"time"
)

// Claims are what an envelope says.
type Claims struct {
	Issuer        string     `json:"iss"`
	Profile       string     `json:"profile"`
	Digest        Digest     `json:"digest"`
	Nonce         string     `json:"nonce"`
	PolicyID      string     `json:"policy_id"`
	ActingSurface string     `json:"acting_surface"`
	Approvers     []Approver `json:"approvers"`
	// IssuedAt and Expiry are Unix seconds. Expiry is the deadline for running.
	IssuedAt int64 `json:"iat"`
	Expiry   int64 `json:"exp"`
}

// An Approver is a person or an allowing rule: exactly one field is set.
type Approver struct {
	Person string `json:"person,omitempty"`
	Rule   string `json:"rule,omitempty"`
}

// An Envelope is the permission to run one action once.
type Envelope = Token[Claims]

const envelopeType = "countersign-envelope+jwt"

// EnvelopeKind checks only who signed an envelope, for a reader of history. To act on one, use [Keyring.Open].
var EnvelopeKind = Kind[Claims]{Type: envelopeType, Needs: Approve}

// NewClaims permits the action with this digest for at least life from now.
func NewClaims(issuer string, a *Action, digest Digest, approvers []Approver, now time.Time, life time.Duration) *Claims {
	return &Claims{
		Issuer: issuer, Profile: Profile, Digest: digest, Nonce: a.Nonce, PolicyID: a.PolicyID,
		ActingSurface: a.ActingSurface, Approvers: approvers,
		IssuedAt: now.Unix(), Expiry: now.Add(life + time.Second - 1).Unix(),
	}
}

// ExpiresAt returns the first moment at which the envelope is no longer good.
func (c *Claims) ExpiresAt() time.Time { return time.Unix(c.Expiry, 0) }

// Issue returns an envelope that anyone can verify against [Keyring.JWKS].
func (k *Keyring) Issue(c *Claims) (Envelope, error) { return EnvelopeKind.Sign(k, c) }

// A Permit is an [Envelope], or what [Keyring.IssueLocal] returns. No other package can make a third kind.
type Permit interface {
	authentic(*Keyring) (*Claims, error)
}

func (t Token[T]) authentic(k *Keyring) (*Claims, error) { return EnvelopeKind.Verify(k, Envelope(t)) }

type localPermit struct {
	issuer *Keyring
	claims Claims
}

func (p *localPermit) authentic(k *Keyring) (*Claims, error) {
	if p.issuer != k {
		return nil, UnknownKey.because("another keyring issued this permit")
	}
	return p.claims.clone(), nil
}

func (c *Claims) clone() *Claims {
	clone := *c
	clone.Approvers = slices.Clone(c.Approvers)
	return &clone
}

// IssueLocal returns a permit that only this ring can open. It is for the
// automatic tier, and needs no signature: it has no form in which it could be
// stored, sent or altered.
func (k *Keyring) IssueLocal(c *Claims) Permit { return &localPermit{k, *c.clone()} }

// Open returns the claims of a permit that is authentic, unexpired and made
// for exactly this action. Using it at most once is the caller's duty.
func (k *Keyring) Open(p Permit, a *Action, now time.Time) (*Claims, error) {
	if p == nil {
		return nil, Malformed.because("there is no envelope")
	}
	c, err := p.authentic(k)
	if err != nil {
		return nil, err
	}
	if err := c.validate(); err != nil {
		return nil, err
	}
	if !now.Before(c.ExpiresAt()) {
		return nil, Expired.because("the approval ran out at %s", At(c.ExpiresAt()))
	}
	_, digest, err := a.Canonical()
	switch {
	case err != nil:
		return nil, err
	case digest != c.Digest:
		return nil, Mismatch.because("the action has digest %s, the approval is for %s", digest.Short(), c.Digest.Short())
	case a.Nonce != c.Nonce || a.PolicyID != c.PolicyID || a.ActingSurface != c.ActingSurface:
		return nil, Mismatch.because("the envelope's nonce, policy or surface is not the action's")
	}
	return c, nil
}

func (c *Claims) validate() error {
	if slices.Contains([]string{c.Issuer, c.Profile, string(c.Digest), c.Nonce, c.PolicyID, c.ActingSurface}, "") || len(c.Approvers) == 0 {
		return Malformed.because("a claim is missing or empty")
	}
	if min(c.IssuedAt, c.Expiry) <= 0 || max(c.IssuedAt, c.Expiry) >= endOfTime {
		return Malformed.because("iat or exp is missing or not between 1970 and 9999")
	}
	for _, approver := range c.Approvers {
		if (approver.Person == "") == (approver.Rule == "") {
			return Malformed.because("an approver is either a person or a rule")
		}
	}
	if c.Profile != Profile {
		return WrongProfile.because("%q is not %q", c.Profile, Profile)
	}
	return nil
}
