package httpexec

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"time"
)

// readBufferSize is also the largest body that is relayed whole.
const readBufferSize = 32 << 10

var errHeadersTooLarge = errors.New("the response headers are too large")

type dialer struct {
	address string
	tls     *tls.Config // nil for plain HTTP
	timeout time.Duration
}

func (d *dialer) dial(ctx context.Context) (*conn, error) {
	ctx, cancel := context.WithTimeout(ctx, d.timeout)
	defer cancel()
	tcp, err := new(net.Dialer).DialContext(ctx, "tcp", d.address)
	if err != nil {
		return nil, err
	}
	s := &socket{Conn: tcp}
	s.readNow = s.readWithoutWaiting
	c := &conn{socket: s, stream: s}
	s.raw, err = tcp.(syscall.Conn).SyscallConn()
	if err == nil && d.tls != nil {
		secure := tls.Client(s, d.tls)
		c.stream, err = secure, secure.HandshakeContext(ctx)
	}
	if err != nil {
		c.close()
		return nil, err
	}
	c.budget = budgetReader{source: c.stream, left: unlimited}
	c.reader = bufio.NewReaderSize(&c.budget, readBufferSize)
	return c, nil
}

// A conn carries one exchange at a time.
type conn struct {
	socket *socket
	// stream is the socket, or TLS over it.
	stream io.ReadWriter
	budget budgetReader
	reader *bufio.Reader
	// out is kept from one request to the next.
	out       []byte
	idleSince time.Time
}

// quiet reports, without waiting, that the target has neither closed the
// connection nor sent anything. The read passes through TLS, so a session
// ticket does not count and a closing alert does.
func (c *conn) quiet() bool {
	c.socket.polling = true
	_, err := c.reader.Peek(1)
	c.socket.polling = false
	return errors.Is(err, os.ErrDeadlineExceeded)
}

// close skips the closing alert of TLS, whose write could block.
func (c *conn) close() { _ = c.socket.Close() }

// A socket is a TCP connection that can be read without waiting, and that
// knows whether it took any byte.
type socket struct {
	net.Conn
	raw   syscall.RawConn
	wrote bool

	// A poll passes through these fields, so that it allocates nothing.
	polling bool
	readNow func(fd uintptr)
	into    []byte
	n       int
	err     error
}

func (s *socket) Write(p []byte) (int, error) {
	n, err := s.Conn.Write(p)
	if n > 0 {
		s.wrote = true
	}
	return n, err
}

func (s *socket) Read(p []byte) (int, error) {
	if !s.polling {
		return s.Conn.Read(p)
	}
	s.into = p
	if err := s.raw.Control(s.readNow); err != nil {
		return 0, err
	}
	switch {
	case errors.Is(s.err, syscall.EAGAIN):
		// A time-out is the one error that leaves a TLS connection usable.
		return 0, os.ErrDeadlineExceeded
	case s.n <= 0:
		return 0, io.EOF
	}
	return s.n, nil
}

// readWithoutWaiting relies on the runtime keeping its sockets non-blocking.
func (s *socket) readWithoutWaiting(fd uintptr) { s.n, s.err = syscall.Read(int(fd), s.into) }

const unlimited = -1

// A budgetReader bounds the bytes read for response headers.
type budgetReader struct {
	source io.Reader
	left   int
}

func (b *budgetReader) Read(p []byte) (int, error) {
	switch b.left {
	case unlimited:
		return b.source.Read(p)
	case 0:
		return 0, errHeadersTooLarge
	}
	n, err := b.source.Read(p[:min(len(p), b.left)])
	b.left -= n
	return n, err
}
