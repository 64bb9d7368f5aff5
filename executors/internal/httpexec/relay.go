package httpexec

import (
	"bytes"
	"errors"
	"io"
	"net/http/httputil"
	"time"

	"github.com/countersign-dev/countersign/executors/internal/httpreq"
	"github.com/countersign-dev/countersign/executors/internal/protocol"
)

const (
	// bodyGrace is how long a small body may lag behind its head before it counts as a stream.
	bodyGrace = 200 * time.Millisecond
	// largestWhole bounds what a small compressed body may decode to and still be held at once.
	largestWhole = 256 << 10
)

// A Relay is what a target offers to a door that speaks HTTP itself.
type Relay interface {
	Site() Site
	PrepareMessage(httpreq.Message) (protocol.Request, error)
}

// A Site is how a target looks to its own clients.
type Site struct {
	// Address is the URL, with no final slash.
	Address string
	// These say where the target takes its credential, if it takes one.
	CredentialHeader, CredentialPrefix, CredentialParameter string
}

func (t *target) Site() Site {
	site := Site{Address: t.identity.Address}
	if a := t.auth; a != nil {
		site.CredentialHeader, site.CredentialPrefix, site.CredentialParameter = a.header, a.prefix, a.parameter
	}
	return site
}

func (t *target) PrepareMessage(m httpreq.Message) (protocol.Request, error) {
	return t.adopt(httpreq.PrepareMessage(m, &t.rules))
}

// Open frees the body from the target's time-out, so that only Close ends a
// read that waits. If the body is small and at hand, Open reads it: start is
// then all of it, or else what comes before the rest of Body.
func (r *Response) Open() (start []byte, whole bool) {
	l := r.body.link
	// Only a response with no body is finished by now, and its connection is another's.
	if !l.finished.Load() {
		arrived := l.conn.holdsBody(r.sizeHint, r.chunked)
		_ = l.conn.socket.SetReadDeadline(time.Time{}) // if the socket is closed, the read says so
		if !arrived {
			return nil, false
		}
	}
	start, err := r.readPast(largestWhole)
	return start, errors.Is(err, io.EOF)
}

// Bounded reports whether the target has said how long the body is.
func (r *Response) Bounded() bool { return r.sizeHint >= 0 }

// Gather reads Body. While a body of known length comes as fast as it is read,
// it goes on to fill p, which spares a relay most of its writes.
func (r *Response) Gather(p []byte) (n int, err error) {
	const fullRead = readBufferSize * 3 / 4
	for {
		got, err := r.Body.Read(p[n:])
		if n += got; err != nil || !r.Bounded() || got < fullRead || len(p)-n < readBufferSize {
			return n, err
		}
	}
}

// holdsBody reports whether a whole body can be read without waiting.
func (c *conn) holdsBody(length int64, chunked bool) bool {
	switch {
	case chunked:
		held, _ := c.reader.Peek(c.reader.Buffered())
		if !bytes.HasSuffix(held, []byte("0\r\n\r\n")) {
			return false
		}
		_, err := io.Copy(io.Discard, httputil.NewChunkedReader(bytes.NewReader(held)))
		return err == nil
	case length < 0 || length > readBufferSize:
		return false
	case length <= int64(c.reader.Buffered()):
		return true
	}
	_ = c.socket.SetReadDeadline(time.Now().Add(bodyGrace))
	_, err := c.reader.Peek(int(length))
	return err == nil
}
