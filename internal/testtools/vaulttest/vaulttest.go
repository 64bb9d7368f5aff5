// Package vaulttest runs a real Vault for a test.
//   - It listens on loopback, writes only in the test's folder, and ends with the test.
//   - It neither reads nor writes the user's own Vault settings or token.
package vaulttest

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/hashicorp/vault/api"

	"github.com/countersign-dev/countersign/internal/testtools"
)

// Data is the body of a request to Vault, or of its answer.
type Data = map[string]any

// A Server is a Vault in development mode, with KV version 2 at secret/.
type Server struct {
	Address string
	// CA is the path of the CA's certificate, or "" without TLS.
	CA        string
	RootToken string
	// Root is a client with the root token.
	Root *api.Client

	t              testing.TB
	dir, unsealKey string
}

// Start runs a Vault that speaks plain HTTP.
func Start(t testing.TB) *Server {
	t.Helper()
	return start(t, false)
}

// StartTLS runs a Vault with a CA of its own.
func StartTLS(t testing.TB) *Server {
	t.Helper()
	return start(t, true)
}

var unsealKey = regexp.MustCompile(`Unseal Key: (\S+)\s`)

func start(t testing.TB, secure bool) *Server {
	t.Helper()
	program, address := testtools.Program(t, "vault"), testtools.FreeAddress(t)
	s := &Server{t: t, dir: t.TempDir(), Address: "http://" + address, RootToken: "root-" + rand.Text()}
	cmd := exec.Command(program, "server", "-dev", "-dev-no-store-token", "-dev-listen-address="+address, "-dev-root-token-id="+s.RootToken)
	if secure {
		s.Address, s.CA = "https://"+address, filepath.Join(s.dir, "vault-ca.pem")
		cmd.Args = append(cmd.Args, "-dev-tls", "-dev-tls-cert-dir="+s.dir)
	}
	// Vault would otherwise take the next port for its cluster, which may be another test's.
	settings := filepath.Join(s.dir, "vault.hcl")
	s.must(os.WriteFile(settings, []byte("disable_clustering = true\n"), 0o600))
	cmd.Args = append(cmd.Args, "-config="+settings)
	output, err := os.Create(filepath.Join(s.dir, "output"))
	s.must(err)
	defer output.Close()
	// Without a bus address, a library inside Vault starts a D-Bus daemon that outlives it.
	cmd.Env, cmd.Stdout, cmd.Stderr = []string{"HOME=" + s.dir, "DBUS_SESSION_BUS_ADDRESS=disabled:"}, output, output
	cmd.SysProcAttr = testtools.DieWithParent()
	s.must(cmd.Start())
	ended := make(chan struct{})
	go func() { _ = cmd.Wait(); close(ended) }()
	t.Cleanup(func() { _ = cmd.Process.Kill(); <-ended })

	for deadline := time.After(time.Minute); s.unsealKey == ""; {
		select {
		case <-time.After(20 * time.Millisecond):
			if found := unsealKey.FindSubmatch(s.file(output.Name())); found != nil {
				s.unsealKey = string(found[1])
			}
		case <-ended:
			t.Fatalf("Vault ended:\n%s", s.file(output.Name()))
		case <-deadline:
			t.Fatalf("Vault did not start:\n%s", s.file(output.Name()))
		}
	}
	s.connect()
	s.Write("sys/audit/file", Data{"type": "file", "options": Data{"file_path": s.auditFile(), "log_raw": "true"}})
	return s
}

func (s *Server) connect() {
	transport := &http.Transport{DisableKeepAlives: true}
	if s.CA != "" {
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(s.file(s.CA))
	}
	var err error
	s.Root, err = api.NewClient(&api.Config{Address: s.Address, HttpClient: &http.Client{Transport: transport}, Timeout: time.Minute})
	s.must(err)
	s.Root.SetToken(s.RootToken)
	s.Root.ClearNamespace()
}

func (s *Server) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *Server) file(path string) []byte {
	s.t.Helper()
	content, err := os.ReadFile(path)
	s.must(err)
	return content
}

// Seal makes Vault answer 503.
func (s *Server) Seal() {
	s.t.Helper()
	s.must(s.Root.Sys().Seal())
}

// Unseal returns when Vault serves again.
func (s *Server) Unseal() {
	s.t.Helper()
	_, err := s.Root.Sys().Unseal(s.unsealKey)
	s.must(err)
}
