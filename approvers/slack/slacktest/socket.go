package slacktest

import (
	"encoding/json"
	"errors"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gorilla/websocket"
)

const (
	maxSockets  = 10
	maxAckBytes = 20 << 10
	pingEvery   = 5 * time.Second
)

// ErrNotConnected means that a click was lost: the app had no socket, or lost it before acknowledging.
var ErrNotConnected = errors.New("the app is not connected")

type socket struct {
	conn    *websocket.Conn
	writing sync.Mutex
	closed  chan struct{}
}

// write leaves errors to the reader, which sees the broken connection too.
func (c *socket) write(frame object) {
	c.writing.Lock()
	defer c.writing.Unlock()
	_ = c.conn.SetWriteDeadline(time.Now().Add(ackWithin))
	if c.conn.WriteJSON(frame) != nil {
		c.conn.Close()
	}
}

func (c *socket) ping() {
	ticker := time.NewTicker(pingEvery)
	defer ticker.Stop()
	for c.conn.WriteControl(websocket.PingMessage, nil, time.Now().Add(ackWithin)) == nil {
		select {
		case <-ticker.C:
		case <-c.closed:
			return
		}
	}
}

// Connections counts the sockets that can be sent an interaction.
func (s *Server) Connections() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.sockets)
}

// DropConnections cuts every socket without a word, as a network does.
func (s *Server) DropConnections() {
	for _, c := range s.retireSockets() {
		c.conn.Close()
	}
}

// Disconnect asks the app to reconnect, for a reason such as "refresh_requested",
// and sends nothing more on the sockets that it has.
func (s *Server) Disconnect(reason string) {
	for _, c := range s.retireSockets() {
		c.write(object{"type": "disconnect", "reason": reason, "debug_info": object{"host": "slacktest"}})
		time.AfterFunc(10*time.Second, func() { c.conn.Close() })
	}
}

func (s *Server) retireSockets() []*socket {
	defer s.change()()
	retired := s.sockets
	s.sockets = nil
	return retired
}

func (s *Server) connectionsOpen(arguments) (object, *refusal) {
	ticket := s.newID("ticket")
	s.tickets[ticket] = true
	return object{"url": "ws" + strings.TrimPrefix(s.http.URL, "http") + "/link/" + ticket}, nil
}

func (s *Server) serveSocket(w http.ResponseWriter, r *http.Request) {
	c := s.accept(w, r)
	if c == nil {
		return
	}
	go c.ping()
	for {
		_, frame, err := c.conn.ReadMessage()
		if err != nil {
			break
		}
		s.acknowledge(frame)
	}
	defer s.change()()
	s.sockets = slices.DeleteFunc(s.sockets, func(other *socket) bool { return other == c })
	c.conn.Close()
	close(c.closed)
}

func (s *Server) accept(w http.ResponseWriter, r *http.Request) *socket {
	defer s.change()()
	ticket := r.PathValue("ticket")
	if !s.tickets[ticket] {
		s.violate("socket: its URL is good for one connection")
		http.Error(w, "invalid ticket", http.StatusUnauthorized)
		return nil
	}
	delete(s.tickets, ticket)
	upgrader := websocket.Upgrader{CheckOrigin: func(*http.Request) bool { return true }}
	conn, err := upgrader.Upgrade(w, r, nil)
	if err != nil {
		return nil
	}
	c := &socket{conn: conn, closed: make(chan struct{})}
	if len(s.sockets) == maxSockets {
		s.violate("socket: an app has at most %d connections", maxSockets)
		c.write(object{"type": "disconnect", "reason": "too_many_websockets"})
		conn.Close()
		return nil
	}
	s.sockets = append(s.sockets, c)
	c.write(object{"type": "hello", "num_connections": len(s.sockets), "connection_info": object{"app_id": AppID}})
	return c
}

func (s *Server) acknowledge(frame []byte) {
	defer s.change()()
	var ack struct {
		EnvelopeID string          `json:"envelope_id"`
		Payload    json.RawMessage `json:"payload"`
	}
	err := json.Unmarshal(frame, &ack)
	switch waiting := s.acks[ack.EnvelopeID]; {
	case len(frame) >= maxAckBytes:
		s.violate("socket: Slack drops a frame of %d bytes", len(frame))
	case err != nil || waiting == nil:
		s.violate("socket: %s acknowledges no open envelope", frame)
	default:
		delete(s.acks, ack.EnvelopeID)
		waiting <- ack.Payload
	}
}

func (s *Server) sendEnvelope(i Interaction) (ack []byte, err error) {
	s.mu.Lock()
	if len(s.sockets) == 0 {
		s.mu.Unlock()
		return nil, ErrNotConnected
	}
	c, id, acked := s.sockets[rand.N(len(s.sockets))], s.newID("envelope"), make(chan []byte, 1)
	s.acks[id] = acked
	s.mu.Unlock()

	c.write(object{"type": "interactive", "envelope_id": id, "payload": i.Payload(), "accepts_response_payload": i.submits()})
	select {
	case ack = <-acked:
		return ack, nil
	case <-c.closed:
		if len(acked) > 0 {
			return <-acked, nil
		}
		return nil, ErrNotConnected
	case <-time.After(ackWithin):
		return nil, s.missedAck()
	}
}
