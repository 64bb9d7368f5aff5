package httpexec

import (
	"slices"
	"sync"
	"time"
)

const (
	// longestIdle is short of the 5 seconds after which many servers close a
	// connection: a close that crosses our write looks like an unknown outcome.
	longestIdle = 3 * time.Second
	// A connection that was just used is checked only once, right before the write.
	justUsed = 10 * time.Millisecond
	mostIdle = 256
)

// A pool keeps idle connections to one target, the newest last.
type pool struct {
	mu   sync.Mutex
	idle []*conn
	// sweeper is nil unless a sweep is due.
	sweeper *time.Timer
	closed  bool
}

// get returns a connection that seems open, or nil.
func (p *pool) get() *conn {
	for {
		c := p.pop()
		if c == nil {
			return nil
		}
		if idle := time.Since(c.idleSince); idle < justUsed || idle < longestIdle && c.quiet() {
			return c
		}
		c.close()
	}
}

func (p *pool) pop() *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.idle) - 1
	if last < 0 {
		return nil
	}
	c := p.idle[last]
	p.idle = slices.Delete(p.idle, last, last+1)
	return c
}

// put keeps a connection that has been idle since c.idleSince.
func (p *pool) put(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || len(p.idle) == mostIdle {
		c.close()
		return
	}
	p.idle = append(p.idle, c)
	if p.sweeper == nil {
		p.sweeper = time.AfterFunc(longestIdle, p.sweep)
	}
}

// sweep closes what has been idle too long, so that no socket outlives the traffic.
func (p *pool) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = slices.DeleteFunc(p.idle, func(c *conn) bool {
		stale := time.Since(c.idleSince) >= longestIdle
		if stale {
			c.close()
		}
		return stale
	})
	p.sweeper = nil
	if len(p.idle) > 0 {
		p.sweeper = time.AfterFunc(longestIdle/3, p.sweep)
	}
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.idle {
		c.close()
	}
	if p.sweeper != nil {
		p.sweeper.Stop()
	}
	p.idle, p.sweeper, p.closed = nil, nil, true
}
