package bundle

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	opa "github.com/open-policy-agent/opa/v1/bundle"

	"github.com/countersign-dev/countersign/policy"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

type signer struct {
	private string
	public  Key
}

func newSigner() signer {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	return signer{
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})),
		must(ParseKey(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: must(x509.MarshalPKIXPublicKey(key.Public()))}))),
	}
}

func module(reason string) string {
	return fmt.Sprintf("package countersign\n\ndeny contains %q if input.actor == \"x\"\n", reason)
}

func (s signer) build(revision, text string) []byte {
	b := opa.Bundle{
		Manifest: opa.Manifest{Revision: revision}, Data: map[string]any{},
		Modules: []opa.ModuleFile{{URL: "/policy/p.rego", Path: "/policy/p.rego", Raw: []byte(text)}},
	}
	check(b.GenerateSignature(opa.NewSigningConfig(s.private, "ES256", ""), "", false))
	var packed bytes.Buffer
	check(opa.NewWriter(&packed).Write(b))
	return packed.Bytes()
}

func repack(packed []byte, edit func(files)) []byte {
	content := must(unpack(packed))
	edit(content)
	var out bytes.Buffer
	deflated := must(gzip.NewWriterLevel(&out, gzip.BestSpeed))
	archive := tar.NewWriter(deflated)
	for name, text := range content {
		check(archive.WriteHeader(&tar.Header{Name: name, Size: int64(len(text))}))
		must(archive.Write(text))
	}
	check(errors.Join(archive.Close(), deflated.Close()))
	return out.Bytes()
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want an error with %q", err, part)
	}
}

func TestOnlyAGoodNewerBundleReplacesOne(t *testing.T) {
	s, dir := newSigner(), t.TempDir()
	source, kept := Source{File: filepath.Join(dir, "b.tar.gz"), Key: s.public}, filepath.Join(dir, "data", "kept")
	offer := func(packed []byte, vet func(*policy.Policy) error) (*Follower, error) {
		check(os.WriteFile(source.File, packed, 0o600))
		// Each offer comes after a restart.
		f := must(NewFollower(source, kept))
		return f, f.Poll(t.Context(), vet)
	}
	first := must(offer(s.build("10-abc", module("first")), nil)).Policy().ID()
	check(os.WriteFile(filepath.Join(dir, "p.rego"), []byte(module("first")), 0o600))
	if folder := must(policy.Load(dir)).ID(); first != folder {
		t.Errorf("the bundle's id is %s, and its folder's %s", first, folder)
	}

	next := s.build("11", module("next"))
	for want, packed := range map[string][]byte{
		"not signed":              repack(next, func(f files) { delete(f, signaturesFile) }),
		"not by policy.key":       newSigner().build("11", module("next")),
		`p.rego" was changed`:     repack(next, func(f files) { f["policy/p.rego"] = []byte(module("other")) }),
		`.manifest" was changed`:  repack(next, func(f files) { f[manifestFile] = []byte(`{"revision":"99"}`) }),
		`q.rego" was changed or`:  repack(next, func(f files) { f["q.rego"] = []byte(module("other")) }),
		"was removed":             repack(next, func(f files) { delete(f, dataFile) }),
		"is there twice":          repack(next, func(f files) { f["./policy/p.rego"] = nil }),
		"not a whole .tar.gz":     next[:len(next)-10],
		"revision 9 is older":     s.build("9", module("next")),
		"accepted as revision 10": s.build("10", module("next")),
		"not a whole number":      s.build("12ab3f", module("next")),
		"p.rego:3: input.actr":    s.build("11", strings.Replace(module("next"), "actor", "actr", 1)),
		"vetoed":                  next,
		"larger than":             make([]byte, largest+1),
	} {
		f, err := offer(packed, func(*policy.Policy) error { return errors.New("vetoed") })
		wantError(t, err, want)
		if f.Policy().ID() != first {
			t.Errorf("%s: the policy was replaced", want)
		}
	}
	if must(offer(next, nil)).Policy().ID() == first {
		t.Error("a good newer bundle was not taken")
	}

	check(os.WriteFile(kept, newSigner().build("11", module("planted")), 0o600))
	f, err := NewFollower(source, kept)
	wantError(t, err, "not by policy.key")
	if f.Policy() != nil {
		t.Error("a kept bundle was used unverified")
	}
	source.Scope = "prod"
	wantError(t, must(NewFollower(source, kept+"2")).Poll(t.Context(), nil), "policy.scope")
}

func TestFetch(t *testing.T) {
	s := newSigner()
	packed := s.build("1", module("first"))
	var downloads atomic.Int32
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/moved":
			http.Redirect(w, r, "/bundle", http.StatusFound)
		case r.Header.Get("Authorization") != "Bearer token":
			w.WriteHeader(http.StatusUnauthorized)
		case r.Header.Get("If-None-Match") == `"1"`:
			w.WriteHeader(http.StatusNotModified)
		default:
			downloads.Add(1)
			w.Header().Set("ETag", `"1"`)
			_, _ = w.Write(packed)
		}
	}))
	defer server.Close()
	roots, kept := x509.NewCertPool(), filepath.Join(t.TempDir(), "kept")
	roots.AddCert(server.Certificate())
	follower := func(path, token string) *Follower {
		return must(NewFollower(Source{URL: server.URL + path, Key: s.public, Token: token, Roots: roots}, kept))
	}
	f := follower("/bundle", "token")
	check(errors.Join(f.Poll(t.Context(), nil), f.Poll(t.Context(), nil)))
	wantError(t, follower("/moved", "token").Poll(t.Context(), nil), "no redirect")
	wantError(t, follower("/bundle", "wrong").Poll(t.Context(), nil), "401")
	if n := downloads.Load(); n != 1 {
		t.Errorf("%d downloads, want 1", n)
	}

	server.Close()
	restarted := follower("/bundle?sig=secret", "token")
	err := restarted.Poll(t.Context(), nil)
	wantError(t, err, "cannot be fetched")
	if strings.Contains(fmt.Sprint(err), "secret") || restarted.Policy().ID() != f.Policy().ID() {
		t.Errorf("with the server down: policy %s, error %v", restarted.Policy().ID(), err)
	}
}

func TestPrivateKeyIsRefused(t *testing.T) {
	_, err := ParseKey([]byte(newSigner().private))
	wantError(t, err, "not a public key")
}
