package executors_test

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"encoding/base64"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors"
)

func response(headers, body string) string {
	return fmt.Sprintf("HTTP/1.1 200 OK\r\n%sContent-Length: %d\r\n\r\n%s", headers, len(body), body)
}

func TestTheStoredCopy(t *testing.T) {
	for name, c := range map[string]struct {
		response string
		limit    int
		want     string
	}{
		"empty":              {"HTTP/1.1 204 No Content\r\n\r\n", 9, `{"status":204,"headers":{},"body":""}`},
		"after interim ones": {"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nLink: x\r\n\r\n" + response("", "hi"), 9, `{"status":200,"headers":{},"body":"hi"}`},
		"at the limit":       {response("", "abc"), 3, `{"status":200,"headers":{},"body":"abc"}`},
		"over the limit":     {response("", "abcd"), 3, `{"status":200,"headers":{},"body":"abc","truncated":true}`},
		"cut in a character": {response("", "a🙂"), 4, `{"status":200,"headers":{},"body":"a","truncated":true}`},
		"binary":             {response("", "\xff\x00"), 9, `{"status":200,"headers":{},"body_base64":"/wA="}`},
		"ended by closing":   {"HTTP/1.0 200 OK\r\n\r\nyes", 9, `{"status":200,"headers":{},"body":"yes"}`},
		"broken off": {
			"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nab ", 9,
			`{"status":200,"headers":{},"body":"ab ","incomplete":"the target closed the connection"}`,
		},
		"malformed trailer": {
			"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n!\r\n0\r\n" + canary + "\r\n\r\n", 9,
			`{"status":200,"headers":{},"body":"!","incomplete":"the response is malformed"}`,
		},
		"headers": {
			response("Set-Cookie: a=b\r\nConnection: x-hop\r\nX-Hop: 1\r\nKeep-Alive: timeout=5\r\nLink: a\r\nLink: b\r\nETag: \xff\r\n", ""), 9,
			`{"status":200,"headers":{"etag":"` + "\ufffd" + `","link":"a, b"},"body":""}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := replying(t, c.response)
			equal(t, "JSON", string(must(g.execute(g.allow(get))).Capture(c.limit).JSON), c.want)
		})
	}
}

func TestTheStoredCopyBindsTheScrubbedBytes(t *testing.T) {
	g := replying(t, response("", "key "+canary))
	got := must(g.execute(g.allow(get))).Capture(100)
	equal(t, "summary", got.Summary, "HTTP 200")
	equal(t, "payload", got.Body, envelope.PayloadOf([]byte("key [redacted]")))
}

func TestHeadKeepsTheLength(t *testing.T) {
	got := replying(t, "HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\n").run(`{"method":"HEAD","path":"/"}`)
	equal(t, "result", fmt.Sprint(got.Headers, got.Body, got.Incomplete), "map[content-length:7]")
}

func TestAnEchoedSecretIsScrubbed(t *testing.T) {
	for name, echo := range map[string]string{
		"raw":     canary,
		"JSON":    strings.NewReplacer("/", `\/`, "=", `\u003d`, "&", `\u0026`).Replace(canary),
		"percent": url.QueryEscape(canary),
		"HTML":    html.EscapeString(canary),
		"base64":  base64.StdEncoding.EncodeToString([]byte(canary))[:len(canary)*8/6],
	} {
		t.Run(name, func(t *testing.T) {
			got := replying(t, response("X-Echo: Bearer "+echo+"\r\n", `{"key":"`+echo+`"}`)).run(get)
			equal(t, "header", got.Headers["x-echo"], "Bearer [redacted]")
			equal(t, "body", got.Body, `{"key":"[redacted]"}`)
		})
	}
}

func TestAHeaderNamedAfterTheSecretIsDropped(t *testing.T) {
	got := replying(t, response("X-"+url.QueryEscape(canary)+": 1\r\nX-Other: 2\r\n", "")).run(get)
	equal(t, "headers", fmt.Sprint(got.Headers), "map[x-other:2]")
}

func TestASecretAcrossTheSizeCapLeavesNoPart(t *testing.T) {
	s := serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "key: "+canary+" and more") })
	g := newGate(t, s.target(t))
	const scrubbed = "key: [redacted] and more"
	for limit := range len(scrubbed) {
		got := capture(must(g.execute(g.allow(get))), limit)
		equal(t, "body", got.Body, scrubbed[:limit])
		equal(t, "truncated", got.Truncated, true)
	}
}

func TestABodyThatBreaksOffInTheSecretLeavesNoPart(t *testing.T) {
	part := "key: " + canary[:len(canary)-1]
	for head, want := range map[string]string{
		"Content-Length: 99\r\n\r\n":               "key: ",
		"Transfer-Encoding: chunked\r\n\r\nff\r\n": "key: ",
		"\r\n": "key: [redacted]",
	} {
		equal(t, head, replying(t, "HTTP/1.1 200 OK\r\n"+head+part).run(get).Body, want)
	}
}

var compressors = map[string]func(io.Writer) io.WriteCloser{
	"gzip":    func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) },
	"deflate": func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) },
	"Deflate": func(w io.Writer) io.WriteCloser { return must(flate.NewWriter(w, flate.BestSpeed)) },
	"br":      func(w io.Writer) io.WriteCloser { return brotli.NewWriter(w) },
	"zstd":    func(w io.Writer) io.WriteCloser { return must(zstd.NewWriter(w)) },
}

func compress(encoding, text string) string {
	var out bytes.Buffer
	w := compressors[encoding](&out)
	must(io.WriteString(w, text))
	w.Close()
	return out.String()
}

func TestCompressedBodiesAreDecodedBeforeScrubbing(t *testing.T) {
	const text = "key: " + canary + "."
	scrubbed := strings.Replace(text, canary, "[redacted]", 1)
	bodies := map[string]string{"gzip, br": compress("br", compress("gzip", text))}
	for encoding := range compressors {
		bodies[encoding] = compress(encoding, text)
	}
	for encoding, body := range bodies {
		t.Run(encoding, func(t *testing.T) {
			header := "Content-Encoding: " + encoding + "\r\n"
			got := replying(t, response(header, body)).run(get)
			equal(t, "result", fmt.Sprint(got.Headers, got.Body, got.Incomplete), "map[]"+scrubbed)
			equal(t, "empty body", replying(t, response(header, "")).run(get).Incomplete, "")
			cut := replying(t, response(header, body[:len(body)*2/3])).run(get)
			if cut.Incomplete == "" || !strings.HasPrefix(scrubbed, cut.Body) {
				t.Errorf("a cut stream gave %+v", cut)
			}
		})
	}
}

func TestABodyThatCannotBeDecodedIsWithheld(t *testing.T) {
	for _, encoding := range []string{"compress", canary, "gzip, gzip, gzip"} {
		got := replying(t, response("Content-Encoding: "+encoding+"\r\n", "opaque")).run(get)
		equal(t, "result", fmt.Sprint(got.Status, got.Headers, got.Body), "200 map[]")
		equal(t, "says why", strings.Contains(got.Incomplete, "withheld"), true)
	}
}

func TestACompressionBombIsCutOff(t *testing.T) {
	g := replying(t, response("Content-Encoding: zstd\r\n", strings.Repeat(compress("zstd", strings.Repeat("\x00", 1<<20)), 1000)))
	result := must(g.execute(g.allow(get)))
	defer result.Close()
	n, err := io.Copy(io.Discard, result.HTTP().Body)
	if n > 100<<20 || err == nil || !strings.Contains(err.Error(), "expands too far") {
		t.Errorf("read %d bytes, then %v", n, err)
	}
}

func TestAnUnknownOperationIsNotDescribed(t *testing.T) {
	if _, err := executors.Describe(&envelope.Action{Operation: "ftp.put"}, nil); err == nil {
		t.Error("described an operation that no executor knows")
	}
}
