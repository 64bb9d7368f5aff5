package e2e

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/sidecar/client"
)

// A proxyConn is a connection to the agents' listener, for requests that no real client would make.
type proxyConn struct {
	net.Conn
	t *testing.T
}

func (s *clientStage) dialProxy() proxyConn {
	conn, err := net.Dial("tcp", s.At.Agents)
	check(s.t, err)
	s.t.Cleanup(func() { _ = conn.Close() })
	check(s.t, conn.SetDeadline(time.Now().Add(rig.Patience)))
	return proxyConn{conn, s.t}
}

func (c proxyConn) send(line, host string, headers ...string) proxyConn {
	_, err := fmt.Fprintf(c, "%s HTTP/1.1\r\nHost: %s\r\n%s\r\n", line, host, strings.Join(headers, ""))
	check(c.t, err)
	return c
}

// answers reads a response, whose status line and body must have the parts.
func (c proxyConn) answers(parts ...string) {
	c.t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(c), nil)
	check(c.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	check(c.t, err)
	harness.Contains(c.t, response.Status+"\n"+string(body), parts...)
}

func proxyLogin(user, name string) string {
	return "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+rig.Token(name))) + "\r\n"
}

func (s *clientStage) proxyCA() string {
	agent := client.NewAgent(s.At.Agents, rig.Token("bot"))
	defer agent.Close()
	setup, err := agent.ProxySetup(s.t.Context())
	check(s.t, err)
	return setup.CA
}

func (s *clientStage) authority() string { return s.public[strings.Index(s.public, "//")+2:] }

func (s *clientStage) tunnel(config *tls.Config) proxyConn {
	const opened = "HTTP/1.1 200 OK\r\n\r\n"
	conn, answer := s.dialProxy().send("CONNECT "+s.authority(), s.authority(), proxyLogin("agent", "bot")), make([]byte, len(opened))
	_, err := io.ReadFull(conn, answer)
	check(s.t, err)
	equal(s.t, "the answer to CONNECT", string(answer), opened)
	if config == nil {
		config = &tls.Config{ServerName: "localhost", RootCAs: x509.NewCertPool()}
		config.RootCAs.AppendCertsFromPEM([]byte(s.proxyCA()))
	}
	return proxyConn{tls.Client(conn, config), s.t}
}

func TestTheProxyServesOnlyAgentsAndOnlyTargets(t *testing.T) {
	t.Parallel()
	s := newClientStage(t, deadEnd(t, "https", "localhost"))
	s.Start()
	host, bot := s.authority(), proxyLogin("agent", "bot")
	bystander := harness.NewTarget(t).Up()
	other := strings.TrimPrefix(bystander.URL(), "http://")

	s.dialProxy().send("CONNECT "+host, host).answers("407 Countersign: the proxy needs an agent's token")
	s.dialProxy().send("CONNECT "+host, host, proxyLogin("agent", "lee")).answers("407")
	s.dialProxy().send("GET "+s.public+"/v1/balance", host, "Authorization: Bearer "+rig.Token("bot")+"\r\n").answers("407")
	s.dialProxy().send("POST "+s.public+"/r.git/git-upload-pack", host, "User-Agent: git/2.47.0\r\nContent-Type: application/x-git-upload-pack-request\r\n").answers("407")
	s.dialProxy().send("CONNECT "+host, host, proxyLogin("wait=5", "bot")).answers("400 Countersign: ", "duration")
	s.dialProxy().send("CONNECT "+other, other, bot).answers("403 Countersign: " + other + " is not a configured target")
	s.dialProxy().send("GET "+bystander.URL()+"/", other, bot).answers("403", "is not a configured target")
	s.dialProxy().send("GET http://"+host+"/v1/balance", host, bot).answers("403", "is not a configured target", "Use https://")
	s.dialProxy().send("GET /v1/proxy/ca.pem", "sidecar", "Authorization: Bearer "+rig.Token("lee")+"\r\n").answers("401")

	// Calling a host the sidecar's own leads to the sidecar, never to that host.
	s.dialProxy().send("GET "+bystander.URL()+"/v1/actions/1", other, proxyLogin("self=~"+base64.RawURLEncoding.EncodeToString([]byte(other)), "bot")).
		answers("401", "needs an agent's token")

	s.tunnel(nil).send("GET /v1/balance", other).answers("403", "Host header")
	s.tunnel(nil).send("GET "+bystander.URL()+"/v1/balance", host).answers("403", "names another host")
	s.tunnel(nil).send("CONNECT "+host, host, bot).answers("400", "cannot hold another")
	s.tunnel(nil).send("GET /v1/../admin", host).answers("400")
	s.tunnel(&tls.Config{ServerName: "other.localhost", InsecureSkipVerify: true}).send("GET /v1/balance", host).answers("403", "TLS server name")
	s.sent(http.MethodGet, 0)

	conn := s.tunnel(nil)
	for range 2 {
		conn.send("GET /v1/balance", strings.ToUpper(host)).answers("200", harness.TargetAnswer)
	}
	s.sent(http.MethodGet, 2)
	bystander.Received(0)
	equal(t, "the status of the setup", s.Agent("bot").Get("/v1/proxy").Status, http.StatusOK)
}

func TestTunnelsDrainAndTheCAOutlivesARestart(t *testing.T) {
	t.Parallel()
	s := newClientStage(t, deadEnd(t, "https", "localhost"))
	s.Start()
	ca, idle := s.proxyCA(), s.tunnel(nil)
	idle.send("GET /v1/balance", s.authority()).answers("200")
	waiting := s.tunnel(nil).send("POST /v1/refunds", s.authority())
	s.held()
	release := s.Target.Stall()
	running := s.tunnel(nil).send("GET /v1/charges", s.authority())
	s.Target.AwaitCalls(2)

	s.Signal(syscall.SIGTERM)
	waiting.answers("503", "pending")
	_, err := idle.Read(make([]byte, 1))
	equal(t, "the end of an idle tunnel", err, io.EOF)
	release()
	running.answers("200", harness.TargetAnswer)
	s.Wait()

	s.Start()
	equal(t, "the CA", s.proxyCA(), ca)
	s.Target.Received(2)
}
