package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

func refusing(status int, problem string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/problem+json")
		w.WriteHeader(status)
		fmt.Fprintf(w, `{"status":%d,%s}`, status, problem)
	}
}

func TestARefusedProposalMayHaveRunOnlyIfThatIsOpen(t *testing.T) {
	sh := newShell(t).with("COUNTERSIGN_TOKEN=any")
	for _, c := range []struct {
		status  int
		problem string
		exit    exitCode
	}{
		{429, `"code":"too_many_requests"`, exitRefused},
		{503, `"code":"overloaded"`, exitError},
		{503, `"code":"disk_full"`, exitError},
		{503, `"code":"overloaded","id":"` + someID + `","state":"executed"`, exitWaiting},
		{503, `"code":"unavailable","detail":"the ledger is unavailable"`, exitMayHaveRun},
		{500, `"code":"internal"`, exitMayHaveRun},
		{503, `"detail":"from a gateway"`, exitMayHaveRun},
	} {
		sidecar := httptest.NewServer(refusing(c.status, c.problem))
		said := sh.run(c.exit, "propose", "payments", "GET", "/", "--url", sidecar.URL).stderr
		equal(t, strings.Contains(said, "may have run"), c.exit == exitMayHaveRun)
		sidecar.Close()
	}
}

func TestAProposalThatWasNotSentIsNotInDoubt(t *testing.T) {
	s := sampleSite(t).edit("countersign.yaml", "targets:", "targets:\n  files:\n    mcp: {command: [\"false\"]}").serve()
	said := s.run(exitError, "propose", "files", "--arguments", `{"tool":"read"}`).stderr
	contains(t, said, "not sent")
	lacks(t, said, "may have run")
}

func TestAWaitOutlastsABusySidecar(t *testing.T) {
	var calls atomic.Int32
	sidecar := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if calls.Add(1) == 1 {
			refusing(http.StatusTooManyRequests, `"code":"too_many_requests"`)(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"id":%q,"state":"denied"}`, someID)
	}))
	defer sidecar.Close()
	newShell(t).with("COUNTERSIGN_TOKEN=any").run(exitDenied, "wait", someID, "--url", sidecar.URL)
}
