package mcpconn

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/countersign-dev/countersign/executors/internal/httpexec"
	"github.com/countersign-dev/countersign/executors/internal/httpreq"
	"github.com/countersign-dev/countersign/executors/internal/protocol"
	"github.com/countersign-dev/countersign/executors/internal/scrub"
)

const (
	// streamLife is when a stream of notifications is renewed, since it may have died silently.
	streamLife = 10 * time.Minute
	// streamPause comes before a stream is opened again. It doubles while streams end at once.
	streamPause = time.Second
)

// An Endpoint is a server's Path at an HTTP target, which holds the credential.
type Endpoint struct {
	Origin  protocol.Target
	Path    string
	Timeout time.Duration
}

// streamable carries each message in a request of its own.
type streamable struct {
	Endpoint
	limit   int
	inbox   inbox
	session atomic.Pointer[string]
	done    chan struct{}
	end     func()
}

// Reach is [Spawn] for a server at a URL. It uses no network yet.
func Reach(e Endpoint, limit int, changed func()) Transport {
	s := &streamable{Endpoint: e, limit: limit, inbox: newInbox(changed), done: make(chan struct{})}
	s.end = sync.OnceFunc(func() { close(s.done) })
	return s
}

func (s *streamable) ended() <-chan struct{} { return s.done }

func (s *streamable) close(revision string) string {
	if s.session.Load() != nil {
		ctx, cancel := context.WithTimeout(context.Background(), courtesyTime)
		defer cancel()
		if p, err := s.connect(ctx, http.MethodDelete, &outgoing{revision: revision}, false, courtesyTime); err == nil {
			_, _ = p.send(ctx, within(courtesyTime))
		}
	}
	s.end()
	return ""
}

func within(d time.Duration) protocol.Permit {
	return protocol.Permit{SendBy: time.Now().Add(d), Now: time.Now, Timeout: d}
}

func (s *streamable) open(ctx context.Context, m *outgoing, fresh bool) (exchange, error) {
	select {
	case <-s.done:
		return nil, protocol.Errorf(protocol.ErrNotSent, "the session has ended")
	default:
		return s.connect(ctx, http.MethodPost, m, fresh, s.Timeout)
	}
}

func (s *streamable) connect(ctx context.Context, method string, m *outgoing, fresh bool, lasts time.Duration) (*post, error) {
	header := headersFor(m)
	if id := s.session.Load(); id != nil {
		header["mcp-session-id"] = *id
	}
	link, scrubber, err := httpexec.Carry(ctx, s.Origin, httpreq.Carrying(method, s.Path, header, m.body), fresh, lasts)
	if err != nil {
		return nil, err
	}
	return &post{s, m, link, scrubber}, nil
}

func (s *streamable) listen(ctx context.Context, subscription func() *outgoing) {
	for pause := streamPause; ; pause = min(2*pause, streamLife) {
		began := time.Now()
		if !s.stream(ctx, subscription()) {
			return
		}
		// The server may be gone, which a listing finds out.
		s.inbox.changed()
		if time.Since(began) > pause {
			pause = streamPause
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
	}
}

// stream takes one stream of notifications, and reports whether to ask for another.
func (s *streamable) stream(ctx context.Context, m *outgoing) bool {
	method := http.MethodPost
	if m.body == nil {
		method = http.MethodGet
	}
	p, err := s.connect(ctx, method, m, true, streamLife)
	if err != nil {
		return true
	}
	response, err := p.head(within(streamLife))
	if err != nil {
		return true
	}
	defer abandon(response)
	defer context.AfterFunc(ctx, func() { abandon(response) })()
	if !isStream(response) {
		return response.Status >= http.StatusInternalServerError
	}
	if m.body == nil {
		s.inbox.changed() // nothing else acknowledges this kind of stream
	}
	_, _ = p.readEvents(response)
	return true
}

func abandon(r *httpexec.Response) { _ = r.Close() }

func isStream(r *httpexec.Response) bool {
	return strings.HasPrefix(strings.ToLower(r.Header.Get("Content-Type")), "text/event-stream")
}

type post struct {
	*streamable
	message  *outgoing
	link     protocol.Link
	scrubber *scrub.Scrubber
}

func (p *post) release() { p.link.Release() }

func (p *post) send(ctx context.Context, permit protocol.Permit) (*Answer, error) {
	if ctx.Done() == nil {
		return p.exchange(permit)
	}
	// A link cannot be interrupted, so it is left to its time-out.
	var answer *Answer
	finished := make(chan error, 1)
	go func() {
		var err error
		answer, err = p.exchange(permit)
		finished <- err
	}()
	select {
	case err := <-finished:
		return answer, err
	case <-ctx.Done():
		return nil, unknown(timedOut)
	}
}

func (p *post) head(permit protocol.Permit) (*httpexec.Response, error) {
	result, err := p.link.Send(permit)
	if err != nil {
		family := protocol.ErrUnknown
		if errors.Is(err, protocol.ErrNotSent) {
			family = protocol.ErrNotSent
		}
		return nil, protocol.Errorf(family, "%s", p.scrubber.String(err.Error()))
	}
	response := result.(*httpexec.Response)
	if id := response.Header.Get("Mcp-Session-Id"); p.message.method == "initialize" && id != "" && isPlain(id) {
		p.session.Store(&id)
	}
	return response, nil
}

func (p *post) exchange(permit protocol.Permit) (*Answer, error) {
	response, err := p.head(permit)
	if err != nil {
		return nil, err
	}
	if p.message.id == "" {
		go drain(response)
		return nil, nil
	}
	if response.Status == http.StatusNotFound && p.session.Swap(nil) != nil {
		p.end()
	}
	var answer *Answer
	if isStream(response) {
		answer, err = p.readEvents(response)
		go drain(response)
	} else {
		answer, err = p.readBody(response)
		abandon(response)
	}
	switch status := response.Status; {
	case answer != nil:
		return answer, nil
	case status >= http.StatusMultipleChoices && status < http.StatusInternalServerError:
		return &Answer{Status: status, Scrubber: p.scrubber}, nil
	case err == nil || errors.Is(err, io.EOF):
		// A gateway's 502 or 504 says nothing of what the server behind it did.
		return nil, unknown(fmt.Sprintf("the response, HTTP %d, holds none", status))
	}
	return nil, unknown(err.Error())
}

// drain lets a connection be used again, if its response ends soon.
func drain(response *httpexec.Response) {
	defer time.AfterFunc(courtesyTime, func() { abandon(response) }).Stop()
	_, _ = io.Copy(io.Discard, response.Body)
}

func (p *post) readBody(response *httpexec.Response) (*Answer, error) {
	f := &frame{limit: p.limit}
	// Most answers are small, and io.Copy would allocate 32 KiB for each.
	if _, err := io.CopyBuffer(f, response.Body, make([]byte, 4<<10)); err != nil {
		return nil, err
	}
	// A server that refuses a request unread cannot repeat its id.
	m := f.take()
	if m == nil || string(m.ID) != p.message.id && (m.Error == nil || m.ID.Kind() != 'n' || response.Status >= http.StatusInternalServerError) {
		return nil, nil
	}
	return m.answer(p.scrubber), nil
}

func (p *post) readEvents(response *httpexec.Response) (*Answer, error) {
	events, f := eventLines(response.Body), &frame{limit: p.limit}
	for {
		m, err := nextEvent(events, f)
		if err != nil {
			return nil, err
		}
		if answer := m.answer(p.scrubber); answer == nil {
			p.inbox.take(p.streamable, p.message.revision, m)
		} else if string(m.ID) == p.message.id {
			return answer, nil
		}
	}
}
