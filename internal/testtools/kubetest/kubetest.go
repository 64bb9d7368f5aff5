// Package kubetest runs a real Kubernetes API server for a test.
//   - It listens on loopback, writes only in the test's folder, and ends with the test.
//   - It enforces RBAC and pod security, and signs service account tokens.
//   - It has no controller and no node: a pod is stored and never runs.
//
// A start costs seconds of CPU, so subtests should share one.
package kubetest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/internal/testtools"
)

// Issuer signs the service account tokens, and is the audience of those meant for the API server.
const Issuer = "https://kubernetes.default.svc.cluster.local"

// A Server is a kube-apiserver and its etcd.
type Server struct {
	URL string
	// CA and Kubeconfig are paths. The second holds AdminToken.
	CA, Kubeconfig string
	AdminToken     string

	t   testing.TB
	dir string
}

// Start returns once the server is ready.
func Start(t testing.TB) *Server {
	t.Helper()
	etcd, apiserver := testtools.Program(t, "etcd"), testtools.Program(t, "kube-apiserver")
	address, store, peer := testtools.FreeAddress(t), "http://"+testtools.FreeAddress(t), "http://"+testtools.FreeAddress(t)
	s := &Server{t: t, dir: t.TempDir(), URL: "https://" + address, AdminToken: "admin-" + rand.Text()}
	s.CA = filepath.Join(s.dir, "apiserver.crt")
	s.Kubeconfig = s.write("kubeconfig", fmt.Appendf(nil, kubeconfig, s.URL, s.CA, s.AdminToken))
	host, port, _ := net.SplitHostPort(address)
	key := s.write("signing.key", s.signingKey())

	storeEnded := s.run(etcd, "--data-dir=etcd", "--listen-client-urls="+store, "--advertise-client-urls="+store,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer,
		"--heartbeat-interval=20", "--election-timeout=100")
	ended := s.run(apiserver, "--etcd-servers="+store, "--cert-dir="+s.dir,
		"--bind-address="+host, "--advertise-address="+host, "--secure-port="+port,
		// The reconciler refuses to advertise a loopback address.
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/24",
		"--authorization-mode=RBAC", "--token-auth-file="+s.write("tokens.csv", []byte(s.AdminToken+",admin,admin,system:masters\n")),
		"--service-account-issuer="+Issuer, "--service-account-key-file="+key, "--service-account-signing-key-file="+key,
		"--enable-priority-and-fairness=false", "--watch-cache=false")
	for deadline := time.After(3 * time.Minute); !s.ready(); {
		select {
		case <-time.After(100 * time.Millisecond):
		case <-storeEnded:
			t.Fatalf("etcd ended:\n%s", s.output(etcd))
		case <-ended:
			t.Fatalf("kube-apiserver ended:\n%s", s.output(apiserver))
		case <-deadline:
			t.Fatalf("kube-apiserver did not start:\n%s", s.output(apiserver))
		}
	}
	return s
}

const kubeconfig = `apiVersion: v1
kind: Config
clusters: [{name: test, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: admin, user: {token: %q}}]
contexts: [{name: test, context: {cluster: test, user: admin}}]
current-context: test
`

// Command is kubectl as the admin, for a call that may fail.
func (s *Server) Command(args ...string) *exec.Cmd {
	s.t.Helper()
	cmd := exec.Command(testtools.Program(s.t, "kubectl"), args...)
	cmd.Env = []string{"HOME=" + s.dir, "KUBECONFIG=" + s.Kubeconfig}
	return cmd
}

// Kubectl returns what a call that must succeed prints, without the final newline.
func (s *Server) Kubectl(args ...string) string {
	s.t.Helper()
	cmd, complaints := s.Command(args...), new(strings.Builder)
	cmd.Stderr = complaints
	output, err := cmd.Output()
	if err != nil {
		s.t.Fatalf("kubectl %s: %v\n%s", strings.Join(args, " "), err, complaints)
	}
	return strings.TrimSuffix(string(output), "\n")
}

// Token returns a new token of a service account. Without an audience it is for the API server.
func (s *Server) Token(namespace, account string, audiences ...string) string {
	s.t.Helper()
	args := []string{"create", "token", account, "--namespace=" + namespace}
	for _, audience := range audiences {
		args = append(args, "--audience="+audience)
	}
	return s.Kubectl(args...)
}

func (s *Server) run(program string, args ...string) <-chan struct{} {
	s.t.Helper()
	output, err := os.Create(s.outputFile(program))
	s.must(err)
	defer output.Close()
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = s.dir, []string{"HOME=" + s.dir, "GOGC=400"}, output, output
	cmd.SysProcAttr = testtools.DieWithParent()
	s.must(cmd.Start())
	ended := make(chan struct{})
	go func() { _ = cmd.Wait(); close(ended) }()
	s.t.Cleanup(func() { _ = cmd.Process.Kill(); <-ended })
	return ended
}

func (s *Server) ready() bool {
	roots := x509.NewCertPool()
	if ca, err := os.ReadFile(s.CA); err != nil || !roots.AppendCertsFromPEM(ca) {
		return false
	}
	client := http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots}}}
	request, err := http.NewRequestWithContext(s.t.Context(), http.MethodGet, s.URL+"/readyz", nil)
	s.must(err)
	request.Header.Set("Authorization", "Bearer "+s.AdminToken)
	answer, err := client.Do(request)
	return err == nil && answer.Body.Close() == nil && answer.StatusCode == http.StatusOK
}

func (s *Server) signingKey() []byte {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	s.must(err)
	der, err := x509.MarshalECPrivateKey(key)
	s.must(err)
	return pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der})
}

func (s *Server) write(name string, content []byte) string {
	path := filepath.Join(s.dir, name)
	s.must(os.WriteFile(path, content, 0o600))
	return path
}

func (s *Server) outputFile(program string) string {
	return filepath.Join(s.dir, filepath.Base(program)+".log")
}

func (s *Server) output(program string) []byte {
	content, err := os.ReadFile(s.outputFile(program))
	s.must(err)
	return content
}

func (s *Server) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}
