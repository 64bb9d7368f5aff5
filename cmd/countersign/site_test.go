package main

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/countersign-dev/countersign/internal/demo/payments"
	"github.com/countersign-dev/countersign/sidecar/wire"

	"github.com/countersign-dev/countersign/internal/testtools"
)

const (
	largeRefund = `{"charge":"ch_1","amount":90000}`
	smallRefund = `{"charge":"ch_1","amount":500}`
	someID      = "01ARZ3NDEKTSV4RRFFQ69G5FAV"
	idPattern   = `\b[0-9A-Z]{26}\b`
)

// A site is what init writes, with its servers.
type site struct {
	shell
	listen, admin string
	sidecar, api  *process
}

func initSite(sh shell, target string) *site {
	s := &site{shell: sh, listen: testtools.FreeAddress(sh.t), admin: testtools.FreeAddress(sh.t)}
	s.run(exitOK, "init", "--person", "dana", "--listen", s.listen, "--admin", s.admin, "--payments", target)
	return s
}

// sampleSite runs the sample API. Its sidecar has yet to be started.
func sampleSite(t *testing.T) *site {
	sh, address := newShell(t), testtools.FreeAddress(t)
	s := initSite(sh, address)
	s.api = s.start("demo", "api", "--listen", address, "--json")
	s.api.await(s.api.stderr, "listens on")
	return s
}

// siteFor is [sampleSite] with another target.
func siteFor(t *testing.T, target http.HandlerFunc) *site {
	sh, server := newShell(t), httptest.NewServer(target)
	t.Cleanup(server.Close)
	return initSite(sh, server.Listener.Addr().String())
}

func (s *site) serve() *site {
	s.t.Helper()
	s.sidecar = s.start("serve")
	s.sidecar.await(s.sidecar.stderr, "msg=ready")
	return s
}

func (s *site) stop() { s.sidecar.signal(syscall.SIGTERM).exits(exitOK) }

func (s *site) edit(name, old, replacement string) *site {
	s.t.Helper()
	contains(s.t, s.read(name), old)
	s.write(name, strings.Replace(s.read(name), old, replacement, 1))
	return s
}

// hold proposes a refund that has to wait for people.
func (s *site) hold(body string, flags ...string) wire.Action {
	s.t.Helper()
	args := append([]string{"propose", "payments", "POST", "/v1/refunds", "-d", body, "--wait", "0", "--json"}, flags...)
	return decode[wire.Action](s.t, s.run(exitWaiting, args...).stdout)
}

// received stops the sample API, and checks the bodies in its log.
func (s *site) received(bodies ...string) {
	s.t.Helper()
	var got []string
	for line := range strings.Lines(s.api.signal(syscall.SIGTERM).exits(exitOK).stdout) {
		request := decode[payments.Request](s.t, line)
		equal(s.t, request.HadKey, true)
		got = append(got, request.Body)
	}
	if !slices.Equal(got, bodies) {
		s.t.Errorf("the API received %q, want %q", got, bodies)
	}
}
