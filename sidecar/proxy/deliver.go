package proxy

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/countersign-dev/countersign/sidecar/door"
)

const (
	// socketRoom is how much any socket takes without its peer reading.
	socketRoom = 4 << 10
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
	if len(body) > socketRoom {
		_ = http.NewResponseController(x.w).SetWriteDeadline(time.Now().Add(door.WriteTimeout)) // if it fails, so does the write
	}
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
	stop := stream.OnCut(func() {
		defer close(interrupted)
		_ = controller.SetWriteDeadline(time.Now())
	})
	// The writer is not to be touched once the handler has returned.
	defer func() {
		if !stop() {
			<-interrupted
		}
	}()

	x.w.WriteHeader(x.answer.Status)
	buffer := buffers.Get().(*[streamBuffer]byte)
	defer buffers.Put(buffer)
	var n int
	var end error
	for {
		if err := x.send(buffer[:n]); err != nil {
			return err
		}
		if end != nil {
			break
		}
		n, end = stream.Read(buffer[:])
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
		reset(c.Conn)
		return
	case interface{ SetLinger(int) error }:
		_ = c.SetLinger(0)
	}
	_ = conn.Close()
}
