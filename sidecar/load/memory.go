package load

import "time"

// Small is the size up to which a body or a result is bounded by the count of requests alone.
const Small = 32 << 10

const (
	// memoryPatience is how long a request queues for memory.
	memoryPatience = 5 * time.Second
	// uploadGrace is how long an upload may take before it must give way to another agent's.
	uploadGrace = 2 * time.Second
	cutEvery    = 250 * time.Millisecond
)

// share is the most memory that one agent takes from the others.
func (l *Limiter) share() int { return l.limits.Memory / 10 * 7 }

// set changes one of the visit's two counts of bytes.
func (v *Visit) set(use *int, bytes int) {
	if bytes <= Small {
		bytes = 0
	}
	v.agent.held += bytes - *use
	if use == &v.answer {
		v.agent.answers += bytes - *use
	}
	*use = bytes
}

// inShare lets a lone request of any size pass, so that no payload within its limit is refused for good.
func (l *Limiter) inShare(v *Visit, bytes int) bool {
	held := v.agent.held
	return held+bytes <= l.share() || held == v.body+v.answer
}

// lack returns how many bytes the sidecar is short of, if the agent is to have more.
func (l *Limiter) lack(wanting *agent, bytes int) int {
	used := 0
	for _, a := range l.agents {
		held := a.held
		if a == wanting {
			held += bytes
		}
		used += min(held, l.share())
	}
	return used - l.limits.Memory
}

// grantMemory serves first the agent that holds least, and lets no other pass it.
func (l *Limiter) grantMemory() {
	for {
		var next *claim
		for _, c := range l.hungry {
			if l.inShare(c.visit, c.bytes) && (next == nil || c.visit.agent.held < next.visit.agent.held) {
				next = c
			}
		}
		if next == nil || l.lack(next.visit.agent, next.bytes) > 0 {
			return
		}
		next.visit.set(next.use, next.bytes)
		l.hungry = without(l.hungry, next)
		close(next.granted)
	}
}

// take sets a count at once if that is less, or there is room that nobody queues for. Otherwise it leaves it 0.
func (l *Limiter) take(v *Visit, use *int, bytes int) bool {
	if bytes > max(*use, Small) {
		v.set(use, 0)
		l.grant(v.agent)
		if !l.inShare(v, bytes) || l.lack(v.agent, bytes) > 0 {
			return false
		}
		for _, c := range l.hungry {
			if l.inShare(c.visit, c.bytes) {
				return false
			}
		}
	}
	v.set(use, bytes)
	l.grant(v.agent)
	return true
}

func (l *Limiter) hold(v *Visit, use *int, bytes int) error {
	if l.take(v, use, bytes) {
		return nil
	}
	c := &claim{visit: v, bytes: bytes, use: use, granted: make(chan struct{})}
	l.hungry = append(l.hungry, c)
	l.grantMemory()
	for until := time.Now().Add(memoryPatience); v.Err() == nil && time.Now().Before(until); {
		if l.await(c, cutEvery) {
			return nil
		}
		l.cutSlowUploads(c)
	}
	l.hungry = without(l.hungry, c)
	defer l.grantMemory()
	if err := v.Err(); err != nil {
		return err
	}
	return l.refuseMemory(v, bytes)
}

func (l *Limiter) refuseMemory(v *Visit, bytes int) error {
	if !l.inShare(v, bytes) {
		return l.refuse(AgentMemory, "agent %s has %d bytes of requests and answers under way", v.agent.name, v.agent.held)
	}
	return l.refuse(Memory, "the sidecar has no memory to spare for %d bytes", bytes)
}

// HoldBody waits for room for a payload of this size, in place of any before. Less never fails.
func (v *Visit) HoldBody(bytes int) error {
	l := v.lock()
	if l == nil {
		return nil
	}
	defer l.mu.Unlock()
	return l.hold(v, &v.body, bytes)
}

// DropBody gives up the payload's memory, unless work that stays still has the payload.
func (v *Visit) DropBody() {
	if l := v.lock(); l != nil {
		defer l.mu.Unlock()
		if v.users == 1 {
			l.take(v, &v.body, 0)
		}
	}
}

// HasLargeBody reports whether the visit holds memory for a payload.
func (v *Visit) HasLargeBody() bool {
	l := v.lock()
	if l == nil {
		return false
	}
	defer l.mu.Unlock()
	return v.body > 0
}

// HoldAnswer is [Visit.HoldBody] for a result.
func (v *Visit) HoldAnswer(bytes int) error {
	l := v.lock()
	if l == nil {
		return nil
	}
	defer l.mu.Unlock()
	return l.hold(v, &v.answer, bytes)
}

// TryAnswer is [Visit.HoldAnswer] without the wait.
func (v *Visit) TryAnswer(bytes int) bool {
	l := v.lock()
	if l == nil {
		return true
	}
	defer l.mu.Unlock()
	return l.take(v, &v.answer, bytes)
}

// Owe counts a result that must be given whether or not there is room. It can hold up only its own agent.
func (v *Visit) Owe(bytes int) {
	if bytes <= Small {
		return
	}
	if l := v.lock(); l != nil {
		defer l.mu.Unlock()
		v.set(&v.answer, max(bytes, v.answer))
	}
}

// An upload is a body that has its memory and is still arriving.
type upload struct {
	visit     *Visit
	began     time.Time
	interrupt func()
	cut       bool
}

// Upload holds memory for a body of at most size bytes, and calls read, which
// returns its real size. interrupt makes read fail, and must not block.
func (v *Visit) Upload(size int, read func() (int, error), interrupt func()) error {
	l := v.lock()
	if l == nil {
		_, err := read()
		return err
	}
	defer l.mu.Unlock()
	if err := l.hold(v, &v.body, size); err != nil {
		return err
	}
	u := &upload{visit: v, began: time.Now(), interrupt: interrupt}
	l.uploads = append(l.uploads, u)
	size, err := func() (int, error) {
		l.mu.Unlock()
		defer l.mu.Lock()
		return read()
	}()
	l.uploads = without(l.uploads, u)
	if u.cut {
		err = l.refuse(SlowUpload, "the body was still arriving after %s, when another agent needed its memory", uploadGrace)
	}
	if err != nil {
		size = 0
	}
	v.set(&v.body, size)
	l.grantMemory()
	return err
}

// cutSlowUploads frees what a claim lacks from other agents' uploads, the oldest first.
func (l *Limiter) cutSlowUploads(c *claim) {
	if !l.inShare(c.visit, c.bytes) {
		return
	}
	lack := l.lack(c.visit.agent, c.bytes)
	for _, u := range l.uploads {
		if lack <= 0 || time.Since(u.began) < uploadGrace {
			return
		}
		if u.visit.agent != c.visit.agent {
			lack -= u.visit.body
			u.cut = true
			u.interrupt()
		}
	}
}
