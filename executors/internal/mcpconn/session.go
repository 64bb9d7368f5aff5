// Package mcpconn speaks MCP to one server, over stdio or streamable HTTP.
//   - A message is written once. Nothing is resumed, reissued or redirected.
//   - Arguments and results stay raw JSON, and no message is held beyond a limit.
//   - A server's own requests are refused, except ping.
//   - Errors are scrubbed. An [Answer] is not: it comes with its scrubber.
//
// The SDK's client is not used, because it cannot say whether a failed call was
// written, and rounds the numbers in schemas and results.
package mcpconn

import (
	"context"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/countersign-dev/countersign/executors/internal/protocol"
)

const (
	// stateless is the revision that has no handshake and no sessions.
	stateless = "2026-07-28"
	// probeTime is how long a server may ignore server/discover before it counts as older.
	probeTime = 3 * time.Second
	// courtesyTime bounds a message that nothing depends on.
	courtesyTime = 2 * time.Second

	clientInfo    = `{"name":"countersign","version":"1"}`
	statelessMeta = `"_meta":{"io.modelcontextprotocol/protocolVersion":"` + stateless +
		`","io.modelcontextprotocol/clientInfo":` + clientInfo + `,"io.modelcontextprotocol/clientCapabilities":{}}`
)

// olderRevisions begin with initialize. The newest is first.
var olderRevisions = []string{"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"}

// A Transport carries messages to one server. It is safe for concurrent use.
type Transport interface {
	// open writes nothing, and fails with [protocol.ErrNotSent].
	open(ctx context.Context, m *outgoing, fresh bool) (exchange, error)
	// listen sends m, which may have no body, and takes notifications until ctx ends.
	listen(ctx context.Context, m func() *outgoing)
	// ended is closed once the transport is of no more use.
	ended() <-chan struct{}
	// close returns what the server last logged, scrubbed, or "".
	close(revision string) (lastWords string)
}

// An exchange is one message that is ready to go. Exactly one method is called, once.
type exchange interface {
	// send returns no answer to a notification. It fails with [protocol.ErrNotSent] or [protocol.ErrUnknown].
	send(ctx context.Context, permit protocol.Permit) (*Answer, error)
	release()
}

// A Session is a server that has agreed on a revision. It is safe for concurrent use.
type Session struct {
	transport Transport
	revision  string
	// announces means that the server says when its tools change.
	announces bool
	lastID    atomic.Int64
}

// Connect agrees on the newest revision that the server speaks. ctx must have a deadline.
func Connect(ctx context.Context, dial func(context.Context) (Transport, error)) (*Session, error) {
	s := new(Session)
	var err error
	if s.transport, err = dial(ctx); err != nil {
		return nil, err
	}
	probe, cancel := context.WithTimeout(ctx, probeTime)
	defer cancel()
	unanswered := s.discover(probe)
	if s.revision == stateless {
		return s, nil
	}
	select {
	case <-s.Ended():
		// Some older servers exit on a method that they do not know.
		s.Close()
		if s.transport, err = dial(ctx); err != nil {
			return nil, err
		}
	default:
	}
	err = s.initialize(ctx)
	// A server that was only slow to start may speak no older revision.
	if err == nil || unanswered != nil && s.discover(ctx) == nil && s.revision == stateless {
		return s, nil
	}
	if lastWords := s.Close(); lastWords != "" {
		err = fmt.Errorf("%w; it last logged: %s", err, lastWords)
	}
	return nil, err
}

type greeting struct {
	SupportedVersions []string `json:"supportedVersions"`
	ProtocolVersion   string   `json:"protocolVersion"`
	Capabilities      struct {
		Tools struct {
			ListChanged bool `json:"listChanged"`
		} `json:"tools"`
	} `json:"capabilities"`
}

// discover sets the revision if the server is stateless. It fails only if no answer came.
func (s *Session) discover(ctx context.Context) error {
	answer, err := s.ask(ctx, newMessage(stateless, s.nextID(), "server/discover"))
	var g greeting
	if err == nil && answer.Decode(&g) == nil && slices.Contains(g.SupportedVersions, stateless) {
		s.revision, s.announces = stateless, g.Capabilities.Tools.ListChanged
	}
	return err
}

func (s *Session) initialize(ctx context.Context) error {
	answer, err := s.ask(ctx, newMessage("", s.nextID(), "initialize",
		[]byte(`"protocolVersion":"`+olderRevisions[0]+`","capabilities":{},"clientInfo":`+clientInfo)))
	if err != nil {
		return err
	}
	var g greeting
	if err := answer.Decode(&g); err != nil {
		return fmt.Errorf("initialize: %w", err)
	}
	if !slices.Contains(olderRevisions, g.ProtocolVersion) {
		return fmt.Errorf("the server speaks only the unknown revision %.40q", answer.Scrubber.String(g.ProtocolVersion))
	}
	s.revision, s.announces = g.ProtocolVersion, g.Capabilities.Tools.ListChanged
	_, err = s.ask(ctx, newMessage(s.revision, "", "notifications/initialized"))
	return err
}

func (s *Session) nextID() string { return strconv.FormatInt(s.lastID.Add(1), 10) }

func (s *Session) ask(ctx context.Context, m *outgoing) (*Answer, error) {
	return deliver(ctx, s.transport, m)
}

// deliver sends a message that is no call, within the deadline of ctx.
func deliver(ctx context.Context, t Transport, m *outgoing) (*Answer, error) {
	e, err := t.open(ctx, m, false)
	if err != nil {
		return nil, err
	}
	deadline, _ := ctx.Deadline()
	return e.send(ctx, protocol.Permit{SendBy: deadline, Now: time.Now, Timeout: time.Until(deadline)})
}

// tell sends a message that has no answer, and whose loss does no harm.
func tell(t Transport, m *outgoing) {
	ctx, cancel := context.WithTimeout(context.Background(), courtesyTime)
	defer cancel()
	_, _ = deliver(ctx, t, m)
}

// Revision returns the revision of MCP in use.
func (s *Session) Revision() string { return s.revision }

// Ended is closed once the server has exited or has forgotten the session.
func (s *Session) Ended() <-chan struct{} { return s.transport.ended() }

// Close ends the session and any call in it. It returns what the server last logged, or "".
func (s *Session) Close() (lastWords string) { return s.transport.close(s.revision) }

// Listen has the server announce changes to its tools, until ctx ends.
func (s *Session) Listen(ctx context.Context) {
	if !s.announces {
		return
	}
	s.transport.listen(ctx, func() *outgoing {
		if s.revision != stateless {
			return &outgoing{revision: s.revision}
		}
		return newMessage(s.revision, s.nextID(), "subscriptions/listen", []byte(`"notifications":{"toolsListChanged":true}`))
	})
}

// List asks for one page of tools. ctx must have a deadline.
func (s *Session) List(ctx context.Context, cursor string) (*Answer, error) {
	var params [][]byte
	if cursor != "" {
		params = append(params, member("cursor", cursor))
	}
	return s.ask(ctx, newMessage(s.revision, s.nextID(), "tools/list", params...))
}

// A Call is a tool call that is ready to go. Exactly one method is called, once.
type Call struct {
	session  *Session
	id       string
	exchange exchange
}

// Open readies a call, on a new connection if fresh. It writes nothing.
func (s *Session) Open(ctx context.Context, tool string, mirrors []Mirror, arguments jsontext.Value, fresh bool) (*Call, error) {
	m := newMessage(s.revision, s.nextID(), "tools/call", member("name", tool), []byte(`,"arguments":`), arguments)
	m.tool, m.mirrors, m.arguments = tool, mirrors, arguments
	e, err := s.transport.open(ctx, m, fresh)
	if err != nil {
		return nil, err
	}
	return &Call{s, m.id, e}, nil
}

// Send fails with [protocol.ErrNotSent] or [protocol.ErrUnknown].
func (c *Call) Send(permit protocol.Permit) (*Answer, error) {
	answer, err := c.exchange.send(context.Background(), permit)
	if s := c.session; errors.Is(err, protocol.ErrUnknown) {
		go tell(s.transport, newMessage(s.revision, "", "notifications/cancelled", []byte(`"requestId":`+c.id)))
	}
	return answer, err
}

// Release gives up a call that was not sent.
func (c *Call) Release() { c.exchange.release() }
