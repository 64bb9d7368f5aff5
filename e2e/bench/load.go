package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/countersign-dev/countersign/e2e/internal/rig"
)

// serialSlot is overwritten in each request, so that no two are the same.
const serialSlot = "############"

var serials atomic.Uint64

// refund returns size bytes that the starter policy allows. The padding is
// random, or the ledger would compress it away.
func refund(size int) string {
	const end = `"}`
	var body strings.Builder
	body.WriteString(`{"charge":"ch_` + serialSlot + `","amount":1200,"note":"`)
	for body.Len() < size {
		body.WriteString(rand.Text())
	}
	return body.String()[:size-len(end)] + end
}

// A round is what one stretch of load on one side came to.
type round struct {
	answered  int
	perSecond float64
	p50, p99  time.Duration
	// cpu is what the side's process used.
	cpu time.Duration
}

// load keeps one request in flight on each connection, and sees every one through.
func load(ctx context.Context, s *side, body string, r row, duration time.Duration) (round, error) {
	request, callers := s.request(body), make([]*caller, r.connections)
	for i := range callers {
		conn, err := net.Dial("tcp", s.address)
		if err != nil {
			return round{}, err
		}
		defer conn.Close()
		callers[i] = &caller{conn: conn, request: bytes.Clone(request), success: s.success, status: "200", download: r.unit.download}
	}
	group, ctx := errgroup.WithContext(ctx)
	start := time.Now()
	for _, c := range callers {
		group.Go(func() error { return c.callUntil(ctx, start.Add(duration)) })
	}
	if err := group.Wait(); err != nil {
		return round{}, err
	}
	elapsed := time.Since(start)

	var latencies []time.Duration
	for _, c := range callers {
		latencies = append(latencies, c.latencies...)
	}
	slices.Sort(latencies)
	n := len(latencies)
	return round{answered: n, perSecond: float64(n) / elapsed.Seconds(), p50: latencies[n/2], p99: latencies[n*99/100]}, nil
}

type caller struct {
	conn             net.Conn
	request, success []byte
	status           string
	download         bool
	answer           []byte
	latencies        []time.Duration
}

func (c *caller) callUntil(ctx context.Context, end time.Time) error {
	if err := c.conn.SetDeadline(end.Add(rig.Patience)); err != nil {
		return err
	}
	before, _, _ := bytes.Cut(c.request, []byte(serialSlot))
	serial := c.request[len(before):][:len(serialSlot)]
	reader := bufio.NewReaderSize(c.conn, 64<<10)
	for sent := time.Now(); ctx.Err() == nil; {
		for i, n := len(serial)-1, serials.Add(1); i >= 0; i, n = i-1, n/10 {
			serial[i] = '0' + byte(n%10)
		}
		if _, err := c.conn.Write(c.request); err != nil {
			return err
		}
		if err := c.receive(reader); err != nil {
			return err
		}
		now := time.Now()
		c.latencies, sent = append(c.latencies, now.Sub(sent)), now
		if now.After(end) {
			break
		}
	}
	return ctx.Err()
}

func (c *caller) receive(reader *bufio.Reader) error {
	ok, length, err := readHead(reader, "HTTP/1.1 "+c.status)
	switch {
	case err != nil:
		return err
	case ok && c.download:
		return skipDownload(reader, length)
	case length == chunked:
		return errors.New("an answer has no Content-Length")
	}
	c.answer = slices.Grow(c.answer[:0], length)[:length]
	if _, err := io.ReadFull(reader, c.answer); err != nil {
		return err
	}
	if !ok || !bytes.Contains(c.answer, c.success) {
		return fmt.Errorf("want status %s and %s, got: %s", c.status, c.success, c.answer)
	}
	return nil
}
