package redistest

import (
	"bytes"
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/countersign-dev/countersign/internal/testtools"
)

// A Proxy stands before a server that does not speak TLS, and loses replies on request.
type Proxy struct {
	Address string
	marker  atomic.Pointer[[]byte]
}

// StartProxy forwards to a server until the test ends.
func StartProxy(t testing.TB, server *Server) *Proxy {
	t.Helper()
	p := &Proxy{Address: testtools.FreeAddress(t)}
	listener, err := net.Listen("tcp", p.Address)
	server.check(err)
	var all sync.WaitGroup
	t.Cleanup(func() { _ = listener.Close(); all.Wait() })
	all.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			all.Go(func() { p.forward(t.Context(), client, server.Address) })
		}
	})
	return p
}

// LoseReplyTo lets the next small request that contains marker through, and
// cuts its connection when the server begins to answer.
func (p *Proxy) LoseReplyTo(marker string) { p.marker.Store(new([]byte(marker))) }

func (p *Proxy) forward(ctx context.Context, client net.Conn, address string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	cut := func() { _, _ = client.Close(), server.Close() }
	defer context.AfterFunc(ctx, cut)()
	var doomed atomic.Bool
	relay := func(to, from net.Conn, pass func([]byte) bool) {
		defer cut()
		buffer := make([]byte, 64<<10)
		for n, err := from.Read(buffer); err == nil && pass(buffer[:n]); n, err = from.Read(buffer) {
			if _, err := to.Write(buffer[:n]); err != nil {
				return
			}
		}
	}
	var replies sync.WaitGroup
	defer replies.Wait()
	replies.Go(func() { relay(client, server, func([]byte) bool { return !doomed.Load() }) })
	relay(server, client, func(request []byte) bool {
		if marker := p.marker.Load(); marker != nil && bytes.Contains(request, *marker) && p.marker.CompareAndSwap(marker, nil) {
			doomed.Store(true)
		}
		return true
	})
}
