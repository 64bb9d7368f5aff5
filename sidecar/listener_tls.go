package sidecar

import (
	"context"
	"crypto/tls"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"time"

	"github.com/countersign-dev/countersign/sidecar/wire"
)

type tlsListener struct {
	*net.TCPListener
	settings *tls.Config
}

func (l tlsListener) Accept() (net.Conn, error) {
	conn, err := l.AcceptTCP()
	if err != nil {
		return nil, err
	}
	return tls.Server(&expectTLS{TCPConn: conn}, l.settings), nil
}

// An expectTLS answers a client that speaks plain HTTP. net/http does so only
// for some methods, and not in a form that our clients read.
type expectTLS struct {
	*net.TCPConn
	begun bool
}

var errPlainHTTP = errors.New("the client speaks plain HTTP")

func (c *expectTLS) Read(p []byte) (int, error) {
	n, err := c.TCPConn.Read(p)
	if c.begun || n == 0 {
		return n, err
	}
	// A method starts with a capital, and no TLS record does.
	if c.begun = true; p[0] < 'A' || p[0] > 'Z' {
		return n, err
	}
	problem := wire.Refuse(wire.InvalidRequest, "Use https:// in the sidecar's address.", "this listener speaks TLS, and the request came as plain HTTP")
	body, _ := json.Marshal(problem) // its text is valid UTF-8
	_, _ = fmt.Fprintf(c.TCPConn, "HTTP/1.1 %d Use HTTPS\r\nConnection: close\r\nContent-Type: application/problem+json\r\nContent-Length: %d\r\n\r\n%s", problem.Status, len(body), body)
	// Closing with input unread would reset the connection, and could lose the answer.
	_, _ = c.CloseWrite(), c.SetReadDeadline(time.Now().Add(time.Second))
	_, _ = io.Copy(io.Discard, c.TCPConn)
	return 0, errPlainHTTP
}

// serverLog takes what net/http reports.
type serverLog struct{ log *slog.Logger }

func (l serverLog) Write(line []byte) (int, error) {
	level, text := slog.LevelWarn, strings.TrimSpace(string(line))
	// Every port probe causes one.
	if strings.HasPrefix(text, "http: TLS handshake error") {
		level = slog.LevelDebug
	}
	l.log.Log(context.Background(), level, text)
	return len(line), nil
}
