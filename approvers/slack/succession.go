package slack

import (
	"context"
	"time"
)

// HandOver passes every click from now on to next, whose config replaces this app's.
func (a *App) HandOver(next *App) { a.next.Store(next) }

// AwaitSocket returns once Socket Mode is connected, or has had time to be.
func (a *App) AwaitSocket(ctx context.Context) {
	if a.config.AppToken == "" {
		return
	}
	select {
	case <-a.connected:
	case <-time.After(handover):
	case <-ctx.Done():
	}
}
