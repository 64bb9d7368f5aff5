package audit

import (
	"encoding/json/v2"
	"iter"
	"maps"
	"slices"

	"github.com/countersign-dev/countersign/sidecar/record"
)

// An Action is one decision by policy, and what followed it.
type Action struct {
	// Decision has the action's document.
	Decision record.AuditEntry
	// Payload is nil if the action has none, or the source does not hold it.
	Payload []byte
	// Later are the claims that followed, through the outcome if the source has it.
	Later []record.AuditEntry
}

// Actions yields each decided action once it has ended or was reissued, and
// last those still open. It holds only the open ones in memory. It checks no
// signature: [Verify] does.
func (s *Source) Actions() iter.Seq2[*Action, error] {
	return func(yield func(*Action, error) bool) {
		open := make(map[string]*Action)
		for line, err := range s.records() {
			if err != nil {
				yield(nil, err)
				return
			}
			var claim record.AuditEntry
			if json.Unmarshal(line.Record, &claim) != nil || claim.ID == "" {
				continue
			}
			var done *Action
			if action := open[claim.ID]; claim.Action != nil {
				done, open[claim.ID] = action, &Action{Decision: claim, Payload: line.Payload}
			} else if action != nil {
				if action.Later = append(action.Later, claim); claim.Kind == record.OutcomeClaim {
					done = action
					delete(open, claim.ID)
				}
			}
			if done != nil && !yield(done, nil) {
				return
			}
		}
		for _, id := range slices.Sorted(maps.Keys(open)) {
			if !yield(open[id], nil) {
				return
			}
		}
	}
}

// records yields the lines of records, less those that an archive file repeats or leaves unsealed.
func (s *Source) records() iter.Seq2[placed, error] {
	return func(yield func(placed, error) bool) {
		var origin string
		var last Cursor
		var waiting []placed
		for line, err := range s.boundedLines() {
			switch {
			case err != nil:
				yield(line, err)
			case line.Start != nil:
				origin, waiting = line.Start.Origin, nil
			case line.sealed() != nil && s.folder:
				waiting = append(waiting, line)
			case line.sealed() != nil:
				if !yield(line, nil) {
					return
				}
			case line.Checkpoint != "":
				for _, l := range waiting {
					if at := cursorAt(origin, l.Index); at > last {
						if last = at; !yield(l, nil) {
							return
						}
					}
				}
				waiting = waiting[:0]
			}
		}
	}
}
