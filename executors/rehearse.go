package executors

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"strings"
	"sync"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors/internal/httpreq"
	"github.com/countersign-dev/countersign/executors/internal/mcpreq"
	"github.com/countersign-dev/countersign/executors/internal/protocol"
	"github.com/countersign-dev/countersign/executors/internal/secret"
	"github.com/countersign-dev/countersign/executors/internal/sshreq"
	"github.com/countersign-dev/countersign/executors/internal/vault"
)

// The requests made here are only for showing to policy.

// A Rehearser is [Boundary.Prepare] with no boundary: it reads no secret and contacts nothing.
type Rehearser struct {
	Options Options

	mu      sync.Mutex
	targets map[string]*target
}

// Prepare fails as [Boundary.Prepare] does, or if the target is wrongly configured.
func (r *Rehearser) Prepare(name string, arguments jsontext.Value) (*Request, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.targets[name]
	if t == nil {
		var err error
		if t, err = idleTarget(r.Options, name); err != nil {
			return nil, err
		}
		if r.targets == nil {
			r.targets = map[string]*target{}
		}
		r.targets[name] = t
	}
	return t.request(t.executor.Prepare(arguments))
}

func idleTarget(o Options, name string) (*target, error) {
	b := &Boundary{targets: map[string]*target{}}
	for known := range o.Targets {
		b.targets[known] = nil
	}
	if _, err := b.lookup(name); err != nil {
		return nil, err
	}
	var address string
	if o.Vault != nil {
		client, err := vault.New(*o.Vault, silent)
		if err != nil {
			return nil, fmt.Errorf("vault: %w", err)
		}
		defer client.Close()
		address = client.String()
	}
	t, err := newTarget(o.Deployment, name, o.Targets[name], o.Limits, new(secret.Store))
	if err == nil {
		err = t.bindVault(address)
	}
	if err != nil {
		return nil, fmt.Errorf("target %q: %w", name, err)
	}
	t.executor.Close()
	return t, nil
}

// Recorded rebuilds the request of an action, for its target as it was then.
// Unless payload is the one that the action binds, whole is false and the request has an empty one.
func Recorded(a *envelope.Action, payload []byte, limits Limits) (r *Request, whole bool, err error) {
	var bound struct {
		Body  *envelope.Payload `json:"body"`
		Stdin *envelope.Payload `json:"stdin"`
		JSON  *envelope.Payload `json:"json"`
	}
	if err := json.Unmarshal(a.Arguments, &bound); err != nil {
		return nil, false, err
	}
	whole = true
	for _, want := range []*envelope.Payload{bound.Body, bound.Stdin, bound.JSON} {
		if want != nil && *want != protocol.Bind(payload) {
			payload, whole = nil, want.Length == 0
		}
	}
	limits = withDefaults(limits)
	// The payload was within the limit of its day.
	limits.Payload = max(limits.Payload, len(payload))
	var content protocol.Content
	switch a.Operation {
	case httpreq.Operation:
		content, err = httpreq.Restore(a.Arguments, payload, recordedRules(a, limits))
	case sshreq.Operation:
		content, err = sshreq.Restore(a.Arguments, payload, limits)
	case mcpreq.Operation:
		if !whole {
			payload = []byte("{}")
		}
		content, err = mcpreq.Restore(a.Arguments, payload, mcpreq.Rules{Limits: limits})
	default:
		err = fmt.Errorf("this version does not know the operation %.50q", a.Operation)
	}
	r, err = recordedTarget(a).request(unsendable{content}, err)
	return r, whole, err
}

// Beside prepares other arguments for the target of an action that [Recorded] has rebuilt.
func Beside(a *envelope.Action, arguments jsontext.Value, limits Limits) (*Request, error) {
	limits = withDefaults(limits)
	var content protocol.Content
	var err error
	switch a.Operation {
	case httpreq.Operation:
		content, err = httpreq.Prepare(arguments, recordedRules(a, limits))
	case sshreq.Operation:
		content, err = sshreq.Prepare(arguments, limits)
	default:
		content, err = mcpreq.Prepare(arguments, mcpreq.Rules{Limits: limits})
	}
	return recordedTarget(a).request(unsendable{content}, err)
}

func recordedTarget(a *envelope.Action) *target {
	return &target{identity: a.Target, surface: a.ActingSurface, operation: a.Operation}
}

func recordedRules(a *envelope.Action, limits Limits) *httpreq.Rules {
	accepted, _, _ := httpreq.Accept(strings.Fields(a.Target.AcceptDoubts)) // checked when the action was decided
	return &httpreq.Rules{Limits: limits, Accepted: accepted}
}

type unsendable struct{ protocol.Content }

func (unsendable) Connect(context.Context, protocol.Approved) (protocol.Link, error) {
	return nil, protocol.Errorf(ErrNotSent, "a recorded request cannot be sent")
}
