package gate

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

var errDraining = errors.New("shutting down")

// work is what a process does that no caller is waiting for.
type work struct {
	// draining ends when no more work may start; abandoned, when unfinished work must stop.
	draining, abandoned context.Context
	startDrain, abandon context.CancelFunc

	mu      sync.Mutex
	running sync.WaitGroup
}

func (w *work) init() {
	w.abandoned, w.abandon = context.WithCancel(context.Background())
	w.draining, w.startDrain = context.WithCancel(w.abandoned)
}

// background is one gate's share of the work.
type background struct {
	*work
	// term ends when a successor starts, or when work is abandoned.
	term    context.Context
	endTerm context.CancelFunc
	// uses counts the gate's calls and work, and one more until it is retired. unused closes when none is left.
	uses   atomic.Int64
	unused chan struct{}
}

func (b *background) init(shared *work) {
	b.work, b.unused = shared, make(chan struct{})
	b.term, b.endTerm = context.WithCancel(b.abandoned)
	b.uses.Store(1)
}

func (b *background) hold() bool {
	for {
		if uses := b.uses.Load(); uses == 0 || b.uses.CompareAndSwap(uses, uses+1) {
			return uses > 0
		}
	}
}

func (b *background) release() {
	if b.uses.Add(-1) == 0 {
		close(b.unused)
	}
}

// spawn runs work, unless the drain has begun or the gate has retired. Its context ends when the drain begins.
func (b *background) spawn(work func(context.Context)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.draining.Err() == nil && b.hold() {
		b.running.Go(func() { defer b.release(); work(b.draining) })
	}
}

// keep spawns a loop that a successor takes over. Its context also ends with the gate's term.
func (b *background) keep(loop func(context.Context)) {
	b.spawn(func(ctx context.Context) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(b.term, cancel)()
		loop(ctx)
	})
}

// finish runs work that records what has already happened, for as long as the drain allows.
func (b *background) finish(work func(context.Context)) {
	held := b.hold()
	run := func() {
		if work(b.abandoned); held {
			b.release()
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.draining.Err() == nil {
		b.running.Go(run)
	} else {
		go run()
	}
}

func (b *background) drain(ctx context.Context) error {
	b.mu.Lock()
	b.startDrain()
	b.mu.Unlock()
	idle := make(chan struct{})
	go func() { b.running.Wait(); close(idle) }()
	select {
	case <-idle:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// pause waits for d, and reports whether ctx outlasted it.
func pause(ctx context.Context, d time.Duration) bool { return pauseUnless(ctx, d, nil) }

// pauseUnless is a pause that a signal cuts short.
func pauseUnless(ctx context.Context, d time.Duration, signal <-chan struct{}) bool {
	select {
	case <-time.After(d):
	case <-signal:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
