package httpexec

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/countersign-dev/countersign/executors/internal/protocol"
	"github.com/countersign-dev/countersign/executors/internal/secret"
	"github.com/countersign-dev/countersign/executors/internal/trust"
)

const (
	// directBody is how much of a body fits in any socket's buffers, and so can
	// be written before anyone reads the answer.
	directBody = 16 << 10
	// mostResponseHeaderBytes covers all interim responses and the final one.
	mostResponseHeaderBytes = 256 << 10
)

// headRequest tells http.ReadResponse to expect no body.
var headRequest = &http.Request{Method: http.MethodHead}

// A link is one exchange. After Send it reads the response's body as it came.
type link struct {
	request    *request
	credential *credential
	leases     secret.Leases
	conn       *conn

	// uploaded delivers the fate of a large body's remainder. It is nil if there is none.
	uploaded chan error
	body     io.Reader
	reusable bool
	finished atomic.Bool
}

func (l *link) dial(ctx context.Context) (err error) {
	target := l.request.target
	if l.conn, err = target.dialer.dial(ctx); err == nil {
		l.conn.idleSince = time.Now()
		return nil
	}
	if ctx.Err() != nil {
		return protocol.Errorf(protocol.ErrNotSent, "gave up connecting to %s: %w", target.endpoint.host, ctx.Err())
	}
	// A TLS error quotes the target's certificate.
	return protocol.Errorf(protocol.ErrNotSent, "cannot connect to %s: %s", target.endpoint.host, l.credential.scrubber.String(trust.WithoutAddress(err)))
}

func (l *link) Release() {
	l.leases.Release()
	l.request.target.pool.put(l.conn)
}

func (l *link) Send(permit protocol.Permit) (protocol.Result, error) {
	result, err := l.send(permit)
	if err != nil {
		l.leases.Release()
	}
	return result, err
}

func (l *link) send(permit protocol.Permit) (protocol.Result, error) {
	if err := l.replaceIfClosed(permit); err != nil {
		return nil, err
	}
	c, body := l.conn, l.request.Payload()
	direct := min(len(body), directBody)
	c.out = append(l.appendHead(c.out[:0]), body[:direct]...)
	if err := permit.Check(); err != nil {
		l.Release()
		return nil, err
	}
	c.socket.wrote = false
	err := c.socket.SetDeadline(time.Now().Add(permit.Timeout))
	if err == nil {
		_, err = c.stream.Write(c.out)
	}
	if err != nil && !c.socket.wrote {
		c.close()
		return nil, protocol.Errorf(protocol.ErrNotSent, "%s", explain(err))
	}
	if rest := body[direct:]; err == nil && len(rest) > 0 {
		// The target may answer before it has read everything, and stop reading until we listen.
		l.uploaded = make(chan error, 1)
		go l.upload(rest)
	}
	return l.receive(err == nil)
}

// replaceIfClosed dials again if the target hung up during consumption. Nothing
// has been written, so this is no resend.
func (l *link) replaceIfClosed(permit protocol.Permit) error {
	if l.conn.quiet() {
		return nil
	}
	l.conn.close()
	ctx, cancel := context.WithTimeout(context.Background(), permit.Left())
	defer cancel()
	return l.dial(ctx)
}

func (l *link) appendHead(out []byte) []byte {
	r, e := l.request, &l.request.target.endpoint
	out = append(append(append(append(out, r.Method()...), ' '), e.base...), r.Target()...)
	if parameter := l.credential.parameter; parameter != "" {
		separator := byte('?')
		if strings.Contains(r.Target(), "?") {
			separator = '&'
		}
		out = append(append(out, separator), parameter...)
	}
	out = append(append(append(out, " HTTP/1.1\r\nHost: "...), e.host...), "\r\n"...)
	return append(append(r.AppendHeaders(out), l.credential.line...), "\r\n"...)
}

func (l *link) upload(rest []byte) {
	_, err := l.conn.stream.Write(rest)
	l.uploaded <- err
}

// receive also runs after a failed write: the target may have said why it hung up.
func (l *link) receive(written bool) (protocol.Result, error) {
	answer, err := l.readFinalHead() //nolint:bodyclose // closing would drain the body; finish closes the socket instead
	if err != nil {
		l.finish(false)
		return nil, protocol.Errorf(protocol.ErrUnknown, "the request may have reached %s, but no answer came: %s", l.request.target.endpoint.host, explain(err))
	}
	if answer.StatusCode == http.StatusUnauthorized {
		l.request.target.auth.forget(l.credential)
	}
	l.body = answer.Body
	l.reusable = written && !answer.Close && answer.StatusCode != http.StatusSwitchingProtocols
	if answer.Body == http.NoBody {
		l.finish(true)
	}
	return newResponse(answer, l), nil
}

func (l *link) readFinalHead() (*http.Response, error) {
	var asked *http.Request
	if l.request.Method() == http.MethodHead {
		asked = headRequest
	}
	budget := &l.conn.budget
	budget.left = mostResponseHeaderBytes
	for {
		answer, err := http.ReadResponse(l.conn.reader, asked)
		switch {
		case err != nil && budget.left == 0:
			return nil, errHeadersTooLarge
		case err != nil:
			return nil, err
		case answer.StatusCode < 100:
			return nil, errMalformed
		case answer.StatusCode >= 200 || answer.StatusCode == http.StatusSwitchingProtocols:
			budget.left = unlimited
			return answer, nil
		}
	}
}

func (l *link) Read(p []byte) (int, error) {
	n, err := l.body.Read(p)
	if err != nil {
		l.finish(errors.Is(err, io.EOF))
	}
	return n, err
}

// finish gives up the connection, once. It goes back to the pool only if both
// the request and the response are complete.
func (l *link) finish(complete bool) {
	if l.finished.Swap(true) {
		return
	}
	l.leases.Release()
	keep := complete && l.reusable
	if keep && l.uploaded != nil {
		// A deadline in the past ends a write that the target no longer reads.
		keep = l.conn.socket.SetWriteDeadline(time.Unix(1, 0)) == nil && <-l.uploaded == nil
	}
	if !keep {
		l.conn.close()
		return
	}
	l.conn.idleSince = time.Now()
	l.Release()
}

var (
	errTimedOut  = errors.New("the target's time-out passed")
	errHungUp    = errors.New("the target closed the connection")
	errMalformed = errors.New("the response is malformed")
	errBroken    = errors.New("the connection failed")
)

// explain replaces an error with one in our own words, since those of net/http
// and the decoders quote what the target sent.
func explain(err error) error {
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return errTimedOut
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE):
		return errHungUp
	}
	for _, own := range []error{errHeadersTooLarge, errUnknownEncoding, errBomb} {
		if errors.Is(err, own) {
			return own
		}
	}
	if _, isNetwork := errors.AsType[*net.OpError](err); isNetwork {
		return errBroken
	}
	return errMalformed
}
