package gate

import (
	"context"
	"errors"
	"sync"
	"time"
)

var errDraining = errors.New("shutting down")

// background tracks the work that no caller is waiting for.
type background struct {
	// draining ends when no more work may start; abandoned, when unfinished work must stop.
	draining, abandoned context.Context
	startDrain, abandon context.CancelFunc

	mu      sync.Mutex
	running sync.WaitGroup
}

func (b *background) init() {
	b.abandoned, b.abandon = context.WithCancel(context.Background())
	b.draining, b.startDrain = context.WithCancel(b.abandoned)
}

// spawn runs work, unless the drain has begun. Its context ends when the drain begins.
func (b *background) spawn(work func(context.Context)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.draining.Err() == nil {
		b.running.Go(func() { work(b.draining) })
	}
}

// finish runs work that records what has already happened, for as long as the drain allows.
func (b *background) finish(work func(context.Context)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.draining.Err() == nil {
		b.running.Go(func() { work(b.abandoned) })
	} else {
		go work(b.abandoned)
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
