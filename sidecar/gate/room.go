package gate

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"time"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/sidecar/load"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// payloadLength is that of whichever argument binds a payload.
func (h *held) payloadLength() (length int) {
	var arguments map[string]jsontext.Value
	_ = json.Unmarshal(h.action.Arguments, &arguments) // it was parsed with the action
	for _, argument := range arguments {
		var payload envelope.Payload
		if json.Unmarshal(argument, &payload) == nil {
			length += payload.Length
		}
	}
	return length
}

// roomToRun takes a place and memory for an approved action that runs for its caller.
func roomToRun(v *load.Visit, h *held) bool {
	return v.Reach(h.action.Target.Name) == nil && v.HoldBody(h.payloadLength()) == nil
}

// An agent's approved actions run by themselves to one target only so many at once.
const (
	// largePayload is the size from which fewer do.
	largePayload = 256 << 10
	largeAtOnce  = 4
)

// roomInBackground returns nil if the action must stay due until another has ended.
func (g *Gate) roomInBackground(h *held) (release func()) {
	kind, places := "small", g.limits.PerTarget
	if h.payloadLength() >= largePayload {
		kind, places = "large", min(places, largeAtOnce)
	}
	for place := 0; place < places && release == nil; place++ {
		release, _ = g.places.claim(fmt.Sprint(h.Proposal.Actor, " ", h.action.Target.Name, " ", kind, " ", place))
	}
	return release
}

// withResult reads an earlier action's result once there is room for it, since
// any number of callers can ask for the same one.
func (g *Gate) withResult(ctx context.Context, h *held) (*held, error) {
	if h.State != record.Executed || h.result != nil {
		return h, nil
	}
	v := load.Of(ctx)
	stored, err := g.ledger.Get(ctx, resultKey(h.id()))
	if size := len(stored.Value); err == nil && !v.TryAnswer(size) {
		if err = v.HoldAnswer(size); err == nil {
			stored, err = g.ledger.Get(ctx, resultKey(h.id()))
		} else if problem, refused := errors.AsType[*wire.Problem](err); refused {
			err = wire.NoRoomForResult(problem.Code, h.id())
		}
	}
	whole := *h
	whole.result = stored.Value
	return &whole, err
}

// awaitEffectAside is [Gate.awaitEffect] for a caller who then counts as waiting, or else does not wait.
func (g *Gate) awaitEffectAside(ctx context.Context, h *held, until time.Time) *held {
	v := load.Of(ctx)
	v.Owe(len(h.result))
	if !h.Checking() || !time.Now().Before(until) || v.Wait() != nil {
		return h
	}
	return g.awaitEffect(ctx, h, until)
}
