package httpexec

import (
	"context"
	"time"

	"github.com/countersign-dev/countersign/executors/internal/httpreq"
	"github.com/countersign-dev/countersign/executors/internal/protocol"
	"github.com/countersign-dev/countersign/executors/internal/scrub"
	"github.com/countersign-dev/countersign/executors/internal/secret"
)

// Carry connects a request of another protocol to t, which [New] returned. The
// link's [Response] and errors are not scrubbed, since that could break the
// protocol's syntax: the caller applies the scrubber to whatever it passes on.
func Carry(ctx context.Context, t protocol.Target, r *httpreq.Request, fresh bool, lasts time.Duration) (protocol.Link, *scrub.Scrubber, error) {
	l := &link{request: &request{Request: r, target: t.(*target)}, leases: secret.Leases{Timeout: lasts}}
	if err := l.connect(ctx, fresh); err != nil {
		l.leases.Release()
		return nil, nil, err
	}
	bare, scrubber := *l.credential, l.credential.scrubber
	bare.scrubber, l.credential = nil, &bare
	return l, scrubber, nil
}
