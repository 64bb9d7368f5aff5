package slack

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/gorilla/websocket"
	slackapi "github.com/slack-go/slack"
	"github.com/slack-go/slack/socketmode"
)

const (
	firstReconnect   = 100 * time.Millisecond
	longestReconnect = 15 * time.Second
	// A connection that lasted this long ends the back-off.
	steady = 10 * time.Second

	pingEvery = 10 * time.Second
	silence   = 3 * pingEvery
	// handover is how long a connection that Slack is retiring is still read.
	handover = 15 * time.Second
)

// runSocket keeps a connection open until ctx ends. slack-go's own loop gives up
// on some errors, redials without a pause on others, and drops a retiring
// connection before its successor is up, so only its types are used.
func (a *App) runSocket(ctx context.Context) {
	// Connections outlive ctx, to acknowledge the clicks in hand.
	open, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	var connections sync.WaitGroup
	for wait := firstReconnect; ctx.Err() == nil; wait = min(2*wait, longestReconnect) {
		var pause time.Duration
		conn, err := a.dial(ctx)
		if err == nil {
			since := time.Now()
			retiring, retire := context.WithCancel(ctx)
			connections.Go(func() { a.listen(open, conn, retire) })
			if <-retiring.Done(); time.Since(since) >= steady {
				wait = firstReconnect
			}
		} else if f := failureOf(err); ctx.Err() == nil {
			a.log.Warn("cannot connect to Slack; clicks are lost until it works", "error", err, "remedy", f.remedy())
			if f.kind == limited {
				pause = f.until.Sub(a.now())
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(max(pause, wait/2+rand.N(wait/2))):
		}
	}
	a.clicks.drain()
	hangUp()
	connections.Wait()
}

func (a *App) dial(ctx context.Context) (*websocket.Conn, error) {
	address, err := a.api.socketURL(ctx)
	if err != nil {
		return nil, err
	}
	return fetch(ctx, a.api, "Socket Mode", func(ctx context.Context) (*websocket.Conn, error) {
		dialer := websocket.Dialer{Proxy: http.ProxyFromEnvironment}
		conn, response, err := dialer.DialContext(ctx, address, nil)
		if response != nil {
			response.Body.Close()
		}
		return conn, err
	})
}

// listen reads one connection until it or ctx ends. It calls retire when another is needed.
func (a *App) listen(ctx context.Context, conn *websocket.Conn, retire func()) {
	defer retire()
	ctx, hangUp := context.WithCancel(ctx)
	var pinger sync.WaitGroup
	defer pinger.Wait()
	defer hangUp()
	pinger.Go(func() { keepAlive(ctx, conn) })

	heard := func(string) error { return conn.SetReadDeadline(time.Now().Add(silence)) }
	pong := conn.PingHandler()
	conn.SetPongHandler(heard)
	conn.SetPingHandler(func(data string) error {
		_ = heard(data)
		return pong(data)
	})
	conn.SetReadLimit(longestPayload)

	var writing sync.Mutex
	for heard("") == nil {
		_, frame, err := conn.ReadMessage()
		if err != nil {
			if ctx.Err() == nil {
				a.log.Info("a connection to Slack ended", "error", a.api.classify("Socket Mode", err))
			}
			return
		}
		var request struct {
			Type       string          `json:"type"`
			EnvelopeID string          `json:"envelope_id"`
			Payload    json.RawMessage `json:"payload"`
		}
		if json.Unmarshal(frame, &request) != nil {
			continue
		}
		acknowledge := func(next *slackapi.ViewSubmissionResponse) {
			response := socketmode.Response{EnvelopeID: request.EnvelopeID}
			if next != nil {
				response.Payload = next
			}
			writing.Lock()
			defer writing.Unlock()
			if conn.SetWriteDeadline(time.Now().Add(patience)) != nil || conn.WriteJSON(response) != nil {
				hangUp()
			}
		}
		switch {
		case request.Type == socketmode.RequestTypeHello:
			a.log.Info("connected to Slack")
			a.greeted.Do(func() { close(a.connected) })
		case request.Type == socketmode.RequestTypeDisconnect:
			retire()
			time.AfterFunc(handover, hangUp)
		case request.Type == socketmode.RequestTypeInteractive:
			if !a.receive(request.Payload, acknowledge) {
				a.log.Warn("left a click in Slack unacknowledged: busy or stopping")
			}
		case request.EnvelopeID != "":
			acknowledge(nil)
		}
	}
}

// keepAlive pings, so that a dead connection falls silent, and closes conn when ctx ends.
func keepAlive(ctx context.Context, conn *websocket.Conn) {
	defer conn.Close()
	for {
		select {
		case <-ctx.Done():
			_ = conn.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(websocket.CloseNormalClosure, ""), time.Now().Add(patience))
			return
		case <-time.After(pingEvery):
			if conn.WriteControl(websocket.PingMessage, nil, time.Now().Add(callTimeout)) != nil {
				return
			}
		}
	}
}
