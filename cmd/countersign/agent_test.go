package main

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"

	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

func hangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func TestExitCodes(t *testing.T) {
	s := sampleSite(t).serve()
	contains(t, s.run(exitOK, "propose", "payments", "POST", "/v1/refunds", "-d", smallRefund).stderr, "executed, HTTP 201")
	contains(t, s.run(exitTargetError, "propose", "payments", "GET", "/v1/charges/ch_9").stdout, "no such id")
	contains(t, s.run(exitDenied, "propose", "payments", "DELETE", "/v1/charges/ch_1").stderr, "no deletes in production")
	contains(t, s.run(exitRefused, "propose", "paymnts", "GET", "/").stderr, "error: ", "payments", "hint: ")

	id := s.hold(largeRefund).ID
	contains(t, s.run(exitWaiting, "wait", id, "--timeout", "1ms").stderr, "pending", "hint: keep waiting with: countersign wait "+id)
	contains(t, s.run(exitWaiting, "propose", "payments", "POST", "/v1/refunds", "-d", largeRefund, "--wait", "1ms").stderr, id, "proposed before")
	contains(t, s.run(exitOK, "withdraw", id).stderr, "withdrawn")
	contains(t, s.run(exitNotRun, "wait", id).stderr, "withdrawn")
	contains(t, s.run(exitRefused, "wait", someID).stderr, "does not show that the action did not run")

	s.received(smallRefund, "")
	contains(t, s.run(exitNotRun, "propose", "payments", "GET", "/v1/balance").stderr, "failed", "not sent")
}

func TestATargetThatHangsUpMayHaveRun(t *testing.T) {
	s := siteFor(t, hangUp).serve()
	contains(t, s.run(exitMayHaveRun, "propose", "payments", "POST", "/v1/refunds", "-d", smallRefund).stderr, "unknown", "may have run")
}

func TestACutResultIsNoSuccess(t *testing.T) {
	s := sampleSite(t).edit("countersign.yaml", "targets:", "limits: {result: 8B}\ntargets:").serve()
	out := s.run(exitPartial, "propose", "payments", "GET", "/v1/balance")
	equal(t, out.stdout, `{"availa`)
	contains(t, out.stderr, "warning: the result was cut")
}

func TestAProposalWithNoAnswerMayHaveRun(t *testing.T) {
	sh, sidecar := newShell(t).with("COUNTERSIGN_TOKEN=any"), httptest.NewServer(http.HandlerFunc(hangUp))
	defer sidecar.Close()
	propose := []string{"propose", "payments", "GET", "/", "--url", sidecar.URL}
	contains(t, sh.run(exitMayHaveRun, propose...).stderr, "may have been received", "countersign list --all")
	contains(t, sh.run(exitMayHaveRun, append(propose, "--key", "k")...).stderr, "may have been received", "the same --key")
}

func TestBodiesKeepTheirBytes(t *testing.T) {
	s := siteFor(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%q %s", r.Header["X-Tag"], body)
	})
	s.write("policy/all.rego", "package countersign\n\nallow contains \"echo\" if input.arguments.path == \"/echo\"\n")
	s.serve()
	for contentType, body := range map[string]string{"text/plain": "a, b\r\n\n", "image/png": "\xff\xfe\x1b[2J", "application/json": `{"id": 9007199254740993}`} {
		s.write("body", body)
		for _, data := range []string{body, "@body", "@-"} {
			out := s.reading(body).run(exitOK, "propose", "payments", "POST", "/echo", "-H", "X-Tag: a, b", "-H", "x-tag:c", "-H", "Content-Type: "+contentType, "-d", data)
			equal(t, out.stdout, `["a, b" "c"] `+body)
		}
	}
	s.write("arguments.json", `{"method": "POST", "path": "/echo", "body": "raw"}`+"\n")
	equal(t, s.run(exitOK, "propose", "payments", "--arguments", "@arguments.json").stdout, "[] raw")
}

func TestTextGoesAsAFormAndAHeldActionSaysWhy(t *testing.T) {
	s := siteFor(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header.Get("Content-Type")) }).serve()
	propose := []string{"propose", "payments", "POST", "/v1/refunds", "--wait", "0", "-d", "charge=ch_1&amount=100"}
	equal(t, s.run(exitOK, propose...).stdout, "application/x-www-form-urlencoded")
	contains(t, s.run(exitWaiting, append(propose, "-H", "Content-Type: text/plain")...).stderr,
		"held for 1 of group default: large or full refund", `warning: The body looks like a form but is sent as "text/plain"`)
}

func TestAKeyReturnsTheSameAction(t *testing.T) {
	s := sampleSite(t).serve()
	propose := func(want exitCode, body string) output {
		return s.run(want, "propose", "payments", "POST", "/v1/refunds", "-d", body, "--key", "refund-1")
	}
	equal(t, propose(exitOK, smallRefund).stdout, propose(exitOK, smallRefund).stdout)
	contains(t, propose(exitRefused, largeRefund).stderr, "its own --key")
	s.received(smallRefund)
}

func TestJSONHoldsTheDigestedBytes(t *testing.T) {
	s := sampleSite(t).serve()
	held := decode[wire.Action](t, s.with("COUNTERSIGN_TASK=<é&>").run(exitWaiting,
		"propose", "payments", "POST", "/v1/refunds", "-d", largeRefund, "--wait", "0", "--json").stdout)
	equal(t, held.State, record.Pending)
	contains(t, string(held.Document), `"task_id":"<é&>"`)
	digested := append([]byte("countersign.action/v1+jcs+sha256\x00"), held.Document...)
	equal(t, fmt.Sprintf("sha256:%x", sha256.Sum256(digested)), string(held.Digest))
}

func TestWaitOutlastsARestart(t *testing.T) {
	s := sampleSite(t).serve()
	id := s.hold(largeRefund, "--run", "on_request").ID
	waiting := s.start("wait", id)
	waiting.await(waiting.stderr, "pending; waiting")
	s.sidecar.signal(syscall.SIGKILL).exits(killed)
	waiting.await(waiting.stderr, "trying again")
	s.serve().run(exitOK, "approve", id)
	contains(t, waiting.exits(exitOK).stdout, `"id":"re_1"`)
	s.received(largeRefund)
}

func TestAnInterruptedWaitNamesItsAction(t *testing.T) {
	s := sampleSite(t).serve()
	proposing := s.start("propose", "payments", "POST", "/v1/refunds", "-d", largeRefund, "--wait", "1h")
	said := proposing.await(proposing.stderr, "pending; waiting").signal(syscall.SIGINT).exits(exitWaiting).stderr
	contains(t, said, "may still run: interrupted", "countersign wait "+find(t, idPattern, said))
	equal(t, strings.Count(s.run(exitOK, "list").stdout, "pending"), 1)
}

func TestASecondSignalEndsTheDrain(t *testing.T) {
	arrived := make(chan struct{})
	s := siteFor(t, func(_ http.ResponseWriter, r *http.Request) {
		close(arrived)
		<-r.Context().Done()
	}).serve()
	proposing := s.start("propose", "payments", "GET", "/v1/balance")
	select {
	case <-arrived:
	case <-proposing.done:
		t.Fatalf("the target got no request: %s", proposing.stderr)
	}
	s.sidecar.signal(syscall.SIGTERM).await(s.sidecar.stderr, "msg=draining").signal(syscall.SIGTERM).exits(killed)
	contains(t, proposing.exits(exitMayHaveRun).stderr, "may have been received")
}
