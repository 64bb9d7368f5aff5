package proxy

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/countersign-dev/countersign/sidecar/door"
	"github.com/countersign-dev/countersign/sidecar/load"
)

const (
	// quietBuffer serves a stream that trickles, or that has no room for more.
	quietBuffer = 16 << 10
	// streamBuffer is the largest chunk, each of which costs the server three writes.
	streamBuffer = 256 << 10
)

var buffers = sync.Pool{New: func() any { return new([streamBuffer]byte) }}

// deliver fails unless the whole answer went to a client that was still there.
func (x *exchange) deliver() error {
	if err := x.r.Context().Err(); err != nil {
		return err
	}
	a, header := x.answer, x.w.Header()
	header[idHeader], header[stateHeader] = []string{a.Action.ID}, []string{string(a.Action.State)}
	if a.Action.Repeat != "" {
		header.Set(repeatHeader, string(a.Action.Repeat))
	}
	if a.Status < http.StatusOK {
		return x.refuse(refusalFor(a))
	}
	x.relayHeader()
	if a.Stream != nil {
		return x.stream()
	}
	return x.whole(a.Status, a.Body)
}

func (x *exchange) whole(status int, body []byte) error {
	if x.r.Method == http.MethodHead {
		body = nil
	} else if status != http.StatusNoContent && status != http.StatusNotModified {
		x.w.Header()["Content-Length"] = []string{strconv.Itoa(len(body))}
	}
	_ = http.NewResponseController(x.w).SetWriteDeadline(time.Now().Add(door.WriteTimeout)) // if it fails, so does the write
	x.w.WriteHeader(status)
	if x.answer != nil && x.answer.Owed {
		if last := len(body) - 1; last >= 0 {
			if err := x.send(body[:last]); err != nil {
				return err
			}
			body = body[last:]
		}
		x.answer.HandOver(x.r.Context())
	}
	return x.send(body)
}

// stream leaves the last chunk to the server, which sends it when the handler returns.
func (x *exchange) stream() error {
	stream, controller := x.answer.Stream, http.NewResponseController(x.w)
	interrupted := make(chan struct{})
	var cut atomic.Bool
	stop := stream.OnCut(func() {
		defer close(interrupted)
		cut.Store(true)
		_ = controller.SetWriteDeadline(time.Now())
	})
	// The writer is not to be touched once the handler has returned.
	defer func() {
		if !stop() {
			<-interrupted
		}
	}()

	x.w.WriteHeader(x.answer.Status)
	chunks := chunker{visit: &x.visit, quiet: make([]byte, quietBuffer)}
	defer chunks.shrink()
	var chunk []byte
	var end error
	for {
		// A stream may last, but a client that stops reading must not keep its place.
		_ = controller.SetWriteDeadline(time.Now().Add(door.WriteTimeout))
		if cut.Load() {
			return os.ErrDeadlineExceeded
		}
		if err := x.send(chunk); err != nil {
			return err
		}
		if end != nil {
			break
		}
		// Over HTTP/2 a deadline ends even a stream that is only quiet.
		_ = controller.SetWriteDeadline(time.Time{})
		chunk, end = chunks.next(stream)
	}
	if !errors.Is(end, io.EOF) {
		return end
	}
	if err := x.r.Context().Err(); err != nil {
		return err
	}
	x.answer.HandOver(x.r.Context())
	return nil
}

// A chunker reads a stream through a large buffer only while the stream flows fast.
type chunker struct {
	visit *load.Visit
	quiet []byte
	large *[streamBuffer]byte
	last  int
}

// next returns bytes that are good until it is called again.
func (c *chunker) next(stream io.Reader) (_ []byte, err error) {
	switch {
	case c.last < quietBuffer/4:
		c.shrink()
	case c.large == nil && c.visit.TryAnswer(streamBuffer):
		c.large = buffers.Get().(*[streamBuffer]byte)
	}
	buffer := c.quiet
	if c.large != nil {
		buffer = c.large[:]
	}
	c.last, err = stream.Read(buffer)
	return buffer[:c.last], err
}

func (c *chunker) shrink() {
	if c.large != nil {
		buffers.Put(c.large)
		c.large = nil
		c.visit.TryAnswer(0)
	}
}

func (x *exchange) send(data []byte) error {
	if len(data) > 0 {
		if _, err := x.w.Write(data); err != nil {
			return err
		}
	}
	return http.NewResponseController(x.w).Flush()
}

// abort breaks the client's connection.
func (x *exchange) abort() {
	// HTTP/1.0 has no chunks, so there only a reset tells a break from the end.
	if !x.r.ProtoAtLeast(1, 1) {
		if conn, _, err := http.NewResponseController(x.w).Hijack(); err == nil {
			reset(conn)
		}
	}
	panic(http.ErrAbortHandler)
}

// reset goes beneath TLS, whose closing alert would vouch for the end.
func reset(conn net.Conn) {
	switch c := conn.(type) {
	case *tls.Conn:
		reset(c.NetConn())
		return
	case *tunnelConn:
		c.tunnel.closed()
		reset(c.Conn)
		return
	case interface{ SetLinger(int) error }:
		_ = c.SetLinger(0)
	}
	_ = conn.Close()
}
