package gate

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/policy"
)

// A budget is counted in overlapping windows, each one step longer than the
// period. Every stretch as long as the period lies inside one of them, so the
// limit holds at any moment with counter guards alone, and no read can be
// overtaken. The price is that a charge counts for up to one step too long.
const budgetSteps = 12

type window struct {
	key string
	end envelope.Timestamp
}

// windowsAt returns the windows that hold now, the fullest first.
func windowsAt(now envelope.Timestamp, actor string, b policy.Budget) []window {
	step := envelope.Timestamp((b.Per.Milliseconds() + budgetSteps - 1) / budgetSteps)
	name := fingerprint(actor, b.Name, b.Per.String())
	windows := make([]window, 0, budgetSteps+1)
	for first := now/step - budgetSteps; first <= now/step; first++ {
		windows = append(windows, window{budgetKey(name, int64(first)), (first + budgetSteps + 1) * step})
	}
	return windows
}

// charge takes the action's amounts from its budgets, or fails the batch.
func (c *change) charge(budgets []policy.Budget) {
	// Lets a replica whose clock is behind still find the counter.
	const skew = time.Minute
	for _, b := range budgets {
		for _, w := range windowsAt(c.now, c.Proposal.Actor, b) {
			c.batch.Add(w.key, b.Amount, b.Limit, w.end.Time().Sub(c.now.Time())+skew)
		}
	}
}

// askBeyondBudgets takes an allowed action to people if it does not fit its budgets.
func (g *Gate) askBeyondBudgets(ctx context.Context, d *draft) error {
	if d.decision.Verdict != policy.Allow {
		return nil
	}
	var asks []envelope.Ask
	for _, b := range d.decision.Budgets {
		var used int64
		// A replica whose clock is ahead has stopped charging the oldest window.
		for _, w := range windowsAt(g.now(), d.action.Actor, b)[:2] {
			entry, err := g.ledger.Get(ctx, w.key)
			if err != nil {
				return err
			}
			charged, _ := strconv.ParseInt(string(entry.Value), 10, 64) // an absent counter is 0
			used = max(used, charged)
		}
		if b.Amount > 0 && used > b.Limit-b.Amount {
			b.Beyond.Reason = fmt.Sprintf(overBudget+"%q: %d of %d used in %s, and this needs %d", b.Name, used, b.Limit, shortDuration(b.Per), b.Amount)
			asks = append(asks, b.Beyond)
		}
	}
	if len(asks) > 0 {
		d.neverAutomatic(asks...)
	}
	return nil
}

// askForUnmeasured keeps an agent from avoiding a budget's own approvers by adding a doubt.
func (d *draft) askForUnmeasured() {
	for _, b := range d.unmeasured {
		if b.Beyond.Group != policy.DefaultGroup || b.Beyond.Quorum > 1 {
			b.Beyond.Reason = fmt.Sprintf("it may not fit budget %q", b.Name)
			d.add(policy.Decision{Verdict: policy.Ask, Asks: []envelope.Ask{b.Beyond}})
		}
	}
}

func shortDuration(d time.Duration) string {
	switch {
	case d%time.Hour == 0:
		return fmt.Sprintf("%dh", d/time.Hour)
	case d%time.Minute == 0:
		return fmt.Sprintf("%dm", d/time.Minute)
	}
	return d.String()
}
