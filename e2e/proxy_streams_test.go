package e2e

import (
	"bufio"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/sidecar/record"
)

// breakOff, as a piece, makes the target hang up.
const breakOff = "break off"

// feed makes the target answer with its head at once, then with each piece as it is given.
func feed(t *testing.T, s *harness.Sidecar) chan<- string {
	pieces := make(chan string, 8)
	s.Target.Handle(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for http.NewResponseController(w).Flush() == nil {
			select {
			case piece, more := <-pieces:
				if piece == breakOff {
					panic(http.ErrAbortHandler)
				}
				if _, _ = io.WriteString(w, piece); !more {
					return
				}
			case <-r.Context().Done():
				return
			case <-t.Context().Done():
				return
			}
		}
	})
	return pieces
}

func expectNext(t *testing.T, body io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	_, err := io.ReadFull(body, got)
	check(t, err)
	equal(t, "the next piece", string(got), want)
}

// bodyClaim waits for the one claim about a streamed body.
func bodyClaim(t *testing.T, s *harness.Sidecar) (claim record.AuditEntry) {
	t.Helper()
	harness.Eventually(t, "a claim about the body", func() bool {
		for _, claim = range s.Person("audrey").Audit() {
			if claim.Kind == record.BodyClaim {
				return true
			}
		}
		return false
	})
	return claim
}

func TestProxyStreamsEventsPastTheTimeout(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.SetRules(allowEverything)
	s.Payments().Timeout = "1s"
	sdk := viaProxy(t, s.Start())
	pieces := feed(t, s)
	events := sdk.stream(postJSON("/events", "{}"))
	s.Person("audrey").Sees(1, record.Executed)
	pieces <- "data: one " + harness.Canary[:12]
	expectNext(t, events.Body, "data: one ")

	// A later call runs into the time-out, so by then it has passed for the stream too.
	defer s.Target.Stall()()
	sdk.send(get("/stall")).is(http.StatusUnprocessableEntity, record.Unknown)
	pieces <- harness.Canary[12:] + "\n\n"
	expectNext(t, events.Body, "[redacted]\n\n")
	close(pieces)
	equal(t, "the rest", sdk.read(events, nil).ran().body, "")

	claim := bodyClaim(t, s)
	equal(t, "the claim", claim.Result, "complete")
	equal(t, "the recorded body", *claim.Body, envelope.PayloadOf([]byte("data: one [redacted]\n\n")))
}

func TestProxyScrubsEchoes(t *testing.T) {
	t.Parallel()
	s, sdk := proxyUnder(t, allowEverything)
	const echoes = 20_000
	s.Target.Handle(func(w http.ResponseWriter, r *http.Request) {
		secret := r.Header.Get("Authorization")
		w.Header().Set("X-Echo", secret)
		if r.URL.Path == "/small" {
			_, _ = io.WriteString(w, secret)
			return
		}
		w.Header().Set("Content-Encoding", "gzip")
		body := gzip.NewWriter(w)
		_, _ = io.WriteString(body, strings.Repeat(secret, echoes))
		_ = body.Close()
	})
	const scrubbed = "Bearer [redacted]"
	for path, want := range map[string]string{"/small": scrubbed, "/large": strings.Repeat(scrubbed, echoes)} {
		for range 2 {
			if answer := sdk.keyed(path).send(get(path)).ran(); answer.body != want || answer.header.Get("X-Echo") != scrubbed {
				t.Errorf("%s is answered with %s", path, answer)
			}
		}
	}
	s.Target.Received(2)
}

func TestProxyBreaksWhatBreaksOff(t *testing.T) {
	t.Parallel()
	open := map[string]func(proxyClient) (*http.Response, error){
		"HTTP/1.1": func(sdk proxyClient) (*http.Response, error) { return sdk.open(refund(small)) },
		"HTTP/1.0": func(sdk proxyClient) (*http.Response, error) {
			body := refund(small).Arguments.Body
			return http.ReadResponse(bufio.NewReader(sdk.dial(fmt.Sprintf(
				"POST /proxy/payments/v1/refunds HTTP/1.0\r\nAuthorization: Bearer TOKEN\r\nContent-Length: %d\r\n\r\n%s", len(body), body))), nil)
		},
	}
	each(t, open, func(t *testing.T, open func(proxyClient) (*http.Response, error)) {
		s := harness.Start(t)
		sdk, pieces := viaProxy(t, s), feed(t, s)
		response, err := open(sdk)
		check(t, err)
		pieces <- "half\n"
		expectNext(t, response.Body, "half\n")
		pieces <- breakOff
		if answer := sdk.read(response, nil); answer.err == nil {
			t.Errorf("the answer looks complete: %s", answer)
		}
		equal(t, "the claim", bodyClaim(t, s).Result, "incomplete")
		// The agent did not get its answer, so it may be retrying.
		sdk.send(refund(small)).waits()
		s.Target.Received(1)
	})
}

func TestProxyEndsAStreamThatItsCallerLeft(t *testing.T) {
	t.Parallel()
	s := harness.Start(t)
	sdk := viaProxy(t, s)
	feed(t, s)
	check(t, sdk.stream(refund(small)).Body.Close())
	equal(t, "the claim", bodyClaim(t, s).Detail, "the caller left before its end")
	sdk.send(refund(small)).waits()
	s.Target.Received(1)
}

func TestProxyEndsStreamsInADrain(t *testing.T) {
	t.Parallel()
	s, sdk := proxyUnder(t, allowEverything)
	pieces := feed(t, s)
	write := sdk.stream(postJSON("/completions", "{}")) //nolint:bodyclose // the test's end closes it
	feed(t, s)
	watch := sdk.stream(get("/watch")) //nolint:bodyclose // the test's end closes it
	s.Target.Handle(func(w http.ResponseWriter, _ *http.Request) {
		for piece, err := make([]byte, 1<<16), error(nil); err == nil; {
			_, err = w.Write(piece)
		}
	})
	sdk.stream(get("/never-read")) //nolint:bodyclose // the test's end closes it

	s.Signal(syscall.SIGTERM)
	if answer := sdk.read(watch, nil); answer.err == nil {
		t.Errorf("the watch looks complete: %s", answer)
	}
	pieces <- "done"
	close(pieces)
	equal(t, "the write's answer", sdk.read(write, nil).ran().body, "done")
	s.Wait()
}

func TestProxyDownloadsInConstantMemory(t *testing.T) {
	t.Parallel()
	s, sdk := proxyUnder(t, allowEverything)
	piece, size := []byte(strings.Repeat("0123456789\n", 1<<17)[:1<<20]), 1<<30
	if harness.Race {
		size /= 4
	}
	s.Target.Handle(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(size))
		for range size / len(piece) {
			_, _ = w.Write(piece)
		}
	})
	before := peakMemory(t, s)
	download := sdk.keyed("k").stream(get("/archive")) //nolint:bodyclose // the test's end closes it
	received, err := io.Copy(io.Discard, download.Body)
	check(t, err)
	equal(t, "the length", int(received), size)
	equal(t, "the recorded length", bodyClaim(t, s).Body.Length, size)
	if grown := peakMemory(t, s) - before; grown > 192<<20 {
		t.Errorf("the sidecar grew by %d MiB", grown>>20)
	}
}

func peakMemory(t *testing.T, s *harness.Sidecar) int {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.PID()))
	if err != nil {
		t.Skip("this system does not show a process's peak memory:", err)
	}
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int
	_, err = fmt.Sscan(peak, &kibibytes)
	check(t, err)
	return kibibytes << 10
}
