package proxy

import (
	"bytes"
	"crypto/tls"
	"encoding/json/v2"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/countersign-dev/countersign/sidecar/door"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// connectTimeout bounds the answer to a CONNECT.
const connectTimeout = 10 * time.Second

// A tunnel is what a CONNECT settled. It is the local address of its connection,
// which is how a request inside finds it.
type tunnel struct {
	net.Addr
	caller caller
	to     origin
	// closed ends its count against the agent's limit.
	closed func()
}

// A tunnelConn is a client's connection after its CONNECT.
type tunnelConn struct {
	net.Conn
	tunnel *tunnel
	// input begins with any bytes that the client sent without waiting for the answer.
	input io.Reader
}

func (c *tunnelConn) Read(p []byte) (int, error) { return c.input.Read(p) }
func (c *tunnelConn) LocalAddr() net.Addr        { return c.tunnel }

func (c *tunnelConn) Close() error {
	if c.tunnel != nil {
		c.tunnel.closed()
	}
	return c.Conn.Close()
}

// answerConnect takes the connection, and writes the answer by hand because
// net/http cannot set a reason phrase. It returns nil if the client has gone.
func answerConnect(w http.ResponseWriter, answer string) *tunnelConn {
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return nil
	}
	_ = conn.SetWriteDeadline(time.Now().Add(connectTimeout)) // if it fails, so does the write
	if _, err := io.WriteString(conn, answer); err != nil {
		_ = conn.Close()
		return nil
	}
	_ = conn.SetWriteDeadline(time.Time{})
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	return &tunnelConn{Conn: conn, input: io.MultiReader(bytes.NewReader(bytes.Clone(early)), conn)}
}

// refuseConnect gives the reason in the status line too: clients drop the body.
func refuseConnect(w http.ResponseWriter, problem *wire.Problem) {
	reason := strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' {
			return '?'
		}
		return r
	}, problem.Detail+". "+problem.Next)
	body, _ := json.Marshal(problem) // its text is valid UTF-8
	door.SetRetryAfter(w.Header(), problem)
	var answer strings.Builder
	fmt.Fprintf(&answer, "HTTP/1.1 %d %s%s\r\n", problem.Status, wire.TunnelRefusal, reason)
	_ = w.Header().Write(&answer)
	fmt.Fprintf(&answer, "Connection: close\r\nContent-Type: application/problem+json\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
	if conn := answerConnect(w, answer.String()); conn != nil {
		_ = conn.Close()
	}
}

// openTunnel hands the connection back to the server that it came from, so that
// requests inside have that server's deadlines and limits, and its drain.
func openTunnel(w http.ResponseWriter, r *http.Request, t *tunnel, leaf *tls.Certificate) {
	conn := answerConnect(w, "HTTP/1.1 200 OK\r\n\r\n")
	if conn == nil {
		t.closed()
		return
	}
	t.Addr, conn.tunnel = conn.Conn.LocalAddr(), t
	again := &handover{conn: conn, tunnel: t}
	if leaf != nil {
		again.conn = tls.Server(conn, &tls.Config{Certificates: []tls.Certificate{*leaf}, NextProtos: []string{"http/1.1"}, SessionTicketsDisabled: true})
	}
	// Serve returns once it has the connection, or without it if the server is stopping.
	_ = r.Context().Value(http.ServerContextKey).(*http.Server).Serve(again)
	if again.conn != nil {
		_ = conn.Close()
	}
}

// A handover is a listener with one connection.
type handover struct {
	conn   net.Conn
	tunnel *tunnel
}

func (h *handover) Accept() (conn net.Conn, _ error) {
	if conn, h.conn = h.conn, nil; conn == nil {
		return nil, net.ErrClosed
	}
	return conn, nil
}

func (h *handover) Addr() net.Addr { return h.tunnel }
func (h *handover) Close() error   { return nil }
