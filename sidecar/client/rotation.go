package client

import (
	"context"
	"net/http"
	"sync"
	"time"
)

const (
	// reloadTime is ample for a sidecar to notice a changed file, which usually takes under a second.
	reloadTime = 5 * time.Second
	probePause = 200 * time.Millisecond
	// noAction is an id that no action has.
	noAction = "00000000000000000000000000"
)

// A rotation holds a new token back until the sidecar knows it. Asking first
// spares sending anything twice, and serves bytes that are only relayed too.
type rotation struct {
	conn    *conn
	current func() (string, time.Time)

	mu    sync.Mutex
	inUse string
}

func (r *rotation) token() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	token, written := r.current()
	if token == r.inUse {
		return token
	}
	// A file that is moved into place keeps its older time.
	if now := time.Now(); r.inUse != "" || written.After(now) {
		written = now
	}
	ctx, cancel := context.WithDeadline(context.Background(), written.Add(reloadTime))
	defer cancel()
	for ctx.Err() == nil && r.conn.refuses(ctx, token) {
		time.Sleep(probePause)
		token, _ = r.current()
	}
	r.inUse = token
	return token
}

// refuses leaves every other failure for the request itself to meet.
func (c *conn) refuses(ctx context.Context, token string) bool {
	probe, err := http.NewRequestWithContext(ctx, http.MethodGet, c.root()+actionPath(noAction), http.NoBody)
	if err != nil {
		return false
	}
	probe.Header.Set("Authorization", "Bearer "+token)
	response, err := c.http.Do(probe)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusUnauthorized
}
