package main

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"net"
	"net/http/httptest"
	"sync/atomic"
)

const (
	refundsPath = "/v1/refunds"
	refunded    = `{"id":"re_1","object":"refund","status":"succeeded"}`
)

// A target counts the refunds that it receives, and gives each the same answer.
type target struct {
	listener net.Listener
	// certificate is PEM, or nil for plain HTTP.
	certificate []byte
	received    atomic.Int64
	answer      atomic.Pointer[[]byte]
	// arrived, if set, is called for each refund before it is answered.
	arrived func()
}

func startTarget(secure bool, arrived func()) (*target, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	t := &target{listener: listener, arrived: arrived}
	if secure {
		// For its certificate.
		lender := httptest.NewTLSServer(nil)
		lender.Close()
		listener = tls.NewListener(listener, lender.TLS)
		t.certificate = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw})
	}
	t.answerWith(refunded)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go t.serve(conn)
		}
	}()
	return t, nil
}

func (t *target) answerWith(body string) {
	t.answer.Store(new(fmt.Appendf(nil, "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", len(body), body)))
}

func (t *target) url() string {
	if t.certificate != nil {
		return "https://" + t.listener.Addr().String()
	}
	return "http://" + t.listener.Addr().String()
}

func (t *target) close() { _ = t.listener.Close() }

func (t *target) serve(conn net.Conn) {
	defer conn.Close()
	reader := bufio.NewReaderSize(conn, 64<<10)
	if start, _ := reader.Peek(len("DELETE " + mcpPath)); bytes.Contains(start, []byte(mcpPath)) {
		for t.answerMCP(reader, conn) == nil {
		}
		return
	}
	for {
		isRefund, length, err := readHead(reader, "POST "+refundsPath+" ")
		if err != nil || !isRefund {
			return
		}
		if _, err := reader.Discard(length); err != nil {
			return
		}
		t.received.Add(1)
		if t.arrived != nil {
			t.arrived()
		}
		if _, err := conn.Write(*t.answer.Load()); err != nil {
			return
		}
	}
}
