package chaos

import (
	"encoding/json/v2"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/sidecar/record"
)

// audit waits for every stored action to end, and holds the records against what
// the target received. It reads Redis itself, since asking a sidecar would settle them.
func (w *world) audit() {
	records := w.stored()
	open := func(r *record.Record) bool { return !r.State.Over() }
	for deadline := time.Now().Add(rig.Patience); slices.ContainsFunc(records, open); records = w.stored() {
		if time.Now().After(deadline) {
			r := records[slices.IndexFunc(records, open)]
			w.book.object("action %s is still %s: %+v", r.Proposal.ID, r.State, r.Claims)
			return
		}
		time.Sleep(time.Second)
	}

	consumed, unknown := make(map[*job]int), make(map[*job][]*record.Record)
	lastRun := make(map[*job]string)
	for _, r := range records {
		j := w.jobOf(r)
		if r.State.Consumed() {
			consumed[j]++
			lastRun[j] = max(lastRun[j], r.Proposal.ID)
		}
		if r.State == record.Unknown {
			unknown[j] = append(unknown[j], r)
		}
		if !j.plan.asked() || j.followed == r.Proposal.ID {
			j.hear(report{r.Proposal.ID, r.State, r.Proposal.Digest, r.Proposal.MayHaveRun})
		}
	}
	losses := w.book.lossesBegun.Load()
	for _, j := range w.book.all() {
		j.note(func() {
			if j.lossesBefore == losses && j.runs > consumed[j] {
				w.book.object("job %d ran %d times, and the ledger has %d records of that", j.number, j.runs, consumed[j])
			}
			// Without a key, only a loss or a crash between a stored outcome and its answer lets a retry run.
			if j.plan.asked() || j.key != "" || j.runs == 0 || j.lossesBy > j.lossesBefore {
				return
			}
			if j.runs > 1+j.unanswered {
				w.book.object("job %d ran %d times, though only %d of its proposals went unanswered", j.number, j.runs, j.unanswered)
			}
			earlier := slices.DeleteFunc(unknown[j], func(r *record.Record) bool { return r.Proposal.ID >= lastRun[j] })
			// A sidecar that could not confirm its claim has sent nothing, even if a long outage keeps it from recording that.
			if len(earlier) > j.unconfirmed {
				w.book.object("job %d was sent as %s without a person, after an attempt that ended unknown: %+v", j.number, lastRun[j], earlier[0].Claims)
			}
		})
	}
}

func (w *world) stored() []*record.Record {
	const versionSize = 8
	redis, ctx := w.master().Client(), w.t.Context()
	keys, err := redis.Keys(ctx, keyPrefix+"k:action/*").Result()
	check(w.t, err)
	var records []*record.Record
	for some := range slices.Chunk(keys, 500) {
		values, err := redis.MGet(ctx, some...).Result()
		check(w.t, err)
		for _, value := range values {
			r, err := record.Decode([]byte(value.(string)[versionSize:]))
			check(w.t, err)
			records = append(records, r)
		}
	}
	return records
}

func (w *world) jobOf(r *record.Record) *job {
	var action struct {
		Arguments struct {
			Path string `json:"path"`
		} `json:"arguments"`
	}
	check(w.t, json.Unmarshal(r.Action, &action))
	number, err := strconv.Atoi(path.Base(action.Arguments.Path))
	check(w.t, err)
	return w.book.job(number)
}

// figures count jobs by what became of them.
type figures struct {
	Actions, Asked         int
	RanAutomatic, RanAsked int
	ReportedNotRun         int
	// These ran again, as the design allows.
	ApprovedAgainAfterMayHaveRun, KeyLost, ProposedAgainWithoutKey int
}

func (b *book) figures() (f figures) {
	count := func(n *int, holds bool) {
		if holds {
			*n++
		}
	}
	for _, j := range b.all() {
		j.note(func() {
			asked := j.plan.asked()
			count(&f.Actions, j.proposals > 0)
			count(&f.Asked, asked && j.proposals > 0)
			count(&f.RanAutomatic, !asked && j.runs > 0)
			count(&f.RanAsked, asked && j.runs > 0)
			count(&f.ReportedNotRun, len(j.notRun) > 0)
			count(&f.ApprovedAgainAfterMayHaveRun, asked && j.runs > 1)
			count(&f.KeyLost, !asked && j.key != "" && j.runs > 1)
			count(&f.ProposedAgainWithoutKey, !asked && j.key == "" && j.runs > 1)
		})
	}
	return f
}
