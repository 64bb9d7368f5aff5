package gate

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors"
	"github.com/countersign-dev/countersign/policy"
	"github.com/countersign-dev/countersign/sidecar/effect"
)

// pin reads the state that policy pins, and binds it into the draft. State that
// cannot be read ends the draft: nobody could approve what they cannot see.
func (g *Gate) pin(ctx context.Context, d *draft) error {
	if d.decision.Verdict == policy.Deny || len(d.decision.Pins) == 0 {
		return nil
	}
	pinned := make(effect.Pinned)
	for _, pin := range d.decision.Pins {
		target, pointers := cmp.Or(pin.Read.Target, d.action.Target.Name), pin.Fields
		seen, err := g.look(ctx, d.action, target, pin.Read.Arguments, forPin+pin.Name)
		var fields map[string]string
		if err == nil {
			// The condition is pinned too, so that a change makes the action stale before it can spend its approval.
			if conditional, pointer := d.request.Conditional(seen.request, seen.view, pin.IfMatch); conditional != nil {
				d.request, pointers = conditional, append(slices.Clip(pointers), pointer)
			}
			if fields, err = effect.Take(seen.view, pointers); err != nil {
				err = fmt.Errorf("%w: %w", errUnread, err)
			}
		}
		switch {
		case errors.Is(err, errReadRefused):
			d.deny("pin %q: %v", pin.Name, err)
			return nil
		case errors.Is(err, errUnread):
			d.failure = sidecarCause("pin %q: %v", pin.Name, err)
			return nil
		case err != nil:
			return err
		}
		pinned[pin.Name] = effect.Pin{Target: target, Read: string(pin.Read.Arguments), Fields: fields}
	}
	var err error
	d.action.Pinned, err = pinned.Encode()
	return err
}

var errMoved = errors.New("pinned state has moved")

// recheckPins reads an action's pinned state again. It fails with [errMoved],
// or with [executors.ErrNotSent] if the state cannot be read now.
func (g *Gate) recheckPins(ctx context.Context, h *held) error {
	pinned, err := effect.DecodePinned(h.action.Pinned)
	if err != nil {
		return fmt.Errorf("%w: %w", errAltered, err)
	}
	for _, name := range pinned.Names() {
		pin := pinned[name]
		seen, err := g.look(ctx, h.action, pin.Target, jsontext.Value(pin.Read), forPin+name+" of "+h.id())
		if errors.Is(err, errReadRefused) || errors.Is(err, errUnread) {
			return unsent{fmt.Errorf("pin %q: %w", name, err)}
		}
		if err != nil {
			return err
		}
		if moved := pin.Moved(seen.view); len(moved) > 0 {
			return fmt.Errorf("%w: in %q, %s", errMoved, name, strings.Join(moved, "; "))
		}
	}
	return nil
}

// unsent is a failure before consumption, which spends nothing.
type unsent struct{ error }

func (unsent) Is(target error) bool { return target == executors.ErrNotSent }

// keepPins carries what people were shown into a reissue. It reports false if
// policy now pins something that was not read then.
func (d *draft) keepPins(old *envelope.Action) bool {
	pinned, err := effect.DecodePinned(old.Pinned)
	d.action.Pinned = old.Pinned
	return err == nil && !slices.ContainsFunc(d.decision.Pins, func(pin policy.Pin) bool {
		was := pinned[pin.Name]
		return was.Read != string(pin.Read.Arguments) || was.Target != cmp.Or(pin.Read.Target, old.Target.Name) ||
			slices.ContainsFunc(pin.Fields, func(pointer string) bool { return was.Fields[pointer] == "" })
	})
}

// pinnedFields shows an action's pinned state on its card.
func pinnedFields(a *envelope.Action) ([]approvers.Field, error) {
	pinned, err := effect.DecodePinned(a.Pinned)
	var fields []approvers.Field
	for _, name := range pinned.Names() {
		pin := pinned[name]
		var lines []string
		for _, pointer := range pin.Pointers() {
			lines = append(lines, pointer+" = "+pin.Fields[pointer])
		}
		lines = append(lines, "read from "+pin.Target+": "+pin.Read)
		fields = append(fields, approvers.Field{Name: "Runs only while " + name + " is", Value: strings.Join(lines, "\n")})
	}
	return fields, err
}
