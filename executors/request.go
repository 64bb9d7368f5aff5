package executors

import (
	"bytes"
	"encoding/json/jsontext"
	"maps"
	"slices"
	"time"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors/internal/protocol"
	"github.com/countersign-dev/countersign/internal/suggest"
)

// A Request is everything that will be sent to a target, less the credential.
// It never changes: its methods return copies.
type Request struct {
	target   *target
	prepared protocol.Request
}

// Prepare checks the arguments that an agent sent. It uses no network and no
// credential, and fails with [ErrUnknownTarget], [ErrInvalid] or [ErrTooLarge].
func (b *Boundary) Prepare(target string, arguments jsontext.Value) (*Request, error) {
	t, err := b.lookup(target)
	if err != nil {
		return nil, err
	}
	return t.request(t.executor.Prepare(arguments))
}

// Restore rebuilds a request from an action's digested arguments and its
// payload, through the checks of Prepare and against today's config. It hashes
// the payload anew, so altered bytes change the digest.
func (b *Boundary) Restore(target string, arguments jsontext.Value, payload []byte) (*Request, error) {
	t, err := b.lookup(target)
	if err != nil {
		return nil, err
	}
	return t.request(t.executor.Restore(arguments, bytes.Clone(payload)))
}

func (b *Boundary) lookup(name string) (*target, error) {
	if t, ok := b.targets[name]; ok {
		return t, nil
	}
	hint := suggest.Hint(name, slices.Collect(maps.Keys(b.targets)))
	return nil, protocol.Errorf(ErrUnknownTarget, "there is no target %.100q; %s", name, hint)
}

func (t *target) request(prepared protocol.Request, err error) (*Request, error) {
	if err != nil {
		return nil, err
	}
	return &Request{t, prepared}, nil
}

// Bind sets the action's surface, operation, target and arguments from what
// will really be sent.
func (r *Request) Bind(a *envelope.Action) {
	r.lend(a)
	a.Target.Labels, a.Arguments = maps.Clone(a.Target.Labels), a.Arguments.Clone()
}

// lend is Bind without the copies, for an action that stays in this package.
func (r *Request) lend(a *envelope.Action) {
	t, tool := r.target, r.tool(a)
	a.ActingSurface, a.Operation, a.Target, a.Arguments = t.surface, t.operation, t.identity, r.prepared.Arguments()
	a.Target.Tool = tool
}

// Payload returns the exact bytes that the arguments bind by length and hash.
func (r *Request) Payload() []byte { return bytes.Clone(r.prepared.Payload()) }

// View returns input.arguments for policy.
func (r *Request) View() jsontext.Value { return r.prepared.View() }

// Unread returns the view without what doubts put in question: it has no parsed
// body and an empty query. It is nil for a request with no doubt. A doubtful
// request must meet the asks of both views, or an agent could pick its approvers.
func (r *Request) Unread() jsontext.Value { return r.prepared.Unread() }

// Intent returns a hash of the arguments less what changes between a client's
// retries. It does not cover the target's name.
func (r *Request) Intent() []byte { return r.prepared.Intent() }

// Key returns the idempotency key that is forwarded to the target, or "".
func (r *Request) Key() string { return r.prepared.Key() }

// Doubts says why a target could read the request differently from policy.
// A request with a doubt must never be approved automatically.
func (r *Request) Doubts() []string { return r.prepared.Doubts() }

// Writes reports whether the request may change something.
func (r *Request) Writes() bool { return r.prepared.Writes() }

// AsksElsewhere reports whether obtaining the credential now would call Vault
// or a token endpoint, which only an action that is going to run should cause.
func (r *Request) AsksElsewhere() bool { return r.target.executor.AsksElsewhere() }

// Timeout bounds the time from the deadline for sending to the end of the result.
func (r *Request) Timeout() time.Duration { return r.target.timeout }
