package mcpconn

import (
	"bytes"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/executors/internal/protocol"
)

func spawn(t *testing.T, script string, log *bytes.Buffer) Transport {
	t.Parallel()
	s, err := Spawn(Command{Argv: []string{"sh", "-c", script}, Env: []string{"PATH=/usr/bin:/bin"}, Log: slog.New(slog.NewTextHandler(log, nil))}, 1<<10, func() {})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestStderrIsBounded(t *testing.T) {
	var log bytes.Buffer
	s := spawn(t, "yes "+strings.Repeat("x", 2*longestLogLine)+" | head -n 300 >&2", &log)
	<-s.ended()
	s.close("")
	if lines := strings.Count(log.String(), "\n"); lines != logLinesPerMinute+1 || strings.Contains(log.String(), strings.Repeat("x", longestLogLine+1)) {
		t.Errorf("%d lines and %d bytes were logged", lines, log.Len())
	}
}

func TestNothingFollowsALineThatWasCutShort(t *testing.T) {
	s := spawn(t, "sleep 600", new(bytes.Buffer))
	defer s.close("")
	permit := protocol.Permit{SendBy: time.Now().Add(time.Hour), Now: time.Now, Timeout: 500 * time.Millisecond}
	for _, want := range []error{protocol.ErrUnknown, protocol.ErrNotSent} {
		e, err := s.open(t.Context(), &outgoing{id: "1", body: make([]byte, 4<<20)}, false)
		if err == nil {
			_, err = e.send(t.Context(), permit)
		}
		if !errors.Is(err, want) {
			t.Fatalf("want %v, got %v", want, err)
		}
	}
}
