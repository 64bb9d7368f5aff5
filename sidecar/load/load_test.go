package load

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/countersign-dev/countersign/sidecar/config"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

const mib = 1 << 20

// A crowd is a limiter and the visits that a test made. They all leave at its end.
type crowd struct {
	*Limiter
	t      *testing.T
	visits []*Visit
}

func withCrowd(t *testing.T, edit func(*config.Limits), story func(*crowd)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c := &crowd{Limiter: New(), t: t}
		c.set(edit)
		story(c)
		time.Sleep(time.Minute)
		for _, v := range c.visits {
			v.Leave()
		}
		for agent := range c.Counts().Agents {
			c.uses(agent, Use{})
		}
	})
}

func (c *crowd) set(edit func(*config.Limits)) {
	limits, _ := config.Defaults()
	edit(&limits)
	c.Configure(limits, "", slog.New(slog.DiscardHandler))
}

func defaults(*config.Limits) {}

func (c *crowd) visit() *Visit {
	c.visits = append(c.visits, new(Visit))
	return c.visits[len(c.visits)-1]
}

func (c *crowd) enter(agent, target string) *Visit {
	c.t.Helper()
	v := c.visit()
	c.passes(c.Enter(c.t.Context(), v, agent, target))
	return v
}

func (c *crowd) holding(agent string, bytes int) *Visit {
	c.t.Helper()
	v := c.enter(agent, "")
	c.passes(v.HoldBody(bytes))
	return v
}

// meanwhile returns once the call has ended or queues.
func meanwhile(call func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	synctest.Wait()
	return result
}

func (c *crowd) queue(agent, target string) <-chan error {
	v := c.visit()
	return meanwhile(func() error { return c.Enter(c.t.Context(), v, agent, target) })
}

func (c *crowd) passes(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *crowd) refused(err error, why Reason) (retryAfter time.Duration) {
	c.t.Helper()
	problem, _ := errors.AsType[*wire.Problem](err)
	if problem == nil || problem.Next != reasons[why].next || problem.RetryAfter == 0 || c.Counts().Refusals[why] == 0 {
		c.t.Fatalf("want a refusal for %s, got %v", why, err)
	}
	return time.Duration(problem.RetryAfter) * time.Second
}

func (c *crowd) uses(agent string, want Use) {
	c.t.Helper()
	if got := c.Counts().Agents[agent]; got != want {
		c.t.Errorf("%s uses %+v, want %+v", agent, got, want)
	}
}

func TestAHungTargetsQueueIsBoundedAndTakesNothingFromOthers(t *testing.T) {
	withCrowd(t, func(l *config.Limits) { l.InProgress, l.PerTarget = 2, 1 }, func(c *crowd) {
		stuck := c.enter("bot", "hung")
		first, second := c.queue("bot", "hung"), c.queue("bot", "hung")
		start := time.Now()
		c.refused(<-c.queue("bot", "hung"), PerTarget)
		c.enter("bot", "well")
		c.passes(<-c.queue("rival", "hung"))
		if time.Since(start) > 0 {
			c.t.Error("one of them queued")
		}
		c.uses("bot", Use{InProgress: 2, Queued: 2})
		stuck.Leave()
		c.passes(<-first)
		c.refused(<-second, PerTarget)
		c.refused(<-c.queue("bot", "third"), InProgress)
	})
}

func TestACallerWhoLeavesTheQueueIsForgotten(t *testing.T) {
	withCrowd(t, func(l *config.Limits) { l.InProgress = 1 }, func(c *crowd) {
		c.enter("bot", "")
		ctx, leave := context.WithCancel(c.t.Context())
		v := c.visit()
		queued := meanwhile(func() error { return c.Enter(ctx, v, "bot", "") })
		if leave(); !errors.Is(<-queued, context.Canceled) {
			c.t.Error("it was not interrupted")
		}
		c.uses("bot", Use{InProgress: 1})
	})
}

func TestWaitersHoldNoPlaceAndNoMemory(t *testing.T) {
	withCrowd(t, func(l *config.Limits) { l.Waiting = 10_000 }, func(c *crowd) {
		for range 10_000 {
			c.passes(c.holding("bot", 10*mib).Wait())
		}
		c.uses("bot", Use{Waiting: 10_000})
		c.refused(c.enter("bot", "").Wait(), Waiting)
		c.passes(c.visits[0].Reach("api"))
		c.uses("bot", Use{InProgress: 2, Waiting: 9_999})
	})
}

func TestWorkThatOutlastsItsRequestKeepsItsPlace(t *testing.T) {
	withCrowd(t, defaults, func(c *crowd) {
		v := c.holding("bot", mib)
		Of(context.WithoutCancel(v)).Stay()
		v.DropBody()
		v.Leave()
		c.uses("bot", Use{InProgress: 1, Bytes: mib})
	})
}

func TestMemoryGoesFirstToTheAgentWithLeastAndNeverAllToOne(t *testing.T) {
	withCrowd(t, defaults, func(c *crowd) {
		const asBase64 = 10 * mib * 4 / 3
		first := c.holding("bot", asBase64)
		for range 3 {
			c.holding("bot", asBase64)
		}
		c.refused(c.enter("bot", "").HoldBody(asBase64), AgentMemory)
		c.holding("rival", 20*mib)

		bot, third := c.enter("bot", ""), c.enter("third", "")
		earlier := meanwhile(func() error { return bot.HoldBody(asBase64) })
		later := meanwhile(func() error { return third.HoldBody(asBase64) })
		c.holding("fourth", Small)
		first.Leave()
		c.passes(<-later)
		c.refused(<-earlier, Memory)
	})
}

func TestALonePayloadOfAnySizePassesAndLeavesRoom(t *testing.T) {
	withCrowd(t, defaults, func(c *crowd) {
		c.holding("bot", 500*mib)
		c.holding("rival", 20*mib)
	})
}

func TestASlowUploadGivesWayOnlyWhenAnotherAgentNeedsItsMemory(t *testing.T) {
	withCrowd(t, defaults, func(c *crowd) {
		stall := func(agent string) <-chan error {
			v := c.enter(agent, "")
			ctx, interrupt := context.WithTimeout(c.t.Context(), time.Minute)
			return meanwhile(func() error {
				return v.Upload(40*mib, func() (int, error) { <-ctx.Done(); return mib, nil }, interrupt)
			})
		}
		oldest, newest := stall("one"), stall("two")
		c.refused(c.enter("one", "").HoldBody(40*mib), AgentMemory)
		c.holding("third", 10*mib)
		c.refused(<-oldest, SlowUpload)
		c.passes(<-newest)
		c.uses("two", Use{InProgress: 1, Bytes: mib})
	})
}

func TestUnreadAnswersHoldUpOnlyTheirOwnAgent(t *testing.T) {
	withCrowd(t, defaults, func(c *crowd) {
		slow := c.enter("bot", "")
		slow.Owe(200 * mib)
		c.refused(<-c.queue("bot", "api"), AgentMemory)
		c.holding("rival", 20*mib)
		queued := c.queue("bot", "api")
		slow.Leave()
		c.passes(<-queued)
	})
}

func TestNewLimitsApplyToWhatIsUnderWay(t *testing.T) {
	hourly := config.Rate{Count: 2, Per: time.Hour}
	withCrowd(t, func(l *config.Limits) { l.InProgress, l.Rate = 1, hourly }, func(c *crowd) {
		v := c.enter("bot", "")
		c.passes(errors.Join(v.Propose(), v.Propose(), c.enter("rival", "").Propose()))
		queued := c.queue("bot", "")
		c.set(func(l *config.Limits) { l.InProgress, l.Rate = 2, hourly })
		c.passes(<-queued)
		time.Sleep(c.refused(v.Propose(), Rate))
		c.passes(v.Propose())
		c.refused(v.Propose(), Rate)
	})
}

func TestNamesOfTargetsCannotFillMemory(t *testing.T) {
	withCrowd(t, defaults, func(c *crowd) {
		for i := range 3 * idleLanes {
			c.enter("bot", fmt.Sprint(i)).Leave()
		}
		if lanes := len(c.agents["bot"].lanes); lanes > idleLanes {
			c.t.Errorf("%d lanes are kept", lanes)
		}
	})
}

func TestWithRoomAVisitAllocatesNothing(t *testing.T) {
	l, v, ctx := New(), new(Visit), t.Context()
	limits, _ := config.Defaults()
	limits.Rate, limits.DiskReserve = config.Rate{Count: 1e6, Per: time.Second}, 1
	l.Configure(limits, t.TempDir(), slog.New(slog.DiscardHandler))
	allocations := testing.AllocsPerRun(1000, func() {
		if l.Enter(ctx, v, "bot", "") != nil || v.Propose() != nil || Of(v).Reach("api") != nil || v.HoldBody(mib) != nil {
			t.Fatal("refused")
		}
		v.Leave()
	})
	if allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}
