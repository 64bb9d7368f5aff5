package mcpexec

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/countersign-dev/countersign/executors/internal/mcpconn"
	"github.com/countersign-dev/countersign/executors/internal/protocol"
)

const (
	// shortestStart is the least time that a server gets to come up, whatever the time-out of its calls.
	shortestStart = 30 * time.Second
	// relistEvery finds changes that a server does not announce, and a server that hangs.
	relistEvery = time.Minute
	// relistSoon follows a listing that a busy server missed, which may have been for an announced change.
	relistSoon = time.Second
	// listPause keeps a server that announces without end from costing much.
	listPause = 50 * time.Millisecond

	shortestBackOff = 100 * time.Millisecond
	// longestBackOff is also how long a server must stay up for the back-off to start over.
	longestBackOff = 15 * time.Second
)

var errDown = protocol.Errorf(protocol.ErrNotSent, "the MCP server is down or still starting; the sidecar's log says why")

// A Watcher is told about a target.
type Watcher struct {
	Log *slog.Logger
	Now func() time.Time
	// Changed is called after [Target.Tools] has changed. It must not block.
	Changed func()
}

// upstream is the part of a target that changes as its server comes and goes.
type upstream struct {
	watcher Watcher
	// poked asks for a listing.
	poked chan struct{}
	tried chan struct{}
	// listed is nil while the server is down.
	listed atomic.Pointer[listing]

	mu      sync.Mutex
	current *connection
	stop    func()
}

func newUpstream() upstream {
	return upstream{poked: make(chan struct{}, 1), tried: make(chan struct{})}
}

// A connection is one session, and the calls in it.
type connection struct {
	*mcpconn.Session
	// listing is held while the tools are listed, so that an older list never replaces a newer.
	listing chan struct{}
	listed  atomic.Pointer[listing]
	calls   atomic.Int64
	// idle is signalled when the last call ends.
	idle chan struct{}
}

// borrow returns nil if the server is down. Otherwise the caller gives the connection back.
func (u *upstream) borrow() *connection {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.current != nil {
		u.current.calls.Add(1)
	}
	return u.current
}

func (c *connection) giveBack() {
	if c.calls.Add(-1) == 0 {
		signal(c.idle)
	}
}

func (u *upstream) poke() { signal(u.poked) }

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Start keeps the server connected until ctx ends. The connection that it has
// then lasts until [Target.Close], so that calls can drain. Only the first call counts.
func (t *Target) Start(ctx context.Context, w Watcher) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.stop != nil {
		return
	}
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	t.watcher, t.stop = w, func() { end(); running.Wait() }
	running.Go(func() { t.supervise(life, ctx.Done()) })
}

// Tried is closed once the first attempt to connect has ended.
func (t *Target) Tried() <-chan struct{} { return t.tried }

// Close stops a server that the target started, and with it any call in progress.
func (t *Target) Close() {
	t.mu.Lock()
	stop := t.stop
	t.mu.Unlock()
	if stop != nil {
		stop()
	}
	t.server.Close()
}

func (t *Target) supervise(ctx context.Context, draining <-chan struct{}) {
	tried := sync.OnceFunc(func() { close(t.tried) })
	defer tried()
	var reported string
	for pause := shortestBackOff; ; pause = min(2*pause, longestBackOff) {
		c, err := t.connect(ctx)
		if err == nil {
			began := time.Now()
			t.watcher.Log.Info("MCP server is up", "revision", c.Revision(), "tools", len(c.listed.Load().tools))
			t.use(c)
			tried()
			err, reported = t.retire(ctx, c, t.follow(ctx, c)), ""
			if time.Since(began) > longestBackOff {
				pause = shortestBackOff
			}
		}
		if ctx.Err() == nil && err.Error() != reported {
			reported = err.Error()
			t.watcher.Log.Warn("MCP server is down; its tools are withheld until it is back", "error", err)
		}
		tried()
		select {
		case <-time.After(pause):
		case <-draining:
			return
		case <-ctx.Done():
			return
		}
	}
}

// connect returns a connection that has listed its tools.
func (t *Target) connect(ctx context.Context) (*connection, error) {
	ctx, cancel := context.WithTimeout(ctx, max(t.timeout, shortestStart))
	defer cancel()
	session, err := mcpconn.Connect(ctx, func(ctx context.Context) (mcpconn.Transport, error) {
		return t.dial(ctx, max(longestListing, 2*t.rules.Limits.Result), t.poke, t.watcher.Log)
	})
	if err != nil {
		return nil, err
	}
	c := &connection{Session: session, listing: make(chan struct{}, 1), idle: make(chan struct{}, 1)}
	listed, err := t.fetch(ctx, c)
	if err != nil {
		return nil, t.retire(ctx, c, err)
	}
	c.listed.Store(listed)
	return c, nil
}

// use sends calls to c from now on, or nowhere if it is nil.
func (t *Target) use(c *connection) {
	t.mu.Lock()
	t.current = c
	t.mu.Unlock()
	t.publish()
}

func (t *Target) publish() {
	var listed *listing
	t.mu.Lock()
	if t.current != nil {
		listed = t.current.listed.Load()
	}
	before := t.listed.Swap(listed)
	t.mu.Unlock()
	if !listed.same(before) {
		t.watcher.Changed()
	}
}

// follow keeps the tools up to date, and returns why it no longer can.
func (t *Target) follow(ctx context.Context, c *connection) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go c.Listen(ctx)
	for next := relistEvery; ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-c.Ended():
			return errors.New("the server ended the session")
		case <-t.poked:
		case <-time.After(next):
		}
		// A server that does one thing at a time is only busy.
		busy := c.calls.Load() > 0
		switch err := t.list(ctx, c); {
		case err == nil:
			next = relistEvery
		case busy && errors.Is(err, protocol.ErrUnknown):
			next = relistSoon
		default:
			return err
		}
		time.Sleep(listPause)
	}
}

// retire closes a connection once its calls are over, and adds the server's last words to why.
func (t *Target) retire(ctx context.Context, c *connection, why error) error {
	t.use(nil)
	for c.calls.Load() > 0 && ctx.Err() == nil {
		select {
		case <-c.idle:
		case <-ctx.Done():
		}
	}
	if lastWords := c.Close(); lastWords != "" {
		return fmt.Errorf("%w; it last logged: %s", why, lastWords)
	}
	return why
}

// Examine connects once, in place of [Target.Start], and says what it found.
func (t *Target) Examine(ctx context.Context) (revision string, tools int, err error) {
	t.watcher = Watcher{Log: slog.New(slog.DiscardHandler), Now: time.Now, Changed: func() {}}
	c, err := t.connect(ctx)
	if err != nil {
		return "", 0, err
	}
	defer c.Close()
	return c.Revision(), len(c.listed.Load().tools), nil
}
