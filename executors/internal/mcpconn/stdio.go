package mcpconn

import (
	"bufio"
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"github.com/countersign-dev/countersign/executors/internal/protocol"
)

const exited = "the server exited"

// stdio carries one message a line, and matches answers to callers by id.
type stdio struct {
	process *process
	inbox   inbox
	// turn is held while a line is written.
	turn chan struct{}
	// done is closed once no more answers can come.
	done chan struct{}

	mu      sync.Mutex
	waiting map[string]chan *Answer
}

// Spawn starts a server. It holds no message of more than limit bytes, and
// calls changed, which must not block, when the tools may have changed.
func Spawn(c Command, limit int, changed func()) (Transport, error) {
	p, err := start(c)
	if err != nil {
		return nil, err
	}
	s := &stdio{process: p, inbox: newInbox(changed), turn: make(chan struct{}, 1), done: make(chan struct{}), waiting: map[string]chan *Answer{}}
	go s.read(limit)
	return s, nil
}

func (s *stdio) read(limit int) {
	defer close(s.done)
	lines, f := bufio.NewReaderSize(s.process.stdout, readBuffer), &frame{limit: limit}
	for copyLine(f, lines) == nil {
		m := f.take()
		if m == nil {
			continue // many servers print a banner
		}
		answer := m.answer(s.process.Scrubber)
		if answer == nil {
			s.inbox.take(s, "", m)
		} else if caller := s.forget(string(m.ID)); caller != nil {
			caller <- answer
		}
	}
}

func (s *stdio) expect(id string) <-chan *Answer {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting[id] = make(chan *Answer, 1)
	return s.waiting[id]
}

func (s *stdio) forget(id string) chan<- *Answer {
	s.mu.Lock()
	defer s.mu.Unlock()
	caller := s.waiting[id]
	delete(s.waiting, id)
	return caller
}

func (s *stdio) ended() <-chan struct{} { return s.done }

func (s *stdio) close(string) string { return s.process.stop() }

func (s *stdio) listen(_ context.Context, subscription func() *outgoing) {
	if m := subscription(); m.body != nil {
		tell(s, &outgoing{body: m.body}) // it is answered only when it ends
	}
}

func (s *stdio) open(_ context.Context, m *outgoing, _ bool) (exchange, error) {
	select {
	case <-s.done:
		return nil, protocol.Errorf(protocol.ErrNotSent, exited)
	default:
		return &line{s, m}, nil
	}
}

type line struct {
	*stdio
	message *outgoing
}

func (*line) release() {}

func (l *line) send(ctx context.Context, permit protocol.Permit) (*Answer, error) {
	if l.message.id == "" {
		_, err := l.write(ctx, permit)
		return nil, err
	}
	answered := l.expect(l.message.id)
	defer l.forget(l.message.id)
	deadline, err := l.write(ctx, permit)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	why := timedOut
	select {
	case answer := <-answered:
		return answer, nil
	case <-l.done:
		why = exited
	case <-ctx.Done():
	}
	select {
	case answer := <-answered:
		return answer, nil
	default:
		return nil, unknown(why)
	}
}

// write returns the deadline for the answer.
func (l *line) write(ctx context.Context, permit protocol.Permit) (time.Time, error) {
	const deaf = "the server is not reading its input"
	ctx, cancel := context.WithTimeout(ctx, permit.Left())
	defer cancel()
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-l.done:
		return time.Time{}, protocol.Errorf(protocol.ErrNotSent, exited)
	case <-ctx.Done():
		if err := permit.Check(); err != nil {
			return time.Time{}, err
		}
		return time.Time{}, protocol.Errorf(protocol.ErrNotSent, deaf)
	}
	if err := permit.Check(); err != nil {
		return time.Time{}, err
	}
	deadline, stdin := time.Now().Add(permit.Timeout), l.process.stdin
	_ = stdin.SetWriteDeadline(deadline) // if the pipe is closed, the write says so
	n, err := stdin.Write(l.message.body)
	if err == nil {
		return deadline, nil
	}
	why := deaf
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		why = exited
	}
	if n > 0 || why == exited {
		// Whatever came next would continue a broken line.
		l.process.hangUp()
		<-l.done
	}
	if n == 0 {
		return deadline, protocol.Errorf(protocol.ErrNotSent, "%s", why)
	}
	return deadline, unknown(why)
}
