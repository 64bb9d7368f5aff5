package main

import (
	"crypto/tls"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/internal/testtools"
)

// secure gives both listeners a certificate for host.
func (s *site) secure(host string) *testtools.Authority {
	ca := testtools.NewAuthority(s.t)
	s.write("ca.pem", ca.PEM)
	s.writePair(ca.Issue(host, time.Now().Add(time.Hour)))
	s.write("countersign.yaml", s.read("countersign.yaml")+"\ntls:\n  listen: {cert: tls.crt, key: tls.key}\n  admin: {cert: ./tls.crt, key: \"file:./tls.key\"}\n")
	return ca
}

func (s *site) writePair(cert, key string) {
	s.write("tls.crt", cert)
	s.write("tls.key", key)
}

func TestCommandsReachTLSFromTheConfigAlone(t *testing.T) {
	curl := testtools.Program(t, "curl")
	s := sampleSite(t)
	s.secure("*.sidecar.test")
	s.serve()
	contains(t, s.sidecar.stderr.String(), "console=https://"+s.admin+"/console/")
	contains(t, s.run(exitOK, "doctor").stdout, "tls.admin: the certificate for *.sidecar.test is valid")
	held := s.hold(largeRefund)
	contains(t, s.run(exitOK, "list").stdout, held.ID)
	s.run(exitOK, "approve", held.ID)
	s.run(exitOK, "wait", held.ID, "--ca", "ca.pem")
	s.run(exitOK, "pauses")
	s.run(exitOK, "audit", "export")

	api := find(t, `http://127\.0\.0\.1:\d+`, s.read("countersign.yaml"))
	s.under(curl + " -fsS " + api + "/v1/balance").exits(exitOK)
	s.under(curl + " -fsS --proxytunnel " + api + "/v1/balance").exits(exitOK)
	s.under(curl + ` -fsS --oauth2-bearer "$COUNTERSIGN_TOKEN" "$COUNTERSIGN_URL/proxy/payments/v1/balance"`).exits(exitOK)

	mcp := s.prepare(binary, "mcp")
	in, err := mcp.cmd.StdinPipe()
	must(t, err)
	mcp.cmd.Stdout = mcp.stdout
	must(t, mcp.cmd.Start())
	mcp.reap(func() {})
	_, err = io.WriteString(in, `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`+"\n")
	must(t, err)
	mcp.await(mcp.stdout, "inputSchema")
	must(t, in.Close())
	s.received(largeRefund, "", "", "")
}

func TestCommandsVerifyTheListener(t *testing.T) {
	s := sampleSite(t)
	ca := s.secure("127.0.0.1")
	s.write("other.pem", testtools.NewAuthority(t).PEM)
	s.serve()
	propose := func(want exitCode, flags ...string) string {
		t.Helper()
		return s.run(want, append([]string{"propose", "payments", "GET", "/v1/balance", "--token-file", "tokens/my-agent.token"}, flags...)...).stderr
	}
	url := "https://" + s.listen
	propose(exitOK, "--url", url, "--ca", "ca.pem")
	s.with("COUNTERSIGN_CA=ca.pem", "COUNTERSIGN_URL="+s.listen, "COUNTERSIGN_TOKEN_FILE=tokens/my-agent.token", "COUNTERSIGN_CONFIG=none").
		run(exitOK, "propose", "payments", "GET", "/v1/balance")
	contains(t, propose(exitError, "--url", url), "unknown authority", "--ca")
	contains(t, propose(exitError, "--ca", "other.pem"), "unknown authority")
	contains(t, propose(exitError, "--url", strings.Replace(url, "127.0.0.1", "localhost", 1), "--ca", "ca.pem"), "certificate names")
	contains(t, propose(exitRefused, "--ca", "tls.key"), "no PEM certificate")
	contains(t, propose(exitRefused, "--url", "http://"+s.listen), "speaks TLS", "https://")
	contains(t, s.run(exitRefused, "list", "--url", "http://"+s.admin).stderr, "are not sent to")
	contains(t, s.run(exitError, "wait", someID, "--ca", "other.pem").stderr, "--ca")

	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: ca.Roots}, ForceAttemptHTTP2: true, DisableKeepAlives: true}}
	page, err := client.Get("https://" + s.admin + "/console/sign-in")
	must(t, err)
	must(t, page.Body.Close())
	equal(t, page.Proto, "HTTP/1.1")
	contains(t, page.Header.Get("Set-Cookie"), "__Host-", "; Secure")

	_, err = tls.Dial("tcp", s.listen, &tls.Config{RootCAs: ca.Roots, MinVersion: tls.VersionTLS10, MaxVersion: tls.VersionTLS11})
	contains(t, err.Error(), "protocol version")
	probe, err := net.Dial("tcp", s.admin)
	must(t, err)
	must(t, probe.Close())
	s.stop()
	lacks(t, s.sidecar.stderr.String(), "handshake")
	s.received("", "")
}

func TestARenewedCertificateNeedsNoRestart(t *testing.T) {
	s := sampleSite(t)
	ca := s.secure("127.0.0.1")
	s.serve()
	serves := func(want string) {
		t.Helper()
		conn, err := tls.Dial("tcp", s.listen, &tls.Config{RootCAs: ca.Roots})
		must(t, err)
		defer conn.Close()
		equal(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: conn.ConnectionState().PeerCertificates[0].Raw})), want)
	}
	first := s.read("tls.crt")
	second, key := ca.Issue("127.0.0.1", time.Now().Add(time.Hour))
	s.write("tls.crt", "\uFEFF"+strings.ReplaceAll(second, "\n", "\r\n"))
	serves(first)
	s.sidecar.await(s.sidecar.stderr, "are not a pair")
	contains(t, s.run(exitError, "doctor").stdout, "tls.listen", "are not a pair")
	s.write("tls.key", key)
	serves(second)

	s.writePair(ca.Issue("127.0.0.1", time.Now().Add(-time.Minute)))
	serves(second)
	contains(t, s.run(exitError, "doctor").stdout, "the certificate expired at", "Renew it")
	third, key := ca.Issue("127.0.0.1", time.Now().Add(time.Minute))
	s.writePair(third+ca.PEM[:100], key)
	serves(second)
	s.writePair(third+ca.PEM, key)
	serves(third)
	contains(t, s.run(exitOK, "doctor").stdout, "which is soon")
	must(t, os.Remove(filepath.Join(s.dir, "tls.key")))
	serves(third)

	s.stop()
	contains(t, s.run(exitError, "serve").stderr, "tls.listen", "tls.key: no such file")
	s.received()
}

func TestMetricsAreServedUnderTheListenersOwnName(t *testing.T) {
	s := sampleSite(t)
	ca := s.secure("localhost")
	public := "https://" + strings.Replace(s.admin, "127.0.0.1", "localhost", 1)
	s.edit("countersign.yaml", "targets:", "public_url: "+public+"\ntargets:").serve()
	scrape := func() string {
		client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: ca.Roots}, DisableKeepAlives: true}}
		response, err := client.Get(public + "/metrics")
		must(t, err)
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		must(t, err)
		return string(text)
	}
	contains(t, scrape(), `countersign_certificate_usable{listener="admin"} 1`)
	key := s.read("tls.key")
	s.write("tls.key", "not a key")
	contains(t, scrape(), `countersign_certificate_usable{listener="admin"} 0`)
	s.write("tls.key", key)

	s.stop()
	s.edit("countersign.yaml", "public_url: "+public, "public_url: https://localhost").serve()
	contains(t, scrape(), `"code":"forbidden"`, "server_name")
}
