package httpexec

import (
	"bufio"
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/net/http/httpguts"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors/internal/httpreq"
	"github.com/countersign-dev/countersign/executors/internal/protocol"
	"github.com/countersign-dev/countersign/executors/internal/scrub"
)

const fuzzSecret = "s3cr3t/K+y"

// answered reads a target's bytes as the answer to a GET.
func answered(wire []byte, limit int) (*protocol.Captured, error) {
	r, err := httpreq.Prepare([]byte(`{"method":"GET","path":"/"}`), &httpreq.Rules{})
	if err != nil {
		panic(err)
	}
	unused, _ := net.Pipe()
	c := &conn{socket: &socket{Conn: unused}, budget: budgetReader{source: iotest.HalfReader(bytes.NewReader(wire))}}
	c.reader = bufio.NewReader(&c.budget)
	l := &link{request: &request{Request: r}, credential: &credential{scrubber: scrub.New(fuzzSecret)}, conn: c}
	head, err := l.readFinalHead() //nolint:bodyclose // Capture ends the link
	if err != nil {
		return nil, explain(err)
	}
	l.body = head.Body
	return new(newResponse(head, l).Capture(limit)), nil
}

type storedAnswer struct {
	Status     int               `json:"status"`
	Headers    map[string]string `json:"headers"`
	Body       string            `json:"body"`
	BodyBase64 []byte            `json:"body_base64"`
	Truncated  bool              `json:"truncated"`
	Incomplete string            `json:"incomplete"`
}

func readStored(t *testing.T, captured *protocol.Captured, limit int) (s storedAnswer, body string) {
	t.Helper()
	if err := json.Unmarshal(captured.JSON, &s); err != nil {
		t.Fatalf("%s: %v", captured.JSON, err)
	}
	body = s.Body + string(s.BodyBase64)
	if len(body) > limit || captured.Body != envelope.PayloadOf([]byte(body)) {
		t.Fatalf("%s is over %d bytes, or is not %v", captured.JSON, limit, captured.Body)
	}
	if strings.Contains(fmt.Sprint(s.Headers, body, s.Incomplete), fuzzSecret) || s.Headers["set-cookie"] != "" {
		t.Fatalf("%s holds a credential", captured.JSON)
	}
	return s, body
}

func FuzzResponse(f *testing.F) {
	f.Add([]byte("HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 200 OK\r\nSet-Cookie: a=b\r\nX: "+fuzzSecret+"\r\nContent-Length: 2\r\n\r\n{}"), uint8(9))
	f.Add([]byte("HTTP/1.1 401 No\r\nTransfer-Encoding: chunked\r\nConnection: x\r\n\r\n4\r\ns3cr\r\n7\r\n3t/K+y\xff\r\n0\r\n\r\n"), uint8(99))
	f.Add([]byte("HTTP/1.0 200 OK\r\nContent-Encoding: gzip, br\r\n\r\n"+fuzzSecret), uint8(3))
	f.Add([]byte(fuzzSecret+"\r\n\r\n"), uint8(0))
	f.Fuzz(func(t *testing.T, wire []byte, limit uint8) {
		captured, err := answered(wire, int(limit))
		if err != nil {
			if strings.Contains(err.Error(), fuzzSecret) {
				t.Fatal(err)
			}
			return
		}
		if s, _ := readStored(t, captured, int(limit)); s.Status < 200 && s.Status != http.StatusSwitchingProtocols {
			t.Fatalf("an interim response passed for the answer: %s", captured.JSON)
		}
	})
}

var encoders = []struct {
	name string
	open func(io.Writer) io.WriteCloser
}{
	{"gzip", func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) }},
	{"deflate", func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) }},
	{"deflate", func(w io.Writer) io.WriteCloser { e, _ := flate.NewWriter(w, flate.BestSpeed); return e }},
	{"br", func(w io.Writer) io.WriteCloser { return brotli.NewWriterOptions(w, brotli.WriterOptions{LGWin: 10}) }},
	{"zstd", func(w io.Writer) io.WriteCloser {
		e, _ := zstd.NewWriter(w, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<10), zstd.WithEncoderLevel(zstd.SpeedFastest))
		return e
	}},
}

// A body comes back from its encodings without the secret, and one that was cut short never passes for whole.
func FuzzContentEncodings(f *testing.F) {
	for i := range uint8(len(encoders)) {
		f.Add([]byte{i}, "key="+fuzzSecret+"&é", uint8(0))
		f.Add([]byte{0, i}, strings.Repeat("ab", 40), uint8(5))
	}
	f.Fuzz(func(t *testing.T, layers []byte, text string, cut uint8) {
		const limit = 1 << 20
		body, header := []byte(text), ""
		for _, layer := range layers[:min(len(layers), mostEncodings)] {
			var out bytes.Buffer
			e := encoders[int(layer)%len(encoders)]
			w := e.open(&out)
			if _, err := w.Write(body); errors.Join(err, w.Close()) != nil {
				t.Fatal(err)
			}
			body, header = out.Bytes(), header+"Content-Encoding: "+e.name+"\r\n"
		}
		if len(layers) == 0 || int(cut) >= len(body) {
			cut = 0
		}
		body = body[:len(body)-int(cut)]
		captured, err := answered(fmt.Appendf(nil, "HTTP/1.1 200 OK\r\n%sContent-Length: %d\r\n\r\n%s", header, len(body), body), limit)
		if err != nil {
			t.Fatal(err)
		}
		s, got := readStored(t, captured, limit)
		if want := scrub.New(fuzzSecret).String(text); s.Incomplete == "" && got != want || s.Incomplete != "" && cut == 0 {
			t.Fatalf("under %q, less %d bytes, %q became %s", header, cut, text, captured.JSON)
		}
	})
}

func FuzzTokenAnswer(f *testing.F) {
	f.Add(`{"access_token":"`+fuzzSecret+`","token_type":"Bearer","expires_in":"3600"}`, true)
	f.Add(`{"access_token":"a\r\nb","expires_in":1e30}`, true)
	f.Add(`{"error":"invalid_client","error_description":"`+fuzzSecret+`"}`, false)
	f.Fuzz(func(t *testing.T, body string, ok bool) {
		response := &http.Response{StatusCode: http.StatusBadRequest, Body: io.NopCloser(strings.NewReader(body))}
		if ok {
			response.StatusCode = http.StatusOK
		}
		token, life, err := readToken(response)
		if err == nil && (!ok || token == "" || life < 0 || !httpguts.ValidHeaderFieldValue(token)) {
			t.Fatalf("%q gives the token %q for %s", body, token, life)
		}
		if err != nil && strings.Contains(err.Error(), fuzzSecret) {
			t.Fatal(err)
		}
	})
}
