package slack

import (
	"context"
	"time"
)

// HandOver passes every click from now on to next, whose config replaces this
// app's. It returns once next takes clicks by itself, or has had time to, so
// that a connection is open throughout.
func (a *App) HandOver(ctx context.Context, next *App) {
	a.next.Store(next)
	if next.config.AppToken == "" {
		return
	}
	select {
	case <-next.connected:
	case <-time.After(handover):
	case <-ctx.Done():
	}
}
