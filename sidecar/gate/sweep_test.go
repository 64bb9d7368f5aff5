package gate

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/sidecar/ledger"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

func TestAnOutageIsLoggedOnceAMinuteAndWhenItEnds(t *testing.T) {
	var said strings.Builder
	var s spell
	log, now := slog.New(slog.NewTextHandler(&said, nil)), time.Now()
	for _, err := range []error{nil, ledger.ErrUnavailable, nil} {
		for range 90 {
			now = now.Add(time.Second)
			s.note(log, now, err)
		}
	}
	if text := said.String(); strings.Count(text, "level=ERROR") != 2 || strings.Count(text, "level=INFO") != 1 || !strings.Contains(text, "after=1m30s") {
		t.Errorf("logged:\n%s", text)
	}
}

func TestCallersWhoRetryInAnOutageDoNotFloodTheLog(t *testing.T) {
	w := newWorld(t)
	var said strings.Builder
	w.log = slog.New(slog.NewTextHandler(&said, nil))
	for range 100 {
		w.wantCode(ledger.ErrUnavailable, wire.Unavailable)
		w.pass(100 * time.Millisecond)
	}
	if lines := strings.Count(said.String(), "\n"); lines != 2 {
		t.Errorf("%d lines in 10 s, want 2", lines)
	}
}
