package vault

import (
	"context"
	"sync"
	"time"
)

const (
	shortestRetry = 250 * time.Millisecond
	longestRetry  = 15 * time.Second
)

// retry calls try, less and less often, until it is done or ctx ends.
func retry(ctx context.Context, try func(context.Context) (done bool)) {
	for pause := shortestRetry; !try(ctx); pause = min(2*pause, longestRetry) {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

// chores are background work. Unlike with a WaitGroup, one may start during a wait.
type chores struct {
	mu      sync.Mutex
	running int
	// idle is closed when running falls to zero.
	idle chan struct{}
}

func (c *chores) start(work func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running++; c.running == 1 {
		c.idle = make(chan struct{})
	}
	go func() {
		work()
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.running--; c.running == 0 {
			close(c.idle)
		}
	}()
}

func (c *chores) wait(limit time.Duration) {
	c.mu.Lock()
	idle := c.idle
	c.mu.Unlock()
	if idle != nil {
		select {
		case <-idle:
		case <-time.After(limit):
		}
	}
}
