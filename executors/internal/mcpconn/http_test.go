package mcpconn

import (
	"errors"
	"testing"

	"github.com/countersign-dev/countersign/executors/internal/protocol"
)

func TestNoCallIsOpenedInASessionThatHasEnded(t *testing.T) {
	s := &Session{transport: Reach(Endpoint{}, 0, func() {})}
	s.Close()
	if _, err := s.Open(t.Context(), "echo", nil, []byte("{}"), false); !errors.Is(err, protocol.ErrNotSent) {
		t.Errorf("want not sent, got %v", err)
	}
}
