package httpexec

import (
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/countersign-dev/countersign/executors/internal/scrub"
)

// A Response is a target's answer, decoded and scrubbed.
type Response struct {
	Status int
	// Header has no cookies, no hop-by-hop headers and no Content-Encoding. It
	// has a Content-Length only in answer to HEAD.
	Header http.Header
	// Body ends with an error other than io.EOF if it broke off or is withheld.
	// Closing it from another goroutine ends a read.
	Body io.ReadCloser

	// sizeHint is the length on the wire, or negative.
	sizeHint int64
	chunked  bool
	body     body
}

func newResponse(answer *http.Response, l *link) *Response {
	scrubber := l.credential.scrubber
	r := &Response{Status: answer.StatusCode, Header: answer.Header, sizeHint: answer.ContentLength, chunked: len(answer.TransferEncoding) > 0}
	var stream io.Reader = l
	end := scrub.Framed
	if answer.ContentLength < 0 && !r.chunked {
		end = scrub.Unframed
	}
	encodings := contentEncodings(r.Header["Content-Encoding"])
	if len(encodings) > 0 {
		stream = &decoder{encodings: encodings, encoded: countingReader{source: l}}
	}
	if answer.Body == http.NoBody {
		r.sizeHint = 0
	}
	// Scrubbing may change the length.
	if l.request.Method() != http.MethodHead || len(encodings) > 0 {
		delete(r.Header, "Content-Length")
	}
	cleanHeader(r.Header, scrubber)
	r.body = body{scrubbed: scrubber.Reader(stream, end), link: l}
	r.Body = &r.body
	return r
}

func cleanHeader(header http.Header, scrubber *scrub.Scrubber) {
	for _, line := range header["Connection"] {
		for name := range strings.SplitSeq(line, ",") {
			header.Del(strings.TrimSpace(name))
		}
	}
	for name, values := range header {
		// net/http lets a name with a space pass, and leaves its case alone.
		if isDropped(name) || strings.Contains(name, " ") || scrubber.ContainsFold(name) {
			delete(header, name)
			continue
		}
		for i, value := range values {
			values[i] = scrubber.String(value)
		}
	}
}

func isDropped(name string) bool {
	switch name {
	case "Set-Cookie", "Set-Cookie2", "Content-Encoding", "Connection", "Keep-Alive", "Proxy-Authenticate",
		"Proxy-Authentication-Info", "Proxy-Authorization", "Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade":
		return true
	}
	return false
}

// Close abandons what is unread.
func (r *Response) Close() error { return r.Body.Close() }

type body struct {
	scrubbed io.Reader
	link     *link
	err      error
}

func (b *body) Read(p []byte) (n int, err error) {
	if b.err != nil {
		return 0, b.err
	}
	if n, err = b.scrubbed.Read(p); err == nil {
		return n, nil
	}
	b.link.finish(false)
	if b.err = io.EOF; !errors.Is(err, io.EOF) {
		b.err = explain(err)
	}
	return n, b.err
}

func (b *body) Close() error {
	b.link.finish(false)
	return nil
}
