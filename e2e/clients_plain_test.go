package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"testing"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/internal/testtools"
	"github.com/countersign-dev/countersign/sidecar/record"
)

// A plainClient returns the command that sends a JSON body, prints the answer, and fails on an error status.
type plainClient func(t *testing.T, method, url, body string) []string

func curlCommand(t *testing.T, method, url, body string) []string {
	return []string{testtools.Program(t, "curl"), "-sS", "--fail-with-body", "-X", method, "-H", "Content-Type: application/json", "-d", body, url}
}

func scripted(interpreter, script, library string) plainClient {
	return func(t *testing.T, method, url, body string) []string {
		return []string{testtools.Program(t, interpreter), filepath.Join(testtools.MustRoot(t), "e2e", script), library, method, url, body}
	}
}

func refundBody(amount int) string { return refund(amount).Arguments.Body }

const starterDenial = "no deletes in production"

func TestPlainClientsUnderRun(t *testing.T) {
	t.Parallel()
	type setup struct {
		client       plainClient
		scheme, host string
	}
	fetch, urllib := scripted("node", "js/request.js", "fetch"), scripted("python-3.13", "python/request.py", "urllib")
	each(t, map[string]setup{
		"curl":                   {curlCommand, "https", "localhost"},
		"curl without TLS":       {curlCommand, "http", "localhost"},
		"Node fetch":             {fetch, "https", "localhost"},
		"Node fetch without TLS": {fetch, "http", "127.0.0.1"},
		"Node https":             {scripted("node", "js/request.js", "https"), "https", "127.0.0.1"},
		"Python urllib":          {urllib, "https", "127.0.0.1"},
		"Python requests":        {scripted("python-3.13", "python/request.py", "requests"), "https", "localhost"},
		"Python httpx":           {scripted("python-3.13", "python/request.py", "httpx"), "https", "localhost"},
	}, func(t *testing.T, c setup) {
		s := newClientStage(t, deadEnd(t, c.scheme, c.host))
		s.env = append(s.env, "NO_PROXY=*", "no_proxy=localhost,127.0.0.1")
		s.Start()
		refunds := s.public + "/v1/refunds"

		s.run(c.client(t, http.MethodPost, refunds, refundBody(small))...).succeeds(harness.TargetAnswer)

		client := s.run(c.client(t, http.MethodPost, refunds, refundBody(large))...)
		action := s.held()
		equal(t, "the task", action.Card.Task, clientTask)
		s.sent(http.MethodPost, 1)
		s.approve(action)
		client.succeeds(harness.TargetAnswer)

		s.run(c.client(t, http.MethodDelete, refunds, "{}")...).fails(starterDenial)
		s.run(c.client(t, http.MethodPost, deadEnd(t, c.scheme, c.host), "{}")...).fails("is not a configured target")
		s.sent(http.MethodPost, 2)
		s.Target.ReceivedExactly(refund(small), refund(large))
	})
}

func TestCurlWithoutRun(t *testing.T) {
	t.Parallel()
	each(t, map[string]func(s *clientStage) (refunds string, flags []string){
		"base URL": func(s *clientStage) (string, []string) {
			return "http://" + s.At.Agents + "/proxy/payments/v1/refunds", []string{"--oauth2-bearer", rig.Token("bot")}
		},
		"proxy": func(s *clientStage) (string, []string) {
			s.direct(testtools.Program(s.t, "curl"), "-fsS", "--oauth2-bearer", rig.Token("bot"), "-o", "ca.pem", "http://"+s.At.Agents+"/v1/proxy/ca.pem").succeeds()
			return s.public + "/v1/refunds", []string{"--cacert", "ca.pem", "--proxy", fmt.Sprintf("http://task=ticket-1:%s@%s", rig.Token("bot"), s.At.Agents)}
		},
	}, func(t *testing.T, reach func(*clientStage) (string, []string)) {
		s := newClientStage(t, deadEnd(t, "https", "127.0.0.1"))
		s.Config.Times["wait"] = "1ms"
		s.Start()
		refunds, flags := reach(s)
		curl := func(method, body string, more ...string) clientRun {
			return s.direct(append(append(curlCommand(t, method, refunds, body), flags...), more...)...)
		}
		curl(http.MethodPost, refundBody(small)).succeeds(harness.TargetAnswer)
		curl(http.MethodDelete, "{}").fails("403", starterDenial)

		retrying := curl(http.MethodPost, refundBody(large), "--retry", "60").prints("503")
		s.approve(s.held())
		retrying.succeeds(harness.TargetAnswer)
		s.Person("lee").Sees(0, record.Pending)

		curl(http.MethodPost, refundBody(large+1)).fails("503", "pending")
		s.Person("lee").Deny(s.held(), "that one was refunded by post").Is(record.Denied)
		curl(http.MethodPost, refundBody(large+1)).fails("403", "that one was refunded by post")
		s.sent(http.MethodPost, 2)
		s.Target.ReceivedExactly(refund(small), refund(large))
	})
}
