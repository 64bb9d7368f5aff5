package executors_test

import (
	"bufio"
	"bytes"
	"encoding/json/jsontext"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
)

const (
	smallBody    = `{"charge":"ch_3MmlLrLkdIwHu7ix0snN0B15","amount":1200,"reason":"requested_by_customer"}`
	smallHeaders = "Content-Type: application/json\r\nDate: Wed, 02 Jan 2030 03:04:05 GMT\r\n"
)

var largeBody = "[" + strings.Repeat(smallBody+",", 4<<20/len(smallBody)) + "{}]"

// serveCheaply answers without allocating, so that the figures are the client's.
func serveCheaply(b *testing.B, body string) string {
	answer := []byte(response(smallHeaders, body))
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	b.Cleanup(func() { listener.Close() })
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		reader, length := bufio.NewReaderSize(conn, 64<<10), 0
		for line, err := reader.ReadSlice('\n'); err == nil; line, err = reader.ReadSlice('\n') {
			if name, value, _ := bytes.Cut(line, []byte(":")); bytes.EqualFold(name, []byte("content-length")) {
				length, _ = strconv.Atoi(string(bytes.TrimSpace(value)))
			} else if len(line) == len("\r\n") {
				_, _ = reader.Discard(length)
				_, _ = conn.Write(answer)
			}
		}
	}()
	return "http://" + listener.Addr().String()
}

func BenchmarkAction(b *testing.B) {
	for _, c := range []struct{ name, sent, answer string }{
		{"small", smallBody, smallBody}, {"upload", largeBody, smallBody}, {"download", smallBody, largeBody},
	} {
		b.Run(c.name, func(b *testing.B) {
			g := newGate(b, bearerTarget(b, serveCheaply(b, c.answer)))
			arguments := jsontext.Value(postOf(c.sent))
			p := g.allow(string(arguments))
			b.SetBytes(int64(len(c.sent) + len(c.answer)))
			b.ReportAllocs()
			for b.Loop() {
				p.Request = must(g.Prepare("api", arguments))
				must(g.execute(p)).Capture(10 << 20)
			}
		})
	}
}

// BenchmarkTransport is the yardstick: the small exchange with no checks at all.
func BenchmarkTransport(b *testing.B) {
	url, transport := serveCheaply(b, smallBody)+"/v1/upload", new(http.Transport)
	defer transport.CloseIdleConnections()
	b.ReportAllocs()
	for b.Loop() {
		request := must(http.NewRequest(http.MethodPost, url, strings.NewReader(smallBody)))
		request.Header.Set("Content-Type", "application/json")
		request.Header.Set("Authorization", "Bearer "+canary)
		answer, err := transport.RoundTrip(request)
		if err != nil {
			b.Fatal(err)
		}
		must(io.ReadAll(answer.Body))
		answer.Body.Close()
	}
}

func BenchmarkPrepare(b *testing.B) {
	g := newGate(b, bearerTarget(b, "https://api.example.com"))
	arguments := jsontext.Value(postOf(smallBody))
	b.ReportAllocs()
	for b.Loop() {
		request := must(g.Prepare("api", arguments))
		request.View()
		request.Intent()
	}
}
