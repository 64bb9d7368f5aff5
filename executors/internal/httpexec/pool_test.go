package httpexec

import (
	"net"
	"testing"
	"testing/synctest"
	"time"
)

type closeRecorder struct {
	net.Conn
	closedAt chan time.Time
}

func (c closeRecorder) Close() error {
	c.closedAt <- time.Now()
	return nil
}

func TestIdleConnectionsCloseBeforeServersCloseThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p pool
		var conns []*conn
		for range 3 {
			c := &conn{socket: &socket{Conn: closeRecorder{closedAt: make(chan time.Time, 1)}}, idleSince: time.Now()}
			p.put(c)
			conns = append(conns, c)
			time.Sleep(1100 * time.Millisecond)
		}
		for _, c := range conns {
			if idle := (<-c.socket.Conn.(closeRecorder).closedAt).Sub(c.idleSince); idle < longestIdle || idle >= 5*time.Second {
				t.Errorf("closed after %v", idle)
			}
		}
		if p.get() != nil || p.sweeper != nil {
			t.Error("an empty pool still holds a connection or a timer")
		}
	})
}
