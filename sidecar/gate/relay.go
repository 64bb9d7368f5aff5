package gate

import (
	"context"
	"encoding/json/jsontext"
	"errors"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// A Message is an HTTP request that an authenticated agent wants relayed.
type Message struct {
	executors.HTTPMessage
	Agent, Target, Task, Reason string
	// Wait is the longest wait for people.
	Wait time.Duration
}

// An Answer is what came of a [Message]. It must be closed.
type Answer struct {
	// Action has no result.
	Action wire.Action
	// Doubts say why a target could misread the request.
	Doubts []string
	// Twin is set if people are warned that an equal action may have run.
	Twin bool

	// Status is the target's, or 0 if there is no answer of the target's to give.
	// Header is not to be changed.
	Status int
	Header http.Header
	// Body is the whole body, unless there is a Stream.
	Body   []byte
	Stream *Stream
	// Lost says why an executed action has no answer to give.
	Lost string
	// Owed is set if a repeat would get this answer too, until [Answer.HandOver].
	Owed bool

	gate *Gate
	held *held
}

// Site describes an HTTP target to a door.
func (g *Gate) Site(target string) (executors.HTTPSite, error) {
	if !g.runs() {
		return executors.HTTPSite{}, executors.ErrUnknownTarget
	}
	return g.boundary.HTTPSite(target)
}

// Relay is [Gate.Propose] for a client that takes the target's answer as its
// own. The action runs only on request, and the message's idempotency key is the caller's.
func (g *Gate) Relay(ctx context.Context, m *Message) (*Answer, error) {
	request, err := g.boundary.PrepareHTTP(m.Target, m.HTTPMessage)
	if err != nil {
		return nil, err
	}
	err = errors.Join(checkText("the task", m.Task, longestName), checkText("the reason", m.Reason, longestNote), checkText("Idempotency-Key", request.Key(), longestName))
	if err != nil {
		return nil, err
	}
	asked := &wire.Proposal{TaskID: m.Task, Target: m.Target, Reason: m.Reason, Run: record.OnRequest}
	p := g.newProposal(m.Agent, asked, request, request.Key())
	p.relay = &relay{keyed: p.key != ""}
	waitUntil := time.Now().Add(m.Wait)
	h, repeat, err := g.pursue(ctx, p, m.Wait)
	if err != nil {
		return nil, err
	}

	a := &Answer{Action: outline(h), Doubts: p.doubts, gate: g, held: h}
	a.Action.Repeat, a.Owed = repeat, (repeat != "" || h.Asked()) && h.State.Over() && h.State.Consumed()
	a.Twin = h.action != nil && h.action.Approval != nil && slices.ContainsFunc(h.action.Approval.Warnings, isTwinWarning)
	switch live := p.relay; {
	case live.response == nil && h.State == record.Executed:
		err = a.replay(ctx, time.Until(waitUntil))
	case live.response == nil:
	case h.State != record.Executed:
		// The outcome is not on record, so the answer is not given, and a retry must not pass for a new action.
		_ = live.response.Close()
		g.missed(h)
	default:
		a.Status, a.Header = live.response.Status, live.response.Header
		if live.whole {
			a.Body = live.start
		} else {
			a.Stream = g.newStream(ctx, h, live, p.timeout)
		}
	}
	return a, err
}

// HandOver is called when all but the end of the answer is with a client that is
// still there. Any later, and the client's next equal request could join this action.
func (a *Answer) HandOver(ctx context.Context) {
	if a.Owed {
		a.gate.handOver(ctx, a.held)
	}
}

// Close says whether the whole answer reached the client.
func (a *Answer) Close(delivered bool) {
	if !delivered {
		a.gate.missed(a.held)
	}
	if a.Stream != nil {
		a.Stream.close()
	}
}

// replay answers from the stored copy, after waiting at most wait for one that is still being made.
func (a *Answer) replay(ctx context.Context, wait time.Duration) error {
	g, id := a.gate, a.held.id()
	if a.held.Streaming {
		if err := g.awaitBody(ctx, id, wait); err != nil {
			return err
		}
	}
	stored, err := g.ledger.Get(ctx, resultKey(id))
	if err != nil {
		return err
	}
	if stored.Value == nil {
		a.Lost = "no copy of it was kept"
		return nil
	}
	kept, err := executors.ReadHTTPCopy(stored.Value)
	if err != nil {
		return err
	}
	if a.Lost = kept.Flaw; a.Lost == "" {
		a.Status, a.Header, a.Body = kept.Status, kept.Header, kept.Body
	}
	return nil
}

func (g *Gate) awaitBody(ctx context.Context, id string, wait time.Duration) error {
	changed, stop := g.ledger.Watch(recordKey(id))
	defer stop()
	patience, cancel := context.WithTimeout(g.background.draining, wait)
	defer cancel()
	for {
		h, err := g.load(ctx, id)
		if err != nil || !h.Streaming {
			return err
		}
		if alive, err := g.alive(ctx, h.Owner.Instance); err != nil || !alive {
			return err
		}
		select {
		case <-changed:
		case <-patience.Done():
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// A relay takes a run's result for the caller, in place of a stored copy.
type relay struct {
	keyed bool

	response *executors.HTTPResponse
	// start is the beginning of the body, or with whole all of it.
	start []byte
	whole bool
	// keeps is set if someone could ask for the result again.
	keeps bool
	plans *planner
}

var errStreaming = errors.New("the end of the body has not been recorded")

// take returns the outcome to commit before the caller gets a byte.
func (r *relay) take(h *held, result *executors.Result, limit int, plans *planner) outcome {
	r.response, r.keeps, r.plans = result.HTTP(), r.keyed || h.Asked(), plans
	r.start, r.whole = r.response.Open()
	var kept []byte
	switch {
	case r.keeps && r.whole:
		kept = r.response.Keep(r.start, limit, io.EOF).JSON
	case r.keeps:
		kept = r.response.Keep(nil, limit, errStreaming).JSON
	}
	if !r.whole {
		return func(c *change) error {
			c.keepResult(kept)
			return c.BeginStream(c.now, max(c.now, c.Deadline), r.response.Summary())
		}
	}
	return outcome(func(c *change) error {
		c.keepResult(kept)
		return c.Execute(c.now, r.response.Summary(), envelope.PayloadOf(r.start))
	}).then(plans.after(func() jsontext.Value { return r.response.Keep(r.start, limit, io.EOF).JSON }))
}

func (c *change) keepResult(kept []byte) {
	if kept != nil {
		c.batch.Put(resultKey(c.id()), kept, c.life())
	}
}
