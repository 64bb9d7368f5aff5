package main

import (
	"bufio"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/countersign-dev/countersign/e2e/internal/rig"
)

// openCards is the default limit on one agent's pending actions.
const openCards = 50

func waiter(i int) string { return fmt.Sprint("waiter-", i/openCards) }

// startWithHistory starts a sidecar that has run many actions, and has many more pending, each with a caller that waits for it.
func startWithHistory(ctx context.Context, s settings, t *target) (*side, error) {
	side, err := sidecar{name: "with history", adjust: func(config *rig.Config) {
		for i := 0; i < s.pending; i += openCards {
			config.AddAgent(waiter(i), "")
		}
	}}.start(ctx, s, t)
	if err != nil {
		return nil, err
	}
	for err == nil && side.delivered < s.stored {
		_, err = side.take(ctx, t, row{connections: 64, bodySize: 90}, s.duration)
	}
	stored, peak := side.delivered, usageOf(side.process).peak

	var callers []*caller
	var waiting sync.WaitGroup
	var answered atomic.Int64
	side.release = func() {
		waiting.Wait()
		for _, c := range callers {
			_ = c.conn.Close()
		}
	}
	for i := 0; err == nil && i < s.pending; i++ {
		var c *caller
		if c, err = waitFor(side.address, i); err == nil {
			callers = append(callers, c)
			waiting.Go(func() {
				_, _ = c.conn.Read(make([]byte, 1))
				answered.Add(1)
			})
		}
	}
	if err != nil {
		side.stop()
		return nil, err
	}
	side.footnote = func(context.Context) (string, error) {
		if n := answered.Load(); n > 0 {
			return "", fmt.Errorf("%d callers were answered before the end; they wait five minutes at most", n)
		}
		return fmt.Sprintf("%d stored at a peak of %d MB, then %d pending with a waiter each", stored, peak/1e6, s.pending), nil
	}
	return side, nil
}

// waitFor proposes a large refund, and leaves a connection waiting for the decision.
func waitFor(address string, i int) (_ *caller, err error) {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return nil, err
	}
	c, token := &caller{conn: conn, status: "202", success: []byte(`"state":"pending"`)}, rig.Token(waiter(i))
	var action struct {
		ID string `json:"id"`
	}
	_, err = conn.Write(post("/v1/actions?wait=0s", token, proposalOf(fmt.Sprintf(`{"charge":"ch_%d","amount":90000}`, i))))
	if err = errors.Join(err, conn.SetDeadline(time.Now().Add(rig.Patience)), c.receive(bufio.NewReader(conn))); err == nil {
		err = errors.Join(json.Unmarshal(c.answer, &action), conn.SetDeadline(time.Time{}))
	}
	if err == nil {
		_, err = fmt.Fprintf(conn, "GET /v1/actions/%s?wait=5m HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\n\r\n", action.ID, token)
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	c.answer = nil
	return c, nil
}
