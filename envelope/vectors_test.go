package envelope_test

import (
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json/v2"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/envelope"
)

type actionVector struct {
	Name      string          `json:"name"`
	Document  string          `json:"document"`
	Bytes     []byte          `json:"document_base64"`
	Canonical string          `json:"canonical"`
	Digest    envelope.Digest `json:"digest"`
	Class     envelope.Class  `json:"class"`
}

func (v actionVector) document() []byte { return append([]byte(v.Document), v.Bytes...) }

type envelopeVector struct {
	Name     string            `json:"name"`
	Envelope envelope.Envelope `json:"envelope"`
	Action   string            `json:"action"`
	Now      int64             `json:"now"`
	Signer   string            `json:"signer"`
	Claims   *envelope.Claims  `json:"claims"`
	Class    envelope.Class    `json:"class"`
}

type vectorFile struct {
	Version int    `json:"version"`
	Profile string `json:"profile"`
	Keys    []struct {
		Name string            `json:"name"`
		May  []string          `json:"may"`
		JWK  map[string]string `json:"jwk"`
	} `json:"keys"`
	JWKS             envelope.JWKS    `json:"jwks"`
	ValidActions     []actionVector   `json:"valid_actions"`
	InvalidActions   []actionVector   `json:"invalid_actions"`
	ValidEnvelopes   []envelopeVector `json:"valid_envelopes"`
	InvalidEnvelopes []envelopeVector `json:"invalid_envelopes"`
}

func vectors() *vectorFile {
	file := new(vectorFile)
	return must(file, json.Unmarshal(must(os.ReadFile("testdata/vectors.json")), file, json.RejectUnknownMembers(true)))
}

// ring trusts the file's keys as it says, and signs with the one named.
func (f *vectorFile) ring(signer string) *envelope.Keyring {
	var private ed25519.PrivateKey
	var trusted []envelope.TrustedKey
	for _, key := range f.Keys {
		if key.Name == signer {
			private = ed25519.NewKeyFromSeed(must(base64.RawURLEncoding.DecodeString(key.JWK["d"])))
		}
		for _, may := range key.May {
			trusted = append(trusted, envelope.TrustedKey{
				Key:   must(base64.RawURLEncoding.DecodeString(key.JWK["x"])),
				Trust: map[string]envelope.Trust{"propose": envelope.Propose, "approve": envelope.Approve}[may],
			})
		}
	}
	return envelope.NewKeyring(private, trusted...)
}

func (f *vectorFile) action(name string) actionVector {
	return f.ValidActions[slices.IndexFunc(f.ValidActions, func(v actionVector) bool { return v.Name == name })]
}

func TestTheVectorsAreAllThere(t *testing.T) {
	f := vectors()
	got := []any{f.Version, f.Profile, len(f.ValidActions), len(f.InvalidActions), len(f.ValidEnvelopes), len(f.InvalidEnvelopes)}
	if want := []any{1, envelope.Profile, 19, 63, 8, 47}; !slices.Equal(got, want) {
		t.Errorf("found %v, want %v", got, want)
	}
	covered := map[envelope.Class]bool{}
	for _, v := range f.InvalidActions {
		covered[v.Class] = true
	}
	for _, v := range f.InvalidEnvelopes {
		covered[v.Class] = true
	}
	if len(covered) != 16 {
		t.Errorf("%d of 16 classes are covered: %v", len(covered), covered)
	}
}

func TestActionVectors(t *testing.T) {
	f := vectors()
	for _, v := range slices.Concat(f.ValidActions, f.InvalidActions) {
		t.Run(v.Name, func(t *testing.T) {
			parsed, err := envelope.ParseAction(v.document())
			if wantClass(t, err, v.Class); err != nil {
				return
			}
			// Unlike ParseAction, this leaves arguments and pinned as they were spelled.
			var built envelope.Action
			if err := json.Unmarshal(v.document(), &built); err != nil {
				t.Fatal(err)
			}
			for _, a := range []*envelope.Action{parsed, &built} {
				if canonical, digest, err := a.Canonical(); string(canonical) != v.Canonical || digest != v.Digest {
					t.Errorf("got %s, %s, %v\nwant %s, %s", canonical, digest, err, v.Canonical, v.Digest)
				}
			}
		})
	}
}

func TestEnvelopeVectors(t *testing.T) {
	f := vectors()
	for _, v := range slices.Concat(f.ValidEnvelopes, f.InvalidEnvelopes) {
		t.Run(v.Name, func(t *testing.T) {
			keys := f.ring(v.Signer)
			claims, err := keys.Open(v.Envelope, must(envelope.ParseAction(f.action(v.Action).document())), time.Unix(v.Now, 0))
			wantClass(t, err, v.Class)
			if !reflect.DeepEqual(claims, v.Claims) {
				t.Errorf("claims = %+v, want %+v", claims, v.Claims)
			}
			if v.Signer != "" {
				if issued := must(keys.Issue(v.Claims)); issued != v.Envelope {
					t.Errorf("issued %s, want %s", issued, v.Envelope)
				}
			}
		})
	}
}

func TestJWKSVector(t *testing.T) {
	f := vectors()
	if got := f.ring("").JWKS(); !reflect.DeepEqual(got, f.JWKS) {
		t.Errorf("JWKS = %+v, want %+v", got, f.JWKS)
	}
}

func TestTheSpecsExampleIsAVector(t *testing.T) {
	f, spec := vectors(), string(must(os.ReadFile("../docs/spec.md")))
	refund := f.action("refund")
	for _, text := range []string{refund.Canonical, string(refund.Digest), string(f.ValidEnvelopes[0].Envelope)} {
		if !strings.Contains(spec, text) {
			t.Errorf("the spec lacks %s", text)
		}
	}
}
