// Package load bounds what each agent can make the sidecar hold.
//   - Each limit is an agent's own but that on memory, which no agent can fill alone.
//   - A request without room queues briefly, and is then refused.
//   - Where there is room, taking it costs a lock and nothing more.
//
// docs/limits.md describes the limits.
package load

import (
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/countersign-dev/countersign/sidecar/config"
)

// A Limiter is safe for concurrent use.
type Limiter struct {
	disk disk

	mu     sync.Mutex
	limits config.Limits
	agents map[string]*agent
	// hungry are the claims for memory, and uploads the visits that are filling theirs, both oldest first.
	hungry   []*claim
	uploads  []*upload
	refusals [len(reasons)]uint64
}

// An agent is the use that one makes of its limits.
type agent struct {
	name                      string
	running, waiting, streams int
	// held is in bytes, and includes answers.
	held, answers int
	lanes         map[string]*lane
	// queue has the claims for a place, oldest first.
	queue []*claim
	rate  *rate.Limiter
}

// New returns a limiter that admits nothing until [Limiter.Configure].
func New() *Limiter { return &Limiter{agents: map[string]*agent{}} }

// Configure puts limits in force, and keeps count of what is under way. data is
// the embedded ledger's folder, or "".
func (l *Limiter) Configure(limits config.Limits, data string, log *slog.Logger) {
	l.disk.watch(data, limits.DiskReserve, log)
	l.mu.Lock()
	defer l.mu.Unlock()
	old := l.limits
	l.limits = limits
	for _, a := range l.agents {
		if limits.Rate != old.Rate {
			a.rate = newRate(limits.Rate)
		}
		l.grantPlaces(a)
	}
	l.grantMemory()
}

func newRate(r config.Rate) *rate.Limiter {
	if r.Count == 0 {
		return nil
	}
	return rate.NewLimiter(rate.Limit(float64(r.Count)/r.Per.Seconds()), r.Count)
}

func (l *Limiter) agent(name string) *agent {
	a := l.agents[name]
	if a == nil {
		a = &agent{name: name, lanes: map[string]*lane{}, rate: newRate(l.limits.Rate)}
		l.agents[name] = a
	}
	return a
}

// OpenStream counts a tunnel or a stream of notifications until done, which may be called again.
func (l *Limiter) OpenStream(agent string) (done func(), _ error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.agent(agent)
	if a.streams >= l.limits.Streams {
		return nil, l.refuse(Streams, "agent %s has %d tunnels and MCP streams open", a.name, a.streams)
	}
	a.streams++
	return sync.OnceFunc(func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		a.streams--
	}), nil
}

// Propose counts a proposal against the agent's rate, and refuses it if the disk is nearly full.
func (v *Visit) Propose() error {
	l := v.limiter
	full := l.disk.full()
	l.mu.Lock()
	defer l.mu.Unlock()
	if full {
		return l.refuse(Disk, "the disk that holds the ledger is nearly full")
	}
	if pace := v.agent.rate; pace != nil && !pace.Allow() {
		problem := l.refuse(Rate, "agent %s has made more than %d proposals in %s", v.agent.name, l.limits.Rate.Count, l.limits.Rate.Per)
		problem.RetryAfter = 1 + int((1-pace.Tokens())/float64(pace.Limit()))
		return problem
	}
	return nil
}

// Counts are a limiter's state at one moment.
type Counts struct {
	// Agents has those that have called.
	Agents map[string]Use
	// Refusals has every reason, with its count since the process started.
	Refusals map[Reason]uint64
}

// Use is what one agent has under way.
type Use struct {
	InProgress, Queued, Waiting, Streams int
	// Bytes are of bodies and results larger than [Small].
	Bytes int
}

// Counts returns a copy of the state.
func (l *Limiter) Counts() Counts {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := Counts{map[string]Use{}, map[Reason]uint64{}}
	for name, a := range l.agents {
		c.Agents[name] = Use{InProgress: a.running, Queued: len(a.queue), Waiting: a.waiting, Streams: a.streams, Bytes: a.held}
	}
	for _, waiting := range l.hungry {
		use := c.Agents[waiting.visit.agent.name]
		use.Queued++
		c.Agents[waiting.visit.agent.name] = use
	}
	for reason, count := range l.refusals {
		c.Refusals[Reason(reason)] = count
	}
	return c
}

// A claim is a visit's wait for a place in a lane, or for bytes of memory.
type claim struct {
	visit *Visit
	lane  *lane
	bytes int
	// use is the visit's count that the bytes go to.
	use     *int
	granted chan struct{}
}

// await is called with the lock, and gives it up meanwhile. It reports whether the claim was granted.
func (l *Limiter) await(c *claim, patience time.Duration) bool {
	l.mu.Unlock()
	timer := time.NewTimer(patience)
	select {
	case <-c.granted:
	case <-timer.C:
	case <-c.visit.Done():
	}
	timer.Stop()
	l.mu.Lock()
	select {
	case <-c.granted:
		return true
	default:
		return false
	}
}
