package gate

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json/jsontext"
	"errors"
	"hash"
	"io"
	"time"

	"github.com/countersign-dev/countersign/envelope"
)

// watchGrace is what a drain gives a read of unknown length, which may never end and can be made again.
const watchGrace = time.Second

var (
	errCallerLeft = errors.New("the caller left before its end")
	errShutDown   = errors.New("the sidecar shut down before its end")
)

// A Stream is a body that is relayed as it comes, in constant memory. Its size
// and hash are recorded before a read reports its end.
type Stream struct {
	gate  *Gate
	held  *held
	relay *relay

	ctx context.Context
	cut context.CancelCauseFunc
	// unwatch ends the watch for the caller's leaving.
	unwatch func() bool
	linger  time.Duration

	hash   hash.Hash
	length int
	// kept goes one byte past the limit, to show that there was more.
	kept []byte
	end  error
}

func (g *Gate) newStream(caller context.Context, h *held, r *relay, timeout time.Duration) *Stream {
	s := &Stream{gate: g, held: h, relay: r, hash: sha256.New()}
	if r.keeps {
		s.linger = timeout
	}
	s.ctx, s.cut = context.WithCancelCause(context.Background())
	s.unwatch = context.AfterFunc(caller, func() {
		g.missed(h)
		s.cutAfter(s.linger, errCallerLeft)
	})
	// The rest of the drain's time is for recording how the stream ended.
	grace := g.times.Drain * 3 / 4
	if !h.Proposal.Writes && !r.response.Bounded() {
		grace = min(grace, watchGrace)
	}
	stop := context.AfterFunc(g.background.draining, func() { s.cutAfter(grace, errShutDown) })
	context.AfterFunc(s.ctx, func() {
		stop()
		_ = r.response.Close()
	})
	return s
}

func (s *Stream) cutAfter(d time.Duration, why error) {
	pause(s.ctx, d)
	s.cut(why)
}

// OnCut calls interrupt if the gate ends the stream, so that a door need not stay blocked on its client.
func (s *Stream) OnCut(interrupt func()) (stop func() bool) {
	return context.AfterFunc(s.ctx, interrupt)
}

// Read fails with an error other than [io.EOF] if the body broke off.
func (s *Stream) Read(p []byte) (n int, err error) {
	r := s.relay
	switch {
	case s.end != nil:
		return 0, s.end
	case len(r.start) > 0:
		n = copy(p, r.start)
		r.start = r.start[n:]
	default:
		n, err = r.response.Gather(p)
	}
	s.hash.Write(p[:n])
	s.length += n
	if s.wantsMore() {
		s.kept = append(s.kept, p[:min(n, s.gate.limits.Result+1-len(s.kept))]...)
	}
	if err != nil {
		if !errors.Is(err, io.EOF) && s.ctx.Err() != nil {
			err = context.Cause(s.ctx)
		}
		s.finish(err)
	}
	return n, err
}

func (s *Stream) wantsMore() bool {
	return (s.relay.keeps || s.relay.plans != nil) && len(s.kept) <= s.gate.limits.Result
}

// close first reads on for the stored copy, which is all that a caller who comes back can get.
func (s *Stream) close() {
	defer s.cut(nil)
	if s.end != nil {
		return
	}
	go s.cutAfter(s.linger, errCallerLeft)
	for scrap := make([]byte, 16<<10); s.end == nil && s.wantsMore(); {
		_, _ = s.Read(scrap) // an error ends the stream
	}
	if s.end == nil {
		s.cut(errCallerLeft)
		s.finish(context.Cause(s.ctx))
	}
}

// finish records the body. If the ledger is away, the outcome stands without it.
func (s *Stream) finish(end error) {
	s.end = end
	s.unwatch()
	g, h, ctx := s.gate, s.held, s.gate.background.abandoned
	var flaw string
	if !errors.Is(end, io.EOF) {
		flaw = end.Error()
	}
	var kept []byte
	if s.relay.keeps {
		kept = s.relay.response.Keep(s.kept, g.limits.Result, end).JSON
	}
	body := envelope.Payload{Length: s.length, SHA256: hex.EncodeToString(s.hash.Sum(nil))}
	check := s.relay.plans.after(func() jsontext.Value { return s.relay.response.Keep(s.kept, g.limits.Result, end).JSON })
	note := func(c *change) error {
		c.EndStream(c.now, body, flaw)
		c.keepResult(kept)
		if kept != nil {
			c.batch.Announce(recordKey(c.id()))
		}
		return check(c)
	}
	if err := g.amend(ctx, h, note); err != nil {
		g.log.Error("the size and hash of a streamed answer are not recorded", "id", h.id(), "error", err)
	}
}
