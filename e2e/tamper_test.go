package e2e

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/base64"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"encoding/pem"
	"flag"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/sidecar/record"
)

var seed = flag.Uint64("seed", 1, "seed of the property tests")

// A forger can write to the ledger, and has no key that may approve.
type forger struct {
	t *testing.T
	*rand.Rand
}

// A forgery changes one stored action.
type forgery func(forger, *harness.Stored)

// A fieldChange changes one field of an action, and for arguments its payload.
type fieldChange func(f forger, a *envelope.Action, payload *[]byte)

var fieldChanges = map[string]fieldChange{
	"task":      func(f forger, a *envelope.Action, _ *[]byte) { a.TaskID = f.misspell(a.TaskID) },
	"actor":     func(_ forger, a *envelope.Action, _ *[]byte) { a.Actor = "rival" },
	"surface":   func(f forger, a *envelope.Action, _ *[]byte) { a.ActingSurface = f.misspell(a.ActingSurface) },
	"operation": func(f forger, a *envelope.Action, _ *[]byte) { a.Operation = f.misspell(a.Operation) },
	"target":    func(_ forger, a *envelope.Action, _ *[]byte) { a.Target.Name = "alias" },
	"policy":    func(f forger, a *envelope.Action, _ *[]byte) { a.PolicyID = f.misspell(a.PolicyID) },
	"expiry":    func(f forger, a *envelope.Action, _ *[]byte) { a.ExpiresAt += envelope.Timestamp(1 + f.IntN(1e7)) },
	"nonce":     func(f forger, a *envelope.Action, _ *[]byte) { a.Nonce = f.misspell(a.Nonce) },
	"path": func(_ forger, a *envelope.Action, _ *[]byte) {
		a.Arguments = bytes.Replace(a.Arguments, []byte("refunds"), []byte("payouts"), 1)
	},
	"payload and its hash": func(_ forger, a *envelope.Action, payload *[]byte) {
		old := envelope.PayloadOf(*payload).SHA256
		*payload = bytes.Replace(*payload, []byte("ch_1"), []byte("ch_2"), 1)
		a.Arguments = bytes.Replace(a.Arguments, []byte(old), []byte(envelope.PayloadOf(*payload).SHA256), 1)
	},
}

// forgeries has each field changed in each way, and the changes that concern no field.
func forgeries() map[string]forgery {
	all := map[string]forgery{
		"payload changed":  func(f forger, s *harness.Stored) { s.Payload = []byte(f.misspell(string(s.Payload))) },
		"payload emptied":  func(_ forger, s *harness.Stored) { s.Payload = nil },
		"envelope removed": func(_ forger, s *harness.Stored) { s.Envelope = "" },
		"envelope's life extended": func(f forger, s *harness.Stored) {
			s.Envelope = withClaims(f.t, s.Envelope, func(c *envelope.Claims) { c.Expiry += 1 + f.Int64N(1e6) })
		},
		"envelope's signature changed": func(f forger, s *harness.Stored) {
			s.Envelope = withPart(f.t, s.Envelope, signaturePart, func(signature []byte) []byte {
				signature[f.IntN(len(signature))] ^= 1 << f.IntN(8)
				return signature
			})
		},
		"envelope's algorithm set to none": func(f forger, s *harness.Stored) {
			s.Envelope = withPart(f.t, s.Envelope, headerPart, func(header []byte) []byte { return bytes.Replace(header, []byte("EdDSA"), []byte("none"), 1) })
			s.Envelope = withPart(f.t, s.Envelope, signaturePart, func([]byte) []byte { return nil })
		},
		"envelope signed by a stranger": func(f forger, s *harness.Stored) { f.signEnvelope(s, strangersKey) },
		"envelope signed by a proposer": func(f forger, s *harness.Stored) { f.signEnvelope(s, proposersKey) },
		"any character of the envelope": func(f forger, s *harness.Stored) {
			s.Envelope = envelope.Envelope(f.misspell(string(s.Envelope)))
		},
		"any character of the action": func(f forger, s *harness.Stored) {
			original := string(s.Action)
			for s.Action = nil; !s.Action.IsValid(); {
				s.Action = jsontext.Value(f.misspell(original))
			}
		},
	}
	for name, change := range fieldChanges {
		all[name+" in the action"] = func(f forger, s *harness.Stored) { s.Action = f.altered(s, change).Action }
		all[name+" in the envelope"] = func(f forger, s *harness.Stored) { s.Envelope = f.altered(s, change).Envelope }
		all[name+" everywhere"] = func(f forger, s *harness.Stored) { *s = *f.altered(s, change) }
		all[name+" everywhere, signed by a stranger"] = func(f forger, s *harness.Stored) {
			*s = *f.altered(s, change)
			f.signProposal(s, strangersKey)
			f.signEnvelope(s, strangersKey)
		}
		// Here the proposal and the envelope are both authentic, so only the boundary stands in the way.
		all[name+" by a trusted proposer"] = func(f forger, s *harness.Stored) {
			approval := s.Envelope
			*s = *f.altered(s, change)
			f.signProposal(s, proposersKey)
			s.Envelope = approval
		}
	}
	return all
}

// altered returns a copy in which action, payload, digest and claims all agree
// on the change. Only the signatures are the old ones.
func (f forger) altered(s *harness.Stored, change fieldChange) *harness.Stored {
	altered := &harness.Stored{Record: s.Clone(), Payload: s.Payload}
	a, err := envelope.ParseAction(s.Action)
	check(f.t, err)
	change(f, a, &altered.Payload)
	altered.Action, altered.Proposal.Digest, err = a.Canonical()
	check(f.t, err)
	altered.Envelope = withClaims(f.t, s.Envelope, func(c *envelope.Claims) {
		c.Digest, c.Nonce, c.PolicyID, c.ActingSurface = altered.Proposal.Digest, a.Nonce, a.PolicyID, a.ActingSurface
	})
	return altered
}

// The sidecar does not know the first key, and trusts the second only to propose.
var (
	strangersKey = ed25519.NewKeyFromSeed(bytes.Repeat([]byte{1}, ed25519.SeedSize))
	proposersKey = ed25519.NewKeyFromSeed(bytes.Repeat([]byte{2}, ed25519.SeedSize))
)

func signer(key ed25519.PrivateKey) *envelope.Keyring {
	return envelope.NewKeyring(key, envelope.TrustedKey{Key: envelope.PublicKey(key), Trust: envelope.Propose | envelope.Approve})
}

func (f forger) signProposal(s *harness.Stored, key ed25519.PrivateKey) {
	var err error
	s.Signed, err = record.SignedProposal.Sign(signer(key), &s.Proposal)
	check(f.t, err)
}

func (f forger) signEnvelope(s *harness.Stored, key ed25519.PrivateKey) {
	var claims *envelope.Claims
	withClaims(f.t, s.Envelope, func(c *envelope.Claims) { claims = c })
	var err error
	s.Envelope, err = signer(key).Issue(claims)
	check(f.t, err)
}

// misspell changes one character of ASCII text.
func (f forger) misspell(text string) string {
	const replacements = "0123456789abcdefXYZ"
	changed := []byte(text)
	for string(changed) == text {
		changed[f.IntN(len(changed))] = replacements[f.IntN(len(replacements))]
	}
	return string(changed)
}

// The parts of a compact JWS.
const (
	headerPart = iota
	claimsPart
	signaturePart
)

func withPart(t *testing.T, e envelope.Envelope, part int, edit func([]byte) []byte) envelope.Envelope {
	parts := strings.Split(string(e), ".")
	decoded, err := base64.RawURLEncoding.DecodeString(parts[part])
	check(t, err)
	parts[part] = base64.RawURLEncoding.EncodeToString(edit(decoded))
	return envelope.Envelope(strings.Join(parts, "."))
}

func withClaims(t *testing.T, e envelope.Envelope, edit func(*envelope.Claims)) envelope.Envelope {
	return withPart(t, e, claimsPart, func(text []byte) []byte {
		var claims envelope.Claims
		check(t, json.Unmarshal(text, &claims))
		edit(&claims)
		text, err := json.Marshal(claims)
		check(t, err)
		return text
	})
}

// untouched is the control: it is read and written back like the others.
const untouched = "untouched"

// tryForgeries gets an approval for each name, applies that forgery to it while
// the sidecar is stopped, and checks that only the untouched ones run.
func tryForgeries(t *testing.T, random *rand.Rand, names []string) {
	s := harness.New(t)
	s.Config.Targets["alias"] = s.Target.Config()
	public, err := x509.MarshalPKIXPublicKey(proposersKey.Public())
	check(t, err)
	s.Write("proposer.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public})))
	s.Config.TrustedKeys = []rig.TrustedKey{{Key: "file:./proposer.pem", May: []string{"propose"}}}
	s.Start()
	var actions []*harness.Action
	var ids []string
	for i := range names {
		actions = append(actions, approved(t, s, refund(large+i).OnRequest()))
		ids = append(ids, actions[i].ID)
	}

	s.Stop()
	all := forgeries()
	s.EditStored(ids, func(i int, stored *harness.Stored) {
		if names[i] != untouched {
			all[names[i]](forger{t, random}, stored)
		}
	})
	bot := s.Start().Agent("bot")

	var controls []harness.Proposal
	for i, name := range names {
		want := record.Stale
		if name == untouched {
			want, controls = record.Executed, append(controls, refund(large+i))
		}
		// Waiting runs whatever is stored, without stating it again.
		equal(t, "the state after "+name, bot.Await(actions[i]).Action().State, want)
	}
	s.Target.ReceivedExactly(controls...)
}

func TestNoChangeToAStoredApprovalRuns(t *testing.T) {
	t.Parallel()
	names := append(slices.Sorted(maps.Keys(forgeries())), untouched)
	equal(t, "the number of cases", len(names), 61)
	tryForgeries(t, rand.New(rand.NewPCG(0, 0)), names)
}

func TestNoRandomChangeToAStoredApprovalRuns(t *testing.T) {
	t.Parallel()
	t.Logf("repeat with -seed %d", *seed)
	random, all := rand.New(rand.NewPCG(*seed, 1)), slices.Sorted(maps.Keys(forgeries()))
	var names []string
	for range 40 {
		names = append(names, untouched, "any character of the action", "any character of the envelope", all[random.IntN(len(all))], all[random.IntN(len(all))])
	}
	random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	tryForgeries(t, random, names)
}

func TestAnEnvelopeServesNoOtherAction(t *testing.T) {
	t.Parallel()
	s := harness.Start(t)
	bot := s.Agent("bot")
	lender := approved(t, s, refund(large).OnRequest())
	twin := refund(large).OnRequest()
	twin.Task = "ticket-2"
	borrower := pending(t, s, twin)

	s.Stop()
	s.EditStored([]string{borrower.ID}, func(_ int, stored *harness.Stored) {
		stored.State, stored.Envelope = record.Approved, lender.Envelope
	})
	s.Start()

	bot.Await(borrower).Is(record.Stale)
	s.Target.Received(0)
	bot.Await(lender).Is(record.Executed)
	s.Target.Received(1)
}

func TestASpentApprovalCannotBeRewound(t *testing.T) {
	t.Parallel()
	s := harness.Start(t)
	action := approved(t, s, refund(large).OnRequest())
	s.Agent("bot").Await(action).Is(record.Executed)

	s.Stop()
	s.EditStored([]string{action.ID}, func(_ int, stored *harness.Stored) {
		stored.State, stored.Deadline, stored.Owner = record.Approved, action.Deadline, record.Owner{}
	})
	s.Start()

	s.Agent("bot").Await(action).Is(record.Unknown)
	s.Target.Received(1)
}
