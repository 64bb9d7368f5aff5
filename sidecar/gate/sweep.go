package gate

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/countersign-dev/countersign/sidecar/ledger"
	"github.com/countersign-dev/countersign/sidecar/record"
)

const (
	sweepEvery = 100 * time.Millisecond
	trimEvery  = time.Hour
	headStart  = time.Second
)

func (g *Gate) settleAll(ctx context.Context, indexes ...string) (unusable error) {
	for _, index := range indexes {
		err := g.walk(ctx, index, "", func(id string) error {
			_, err := g.current(ctx, id)
			return err
		})
		if err != nil && !onlySkipped(err) {
			return err
		}
		unusable = cmp.Or(unusable, err)
	}
	return unusable
}

func (g *Gate) settleRunning(ctx context.Context) error {
	return g.settleAll(ctx, stateIndex(false, record.Running), stateIndex(true, record.Running))
}

func (g *Gate) reviewWaiting() {
	select {
	case g.reviewDue <- struct{}{}:
	default:
	}
}

// keepReviewing goes through the open actions at start, and when a policy, a
// generation or the ledger has gone.
func (g *Gate) keepReviewing(ctx context.Context) {
	for delay := time.Second; ; {
		var retry <-chan time.Time
		// What is left to peers that might still be there needs another look.
		unsure := g.blind()
		err := g.settleAll(ctx, stateIndex(false, record.Running), stateIndex(true, record.Running), stateIndex(true, record.Approved), stateIndex(true, record.Pending))
		if !onlySkipped(err) || unsure {
			delay = time.Second
		}
		if err != nil || unsure {
			retry = time.After(delay)
			// A key that stays damaged must not cost a pass a second.
			delay = min(2*delay, time.Minute)
		}
		select {
		case <-g.reviewDue:
		case <-retry:
		case <-ctx.Done():
			return
		}
	}
}

// sweep attends to actions as they fall due.
func (g *Gate) sweep(ctx context.Context) {
	var trimmed time.Time
	var trouble spell
	approved, stop := g.ledger.Watch(dueIndex)
	defer stop()
	every := sweepEvery
	if !g.runs() {
		every = time.Second
	}
	for overdue := time.Now(); pauseUnless(ctx, every, approved); {
		err := g.walk(ctx, dueIndex, dueMember(g.now()+1, ""), func(member string) error { return g.attend(ctx, member) })
		if (err == nil || onlySkipped(err)) && time.Since(overdue) >= time.Second {
			overdue, err = time.Now(), cmp.Or(g.settleOverdue(ctx), err)
		}
		if (err == nil || onlySkipped(err)) && g.runs() && g.clock().Sub(trimmed) >= trimEvery {
			trimmed = g.clock()
			err = cmp.Or(g.trim(ctx), err)
		}
		if ctx.Err() == nil {
			trouble.note(g.log, g.clock(), err)
		}
		if err != nil && !onlySkipped(err) {
			pause(ctx, time.Second)
		}
	}
}

// dueEntry is the action's member of the index of due times, or "". A running
// automatic action has none, since it nearly always ends within moments.
func (h *held) dueEntry() string {
	if h.State == record.Running && !h.Asked() {
		return ""
	}
	return dueMember(h.Due(), h.id())
}

// settleOverdue looks at the automatic actions that have run for so long that their time may be up.
func (g *Gate) settleOverdue(ctx context.Context) error {
	index := stateIndex(false, record.Running)
	return g.walk(ctx, index, timePrefix(g.clock().Add(-sendWindow)), func(id string) error {
		_, err := g.current(ctx, id)
		if err == nil || mayPass(ctx, err) {
			return err
		}
		return errors.Join(err, g.strike(ctx, index, id))
	})
}

// A spell is a run of failed sweeps. It is logged when it begins, once a minute, and when it ends.
type spell struct{ began, logged time.Time }

func (s *spell) note(log *slog.Logger, now time.Time, err error) {
	switch ongoing := !s.began.IsZero(); {
	case err == nil && ongoing:
		log.Info("the ledger is back", "after", now.Sub(s.began).Round(time.Second))
		*s = spell{}
	case err != nil && now.Sub(s.logged) >= time.Minute:
		message := "the ledger cannot be used, so waiting actions stand still"
		if errors.Is(err, ledger.ErrDamaged) {
			message = "a key of the ledger cannot be used, so what needs it stands still; repair or delete it"
		}
		log.Error(message, "error", err)
		if s.logged = now; !ongoing {
			s.began = now
		}
	}
}

func (g *Gate) attend(ctx context.Context, member string) error {
	h, err := g.current(ctx, idOfDue(member))
	if mayPass(ctx, err) {
		return err
	}
	if err == nil && h.dueEntry() == member {
		g.checkSoon(h)
		// Every replica hears of an approval. If all tried at once, each would connect and fetch a credential.
		if !g.shared || h.Proposal.Terms.Proposer == g.instance || g.now() >= h.TryAt.Add(headStart) {
			g.runSoon(h)
		}
		return nil
	}
	return errors.Join(err, g.strike(ctx, dueIndex, member))
}

// mayPass reports whether a failure says nothing about the record.
func mayPass(ctx context.Context, err error) bool {
	return errors.Is(err, ledger.ErrUnavailable) || overtaken(err) || ctx.Err() != nil
}

// strike is for a member whose record is gone or damaged, which no transition would ever remove.
func (g *Gate) strike(ctx context.Context, index, member string) error {
	batch := ledger.NewBatch()
	batch.Remove(index, member)
	return g.commit(ctx, batch)
}

// trim drops from the lists the finished actions that are too old to be kept.
func (g *Gate) trim(ctx context.Context) (unusable error) {
	batch, oldest := ledger.NewBatch(), timePrefix(g.clock().Add(-g.times.Keep))
	indexes := []string{cardsIndex, unresolvedIndex}
	for _, state := range record.States() {
		if state.Over() {
			indexes = append(indexes, stateIndex(false, state), stateIndex(true, state))
		}
	}
	for _, index := range indexes {
		old, err := g.ledger.Range(ctx, index, ledger.Span{Before: oldest, Limit: 1})
		if err != nil {
			if unusable = blame(ctx, g.ledger, index, err); !onlySkipped(unusable) {
				return unusable
			}
		}
		if len(old) > 0 {
			batch.Trim(index, oldest)
		}
	}
	return cmp.Or(g.commit(ctx, batch), unusable)
}
