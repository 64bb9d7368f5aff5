package load

import (
	"context"
	"slices"
	"strings"
	"time"
)

const (
	// placePatience is how long a request queues for a place.
	placePatience = time.Second
	// idleLanes is how many unused lanes an agent keeps. It can name any target.
	idleLanes = 256
)

// A Visit is one request's hold on its agent's limits, and that request's context.
// Work that no door asked for has a nil visit, which always has room.
type Visit struct {
	context.Context //nolint:containedctx // it is one
	limiter         *Limiter
	agent           *agent

	// The rest is guarded by the limiter's lock.
	users int
	// lane is set while the request is in progress.
	lane         *lane
	waits        bool
	body, answer int
}

// A lane has an agent's requests to one target, or those whose target is not yet known.
type lane struct {
	target          string
	running, queued int
}

type visitKey struct{}

// Value implements [context.Context].
func (v *Visit) Value(key any) any {
	if key == (visitKey{}) {
		return v
	}
	return v.Context.Value(key)
}

// Of returns the visit that ctx derives from, or nil.
func Of(ctx context.Context) *Visit {
	v, _ := ctx.Value(visitKey{}).(*Visit)
	return v
}

// Enter makes v a request in progress, to a target that may be "". The caller
// supplies v, so that it can be part of something else. It calls [Visit.Leave] in any case.
func (l *Limiter) Enter(ctx context.Context, v *Visit, agent, target string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	*v = Visit{Context: ctx, limiter: l, agent: l.agent(agent), users: 1}
	return l.place(v, target)
}

// Stay keeps the visit until one more [Visit.Leave], for work that may outlast its request.
func (v *Visit) Stay() {
	if l := v.lock(); l != nil {
		defer l.mu.Unlock()
		v.users++
	}
}

// Leave gives up everything that the visit holds.
func (v *Visit) Leave() {
	if l := v.lock(); l != nil {
		defer l.mu.Unlock()
		if v.users--; v.users == 0 {
			v.vacate()
			v.set(&v.body, 0)
			v.set(&v.answer, 0)
			l.grant(v.agent)
		}
	}
}

// lock returns nil, without the lock, for a visit that is nil or over.
func (v *Visit) lock() *Limiter {
	if v == nil || v.limiter == nil {
		return nil
	}
	if v.limiter.mu.Lock(); v.users == 0 {
		v.limiter.mu.Unlock()
		return nil
	}
	return v.limiter
}

// Reach makes the visit a request in progress to a target.
func (v *Visit) Reach(target string) error {
	l := v.lock()
	if l == nil {
		return nil
	}
	defer l.mu.Unlock()
	return l.place(v, target)
}

// Wait makes the visit one that waits: it gives up its place and its body's memory.
func (v *Visit) Wait() error {
	l := v.lock()
	if l == nil {
		return nil
	}
	defer l.mu.Unlock()
	a := v.agent
	if !v.waits && a.waiting >= l.limits.Waiting {
		return l.refuse(Waiting, "agent %s has %d calls waiting", a.name, a.waiting)
	}
	v.vacate()
	v.waits = true
	a.waiting++
	v.set(&v.body, 0)
	l.grant(a)
	return nil
}

// StandAside gives up the visit's place and keeps its memory, for a request whose parts each make a visit.
func (v *Visit) StandAside() {
	if l := v.lock(); l != nil {
		defer l.mu.Unlock()
		v.vacate()
		l.grantPlaces(v.agent)
	}
}

func (l *Limiter) grant(a *agent) {
	l.grantPlaces(a)
	l.grantMemory()
}

// place holds no place while it queues, so that a hung target's queue takes none from other targets.
func (l *Limiter) place(v *Visit, target string) error {
	if v.lane != nil && v.lane.target == target {
		return nil
	}
	a := v.agent
	v.vacate()
	into := a.lanes[target]
	if into == nil {
		into = &lane{target: strings.Clone(target)}
		a.lanes[into.target] = into
	}
	if l.hasPlace(a, into) {
		v.occupy(into)
		return nil
	}
	defer a.forget(into)
	if l.grantPlaces(a); into.queued < l.limits.InProgress {
		c := &claim{visit: v, lane: into, granted: make(chan struct{})}
		a.queue = append(a.queue, c)
		into.queued++
		if l.await(c, placePatience) {
			return nil
		}
		into.queued--
		a.queue = without(a.queue, c)
	}
	switch {
	case v.Err() != nil:
		return v.Err()
	case target != "" && into.running >= l.limits.PerTarget:
		return l.refuse(PerTarget, "agent %s has %d requests to %s in progress", a.name, into.running, target)
	case a.answers > l.share():
		return l.refuse(AgentMemory, "agent %s has %d bytes of answers that it has not read", a.name, a.answers)
	}
	return l.refuse(InProgress, "agent %s has %d requests in progress", a.name, a.running)
}

// hasPlace counts unread answers too, since their size was not known when they were admitted.
func (l *Limiter) hasPlace(a *agent, in *lane) bool {
	return a.running < l.limits.InProgress && (in.target == "" || in.running < l.limits.PerTarget) && a.answers <= l.share()
}

func (l *Limiter) grantPlaces(a *agent) {
	a.queue = slices.DeleteFunc(a.queue, func(c *claim) bool {
		if !l.hasPlace(a, c.lane) {
			return false
		}
		c.lane.queued--
		c.visit.occupy(c.lane)
		close(c.granted)
		return true
	})
}

func (v *Visit) occupy(in *lane) {
	v.lane = in
	in.running++
	v.agent.running++
}

func (v *Visit) vacate() {
	a := v.agent
	if v.lane != nil {
		v.lane.running--
		a.running--
		a.forget(v.lane)
	}
	if v.waits {
		a.waiting--
	}
	v.lane, v.waits = nil, false
}

func (a *agent) forget(unused *lane) {
	if len(a.lanes) > idleLanes && unused.running+unused.queued == 0 {
		delete(a.lanes, unused.target)
	}
}

func without[T comparable](all []T, one T) []T {
	return slices.DeleteFunc(all, func(other T) bool { return other == one })
}
