package main

import (
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/countersign-dev/countersign/internal/testtools"
	"github.com/countersign-dev/countersign/sidecar/client"
)

func (s shell) under(script string) *process { return s.start("run", "--", "/bin/sh", "-c", script) }

func TestRunPassesOnStreamsSignalsAndExitCode(t *testing.T) {
	s := sampleSite(t).serve()
	equal(t, s.reading("in\n").under(`read line; echo "$line"; echo err >&2; exit 7`).exits(7), output{"in\n", "err\n"})
	s.under("kill -KILL $$").exits(128 + 9)
	contains(t, s.run(exitNotFound, "run", "no-such-program", "--json").stderr, `there is no program "no-such-program"`)
	s.run(exitNotExecutable, "run", "./countersign.yaml")

	for name, signal := range map[string]syscall.Signal{"TERM": syscall.SIGTERM, "USR1": syscall.SIGUSR1} {
		p := s.under(`trap 'exit 3' ` + name + `; echo "$SSL_CERT_FILE"; while :; do /bin/sleep 0.02; done`)
		ca := strings.TrimSpace(p.await(p.stdout, "\n").stdout.String())
		_, err := os.Stat(ca)
		must(t, err)
		p.signal(signal).exits(3)
		_, err = os.Stat(filepath.Dir(ca))
		equal(t, os.IsNotExist(err), true)
	}

	// Ctrl-C is the program's to handle, and the terminal is its own.
	p := s.atTerminal("run", "/bin/sh", "-c", `trap 'exit 4' INT; test -t 0 && echo ready; while :; do /bin/sleep 0.02; done`)
	_, err := io.WriteString(p.await(p.stdout, "ready").keyboard, "\x03")
	must(t, err)
	p.exits(4)
}

func TestRunGivesAProgramOnlyTheAgentsSecret(t *testing.T) {
	s := sampleSite(t).serve()
	agent, person := strings.TrimSpace(s.read("tokens/my-agent.token")), strings.TrimSpace(s.read("tokens/dana.token"))
	s.edit("countersign.yaml", "file:./tokens/payments.key", "env:PAYMENTS_KEY")
	env := s.with("COUNTERSIGN_ADMIN_TOKEN=private-1", "PAYMENTS_KEY=private-2", "GH_TOKEN=private-3", "No_Proxy=private-4", "HEADER=Bearer "+person, "KEPT=yes").
		run(exitOK, "run", "--task", "t-1", "/usr/bin/env").stdout
	contains(t, env, "KEPT=yes\n", "COUNTERSIGN_TASK=t-1\n", "COUNTERSIGN_TOKEN="+agent+"\n", "HTTPS_PROXY=http://task=t-1,")
	lacks(t, env, "private-", person)

	refused := s.with("COUNTERSIGN_TOKEN=" + person).under("echo started").exits(exitNotStarted)
	equal(t, refused.stdout, "")
	contains(t, refused.stderr, "needs an agent's token")
}

func TestRunWithoutAConfigWithholdsTheSidecarsVariables(t *testing.T) {
	s := sampleSite(t)
	s.shell = s.with("PAYMENTS_KEY=private-key-of-payments")
	s.edit("countersign.yaml", "file:./tokens/payments.key", "env:PAYMENTS_KEY").serve()
	s.write("empty.yaml", "")
	env := s.run(exitOK, "run", "--config", "empty.yaml", "--url", s.listen, "--token-file", "tokens/my-agent.token", "/usr/bin/env").stdout
	lacks(t, env, "private-")
}

func TestRunLeadsTheSidecarsOwnAddressToIt(t *testing.T) {
	s := sampleSite(t).serve()
	for _, address := range []string{s.listen, strings.Replace(s.listen, "127.0.0.1", "localhost", 1)} {
		s.under(testtools.Program(t, "curl") + ` -fsS --oauth2-bearer "$COUNTERSIGN_TOKEN" http://` + address + "/proxy/payments/v1/balance").exits(exitOK)
	}
}

func TestRunKnowsWhichNodeIgnoresTheProxy(t *testing.T) {
	for version, want := range map[string]bool{"v20.20.2\n": true, "v22.20.0": true, "v22.21.0": false, "v23.11.0": true, "v24.4.1": true, "v24.5.0": false, "v25.0.0": false, "other": false} {
		equal(t, nodeIgnoresProxy(version), want)
	}
}

func TestRunPassesOnAReset(t *testing.T) {
	sidecar, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer sidecar.Close()
	relay, err := startRelay(&agent{Agent: client.NewAgent(sidecar.Addr().String(), "")}, &ui{})
	must(t, err)
	defer relay.close()
	program, err := net.Dial("tcp", relay.address())
	must(t, err)
	defer program.Close()
	conn, err := sidecar.Accept()
	must(t, err)

	const start = "HTTP/1.0 200 OK\r\n\r\nhalf"
	_, err = io.WriteString(conn, start)
	must(t, err)
	_, err = io.ReadFull(program, make([]byte, len(start)))
	must(t, errors.Join(err, conn.(*net.TCPConn).SetLinger(0), conn.Close()))
	_, err = io.ReadAll(program)
	equal(t, errors.Is(err, syscall.ECONNRESET), true)
}

func TestRunSaysWhyItCannotStart(t *testing.T) {
	s := sampleSite(t)
	contains(t, s.under("true").exits(exitNotStarted).stderr, "cannot reach the sidecar")
	s.serve()
	s.run(exitNotStarted, "run")
	s.run(exitNotStarted, "run", "--wait=-1s", "/usr/bin/env")
	contains(t, s.run(exitNotStarted, "run", "--kube-context", "paymnets", "/usr/bin/env").stderr, `"payments"`)
	contains(t, s.run(exitOK, "run", "--wait", "9h", "/usr/bin/env").stderr, "times.max_wait")
	contains(t, s.run(exitOK, "run", "--kube-context", "payments", "/bin/sh", "-c", `/bin/cat "$KUBECONFIG"`).stdout, `"current-context":"payments"`)
}

func TestRunReachesASidecarOnAUnixSocket(t *testing.T) {
	curl := testtools.Program(t, "curl")
	s := sampleSite(t)
	// The test's own folder has too long a name for a socket.
	dir, err := os.MkdirTemp("", "cs-")
	must(t, err)
	defer os.RemoveAll(dir)
	s.edit("countersign.yaml", s.listen, "unix:"+filepath.Join(dir, "agents")).serve()
	api := find(t, `http://127\.0\.0\.1:\d+`, s.read("countersign.yaml"))
	s.under(curl + " -fsS " + api + "/v1/balance").exits(exitOK)
	s.under(curl + ` -fsS --oauth2-bearer "$COUNTERSIGN_TOKEN" "$COUNTERSIGN_URL/proxy/payments/v1/balance"`).exits(exitOK)
	s.under("countersign propose payments GET /v1/balance").exits(exitOK)
	s.received("", "", "")
}
