package sidecar

import (
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/sidecar/config"
)

func TestAFullListenerShedsQuietConnectionsAndRefusesRequests(t *testing.T) {
	t.Parallel()
	const most, mostBusy = 16, 12
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	arrived, release := make(chan struct{}), make(chan struct{})
	s := &Sidecar{log: slog.New(slog.DiscardHandler)}
	l, err := s.listen("listen", config.Address{Network: "tcp", Addr: "127.0.0.1:0"}, most, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/wait" {
			arrived <- struct{}{}
			<-release
		}
		w.WriteHeader(http.StatusNoContent)
	}))
	check(err)
	go func() { _ = l.serve() }()
	defer l.server.Close()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	get := func(path string) int {
		response, err := client.Get("http://" + l.Addr().String() + path)
		if err != nil {
			t.Error(err)
			return 0
		}
		defer response.Body.Close()
		return response.StatusCode
	}

	// They never end their header, or their body.
	var slow []net.Conn
	for i := range most {
		conn, err := net.Dial("tcp", l.Addr().String())
		check(err)
		defer conn.Close()
		_, err = io.WriteString(conn, []string{"GET / HTTP/1.1\r\nHo", "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n"}[i%2])
		check(err)
		slow = append(slow, conn)
	}
	answers := make(chan int)
	for range mostBusy {
		go func() { answers <- get("/wait") }()
		<-arrived
	}
	_, _ = io.Copy(io.Discard, slow[0]) // returns because it was closed
	if refused, alive := get("/"), get("/healthz"); refused != http.StatusServiceUnavailable || alive != http.StatusNoContent {
		t.Errorf("a full listener answered %d, and %d for /healthz", refused, alive)
	}
	close(release)
	for range mostBusy {
		if status := <-answers; status != http.StatusNoContent {
			t.Errorf("a waiter got %d", status)
		}
	}
	if status := get("/"); status != http.StatusNoContent {
		t.Errorf("after the waiters left, a request got %d", status)
	}
}

func TestBodiesThatNeverEndKeepNoVoteOut(t *testing.T) {
	t.Parallel()
	const most = 16
	s, reading := &Sidecar{log: slog.New(slog.DiscardHandler)}, make(chan struct{}, most+1)
	l, err := s.listen("admin", config.Address{Network: "tcp", Addr: "127.0.0.1:0"}, most, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = r.Body.Read(make([]byte, 1))
		reading <- struct{}{}
		if _, err := io.ReadAll(r.Body); err == nil {
			w.WriteHeader(http.StatusNoContent)
		}
	}))
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = l.serve() }()
	defer l.server.Close()
	for range most {
		conn, err := net.Dial("tcp", l.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		_, _ = io.WriteString(conn, "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\nx")
		<-reading
	}
	vote, err := http.Post("http://"+l.Addr().String(), "text/plain", strings.NewReader("approve"))
	if err != nil {
		t.Fatal(err)
	}
	defer vote.Body.Close()
	if vote.StatusCode != http.StatusNoContent {
		t.Errorf("the vote got %d", vote.StatusCode)
	}
}

func TestALongAnswerDoesNotWaitForAnUnreadBody(t *testing.T) {
	t.Parallel()
	s, answered := &Sidecar{log: slog.New(slog.DiscardHandler)}, make(chan struct{})
	l, err := s.listen("listen", config.Address{Network: "tcp", Addr: "127.0.0.1:0"}, 16, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write(make([]byte, 8<<10))
		close(answered)
	}))
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = l.serve() }()
	defer l.server.Close()
	conn, err := net.Dial("tcp", l.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_, _ = io.WriteString(conn, "GET / HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\n\r\n")
	select {
	case <-answered:
	case <-time.After(l.server.ReadTimeout / 2):
		t.Error("the handler still holds its place")
	}
}
