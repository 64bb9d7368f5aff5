package sshexec

import (
	"cmp"
	"encoding/json/v2"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors/internal/protocol"
	"github.com/countersign-dev/countersign/executors/internal/secret"
	"github.com/countersign-dev/countersign/executors/internal/vault"
	"github.com/countersign-dev/countersign/internal/secretref"
	"github.com/countersign-dev/countersign/internal/testtools/sshtest"
	"github.com/countersign-dev/countersign/internal/testtools/vaulttest"
)

var (
	digest = envelope.Digest("sha256:" + strings.Repeat("5a", 32))
	limits = protocol.Limits{Payload: 10 << 20, Result: 1 << 20}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func ref(text string) secretref.Ref { return must(secretref.ParseCredential(text, "")) }

func inFile(t testing.TB, text string) secretref.Ref {
	path := filepath.Join(t.TempDir(), "secret")
	equal(t, "writing a secret", os.WriteFile(path, []byte(text), 0o600), nil)
	return ref("file:" + path)
}

// A client plays the boundary's part before one target.
type client struct {
	Config
	t       testing.TB
	secrets *secret.Store
	// connecting and running are the time-outs, a minute if zero.
	connecting, running time.Duration
}

func clientOf(t testing.TB, s *sshtest.Server, auth Auth) client {
	return client{Address: s.Address, User: s.User, HostKeys: []string{s.HostKey}, Auth: auth, t: t, secrets: new(secret.Store)}
}

// withKey starts a server that takes a static key.
func withKey(t testing.TB, key sshtest.Key, o sshtest.Options) (client, *sshtest.Server) {
	o.AuthorizedKey = key.Public
	s := sshtest.Start(t, o)
	return clientOf(t, s, Auth{Key: inFile(t, key.Private)}), s
}

// withVault starts a server that takes Vault's certificates.
func withVault(t testing.TB, o sshtest.Options) (client, *sshtest.Server, *vaulttest.Server) {
	v := vaulttest.Start(t)
	s := sshtest.StartWithVault(t, v, o)
	v.Policy("sidecar", sshtest.Policy+"\n"+`path "secret/data/web" { capabilities = ["read"] }`)
	c := clientOf(t, s, Auth{Sign: ref(sshtest.Sign)})
	c.secrets = must(secret.NewStore(&vault.Config{Address: v.Address, Auth: vault.Auth{Token: inFile(t, v.Token("sidecar", nil))}}, slog.New(slog.DiscardHandler)))
	t.Cleanup(c.secrets.Close)
	return c, s, v
}

func (c client) permit() protocol.Permit {
	return protocol.Permit{SendBy: time.Now().Add(time.Minute), Now: time.Now, Timeout: cmp.Or(c.running, time.Minute)}
}

func (c client) connect(stdin []byte, argv ...string) (protocol.Link, error) {
	arguments := must(json.Marshal(struct {
		Argv  []string `json:"argv"`
		Stdin []byte   `json:"stdin_base64"`
	}{argv, stdin}))
	target := must(New(c.Config, limits, cmp.Or(c.connecting, time.Minute), c.secrets))
	return must(target.Prepare(arguments)).Connect(c.t.Context(), protocol.Approved{Digest: digest})
}

func (c client) try(stdin []byte, argv ...string) (protocol.Captured, error) {
	link, err := c.connect(stdin, argv...)
	if err != nil {
		return protocol.Captured{}, err
	}
	result, err := link.Send(c.permit())
	if err != nil {
		return protocol.Captured{}, err
	}
	return result.Capture(limits.Result), nil
}

func (c client) run(stdin []byte, argv ...string) (s stored) {
	c.t.Helper()
	captured, err := c.try(stdin, argv...)
	if err != nil {
		c.t.Fatalf("%.200q: %v", argv, err)
	}
	equal(c.t, "decoding the result", json.Unmarshal(captured.JSON, &s), nil)
	return s
}

func (c client) stdout(argv ...string) string {
	c.t.Helper()
	return *c.run(nil, argv...).Stdout
}

// refuses checks that connecting fails, which is before anything is consumed.
func (c client) refuses(parts ...string) {
	c.t.Helper()
	_, err := c.connect(nil, "true")
	fails(c.t, err, protocol.ErrNotSent, parts...)
}

func fails(t testing.TB, err, family error, parts ...string) {
	t.Helper()
	if !errors.Is(err, family) {
		t.Fatalf("got %v, want an error of the family %q", err, family)
	}
	contains(t, err.Error(), parts...)
}

func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from %.2000q", part, text)
		}
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %.600v\nwant %.600v", what, got, want)
	}
}
