package sidecar

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/countersign-dev/countersign/sidecar/door"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

const (
	// mostQuiet bounds the memory of headers that are sent slowly.
	mostQuiet = 2048
	// quietGrace is the time that a connection always has to send a header, or to take its answer.
	quietGrace = time.Second
)

// connectionLimits shares out the process's file descriptors. What is left is for the ledger and the targets.
func connectionLimits() (agents, admin int) {
	const own = 64
	limit := syscall.Rlimit{Cur: 1024}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // the usual limit will do
	files := int(min(limit.Cur, 1<<20)) - own
	return min(max(files*5/8, 16), 16384), min(max(files/16, 16), 1024)
}

// A room bounds one listener's connections. A connection is busy while a
// handler has its request and is not waiting for its body, and otherwise quiet.
//   - A busy connection is never closed, and no request is served on one that was.
//   - Some places are never busy, so a newcomer gets one as soon as a quiet connection has had its grace.
type room struct {
	most, mostBusy int
	// open is set where strangers get whole pages in answer to any method.
	open   bool
	log    *slog.Logger
	opened time.Time
	busy   atomic.Int64

	mu     sync.Mutex
	guests map[net.Conn]*guest
	warned time.Time
}

// A guest's state is the time since the room opened at which it fell quiet, or one of these.
const (
	guestBusy = -1 - iota
	guestShed
)

type guest struct {
	conn  net.Conn
	state atomic.Int64
}

type guestKey struct{}

func newRoom(most int, open bool, log *slog.Logger) *room {
	return &room{most: most, open: open, mostBusy: most - max(most/16, 4), log: log, opened: time.Now(), guests: map[net.Conn]*guest{}}
}

func (r *room) clock() int64 { return int64(time.Since(r.opened)) }

// enter is the server's ConnContext. A tunnel leaves, and enters again as another connection.
func (r *room) enter(ctx context.Context, conn net.Conn) context.Context {
	g := &guest{conn: conn}
	g.state.Store(r.clock())
	r.mu.Lock()
	defer r.mu.Unlock()
	r.guests[conn] = g
	return context.WithValue(ctx, guestKey{}, g)
}

// follow is the server's ConnState.
func (r *room) follow(conn net.Conn, state http.ConnState) {
	if state == http.StateClosed || state == http.StateHijacked {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.guests, conn)
	}
}

func (r *room) wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		g := request.Context().Value(guestKey{}).(*guest)
		if g.state.Swap(guestBusy) == guestShed {
			panic(http.ErrAbortHandler)
		}
		busy := r.busy.Add(1)
		defer func() { r.busy.Add(-1); g.state.Store(r.clock()) }()
		// A full sidecar is alive, and must not be restarted for it.
		if int(busy) <= r.mostBusy || request.RequestURI == "/healthz" {
			if request.ContentLength != 0 {
				request.Body = r.quiet(w, request, g)
			}
			next.ServeHTTP(w, request)
			return
		}
		r.warn("the listener is full, so requests are refused")
		w.Header().Set("Connection", "close")
		door.WriteProblem(w, wire.Refuse(wire.Overloaded, "Send the same request again shortly.", "the sidecar is serving as many requests as it can hold, so this request started nothing"))
	})
}

// A quietBody lets its connection be shed during a read, as if the header had not ended.
type quietBody struct {
	io.ReadCloser
	room  *room
	guest *guest
	since int64
	// closing is the answer's header, while that is set to close the connection.
	closing http.Header
	shed    bool
}

func (r *room) quiet(w http.ResponseWriter, request *http.Request, g *guest) *quietBody {
	b := &quietBody{ReadCloser: request.Body, room: r, guest: g, since: r.clock()}
	// Otherwise the server waits for an unread body by itself, in the middle of a long answer.
	if r.open || request.Method == http.MethodGet || request.Method == http.MethodHead {
		b.closing = w.Header()
		b.closing.Set("Connection", "close")
	}
	return b
}

func (b *quietBody) Read(p []byte) (int, error) {
	if b.shed {
		return 0, net.ErrClosed
	}
	b.room.busy.Add(-1)
	b.guest.state.Store(b.since)
	n, err := b.ReadCloser.Read(p)
	b.room.busy.Add(1)
	if b.guest.state.Swap(guestBusy) == guestShed {
		b.shed = true
		return 0, net.ErrClosed
	}
	if errors.Is(err, io.EOF) {
		b.closing.Del("Connection")
		b.closing = nil
	}
	return n, err
}

func (r *room) warn(message string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.warned) >= time.Minute {
		r.warned = time.Now()
		r.log.Warn(message, "connections", len(r.guests), "limit", r.most, "remedy", "raise the limit on open files, or add a replica")
	}
}

// makePlace reports whether there is a place, after closing the connections that have been quiet longest.
func (r *room) makePlace() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	free := func() bool { return len(r.guests) < min(r.most, int(r.busy.Load())+mostQuiet) }
	if free() {
		return true
	}
	type candidate struct {
		*guest
		since int64
	}
	var quiet []candidate
	latest := r.clock() - int64(quietGrace)
	for _, g := range r.guests {
		if since := g.state.Load(); since >= 0 && since <= latest {
			quiet = append(quiet, candidate{g, since})
		}
	}
	slices.SortFunc(quiet, func(a, b candidate) int { return cmp.Compare(a.since, b.since) })
	// Several at a time, so that a flood does not cost a pass for each connection.
	for i, c := range quiet {
		if i > r.most/128 && free() {
			break
		}
		if c.state.CompareAndSwap(c.since, guestShed) {
			delete(r.guests, c.conn)
			go c.conn.Close() // TLS may block on its farewell
		}
	}
	return free()
}

// A doorway holds each new connection until its room has a place. Later ones wait in the kernel's queue.
type doorway struct {
	net.Listener
	room *room
}

func (d doorway) Accept() (net.Conn, error) {
	conn, err := d.Listener.Accept()
	for err == nil && !d.room.makePlace() {
		time.Sleep(10 * time.Millisecond)
	}
	return conn, err
}
