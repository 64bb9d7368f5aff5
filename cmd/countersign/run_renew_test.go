package main

import (
	"encoding/base64"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/countersign-dev/countersign/internal/testtools"
)

func TestRunRenewsTheTokenInHeadersAlone(t *testing.T) {
	traffic := func(token string) string {
		const decoy = "GET / HTTP/1.1\r\nX: FIRST\r\n\r\n"
		return "POST /FIRST HTTP/1.1\r\nHost: a\r\nauthorization: Bearer " + token + "\r\nContent-Length: 28\r\n\r\n" + decoy +
			"PUT / HTTP/1.1\r\nHost: a\r\nLong: " + strings.Repeat("x", 9000) + "\r\nX-Api-Key: " + token + "\r\nTransfer-Encoding: chunked\r\n\r\n1c;a=b\r\n" + decoy + "\r\n0\r\nT: FIRST\r\n\r\n" +
			"CONNECT a:443 HTTP/1.1\r\nHost: a:443\r\nProxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte("task:"+token)) + "\r\n\r\n" +
			"\x16\x03\x01" + decoy
	}
	for _, token := range []string{"FIRST", "a-longer-second"} {
		var sent strings.Builder
		renewal{"FIRST", func() string { return token }}.copy(&sent, iotest.OneByteReader(strings.NewReader(traffic("FIRST"))))
		equal(t, sent.String(), traffic(token))
	}
}

func TestRunFollowsARotatedToken(t *testing.T) {
	curl := testtools.Program(t, "curl")
	s := sampleSite(t).serve()
	api := find(t, `http://127\.0\.0\.1:\d+`, s.read("countersign.yaml"))
	must(t, syscall.Mkfifo(filepath.Join(s.dir, "rotated"), 0o600))
	program := s.under(`echo started; read line < rotated; ` + curl + " -fsS --proxytunnel " + api + "/v1/balance && countersign propose payments GET /v1/balance")
	program.await(program.stdout, "started")
	s.write("tokens/my-agent.token", "a-token-that-was-rotated\n")
	s.write("rotated", "\n")
	program.exits(exitOK)
	s.received("", "")
}

func TestWaitingAndNewCommandsOutliveARotation(t *testing.T) {
	s := sampleSite(t).serve()
	id := s.hold(largeRefund).ID
	waiters := []*process{s.start("wait", id), s.start("propose", "payments", "POST", "/v1/refunds", "-d", largeRefund, "--wait", "5m")}
	for _, waiter := range waiters {
		waiter.await(waiter.stderr, "; waiting")
	}
	s.write("tokens/my-agent.token", "a-token-that-was-rotated\n")
	s.run(exitOK, "propose", "payments", "POST", "/v1/refunds", "-d", smallRefund)
	s.write("tokens/dana.token", "another-that-was-rotated\n")
	s.run(exitOK, "approve", id)
	for _, waiter := range waiters {
		waiter.exits(exitOK)
	}
	s.received(smallRefund, largeRefund)
}
