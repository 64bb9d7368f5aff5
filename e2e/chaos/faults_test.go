package chaos

import (
	"maps"
	"slices"
	"syscall"
	"time"

	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/sidecar/record"
)

// A fault returns only once it has happened, and all that it broke is running again.
type fault struct {
	name   string
	inject func(*world)
}

var (
	claim = logs(`"result":"consumed"`)

	// lifeWrites take an action from its proposal to its outcome.
	lifeWrites = map[string]write{
		"a proposal":          logs(`"result":"ask"`),
		"a vote":              logs(`"kind":"vote"`),
		"an automatic claim":  claim.and(touches("i:auto/running")),
		"an approval's claim": claim.and(touches("i:asked/running")),
		"an outcome":          logs(`"result":"executed"`),
	}
	// otherWrites happen by themselves under load.
	otherWrites = map[string]write{
		"a denial":             logs(`"result":"denied"`),
		"a withdrawal":         logs(`"result":"withdrawn"`),
		"an expiry":            logs(`"result":"expired"`),
		"a hand-over":          touches("k:intent/").but(logs()),
		"a heartbeat":          touches("k:replica/").but(logs()),
		"a registration":       touches("k:deployment/"),
		"a checkpoint":         touches("k:audit/head"),
		"the archive's cursor": touches("k:archive/cursor").but(touches("k:archive/lease")),
	}
	// recoveryWrites follow a restart of Redis.
	recoveryWrites = map[string]write{
		"a reissue":            logs(`"result":"ask"`, "reissued: "),
		"a verdict of unknown": logs(`"result":"unknown"`),
	}
)

const (
	// nap outlasts a call to Redis.
	nap = 1200 * time.Millisecond
	// coma outlasts a heartbeat, and the time in which a claim may be sent.
	coma = 10500 * time.Millisecond
)

var (
	flush          = fault{"Redis flushed", (*world).flush}
	restore        = fault{"Redis restored from an older snapshot", (*world).restore}
	putBackAtClaim = fault{"a record put back under a second claim", (*world).putBackAtClaim}
)

// standaloneFaults leaves out the flush, with which a round begins.
func standaloneFaults() []fault {
	faults := []fault{
		restore, putBackAtClaim,
		{"Redis restarted", func(w *world) { w.redis.Restart() }},
		{"Redis frozen", func(w *world) { w.redis.Freeze(); time.Sleep(nap); w.redis.Thaw() }},
		{"a record put back after its run", func(w *world) { w.putBack((*errand).follow) }},
		{"a record put back after its withdrawal", func(w *world) { w.putBack((*errand).withdraw) }},
		{"SIGSTOP past the heartbeat, holding a claim", func(w *world) { w.freeze(step{claim, true}, coma) }},
	}
	steps := map[string]step{"while sending": {}}
	for name, write := range lifeWrites {
		steps["before "+name], steps["after "+name] = step{write, false}, step{write, true}
	}
	for name, at := range steps {
		faults = append(faults,
			fault{"kill -9 " + name, func(w *world) { w.kill(at) }},
			fault{"SIGSTOP " + name, func(w *world) { w.freeze(at, nap) }})
	}
	for how, applied := range map[string]bool{" lost": false, " applied, its reply lost": true} {
		for name, write := range lifeWrites {
			faults = append(faults,
				fault{name + how, func(w *world) { w.lose(w.arm(step{write, applied}), 1) }},
				fault{name + how + ", and every repeat", func(w *world) { w.lose(w.arm(step{write, applied}), 5) }})
		}
		for name, write := range otherWrites {
			faults = append(faults, fault{name + how, func(w *world) { w.lose(w.arm(step{write, applied}), 1) }})
		}
		for name, write := range recoveryWrites {
			faults = append(faults, fault{name + how, func(w *world) { w.loseInRecovery(step{write, applied}) }})
		}
	}
	return faults
}

func sentinelFaults() []fault {
	return []fault{
		{"Sentinel failover and fail-back", func(w *world) {
			old := w.master()
			w.failOver(func() { w.group.Failover() })
			w.failOver(func() { w.group.FailoverTo(old) })
		}},
		{"Sentinel's master killed", func(w *world) {
			w.failOver(func() {
				old := w.master()
				old.Kill()
				successor := w.group.Master()
				old.Restart()
				old.Follow(successor)
			})
		}},
		{"Sentinel's master frozen until it is replaced", func(w *world) {
			w.failOver(func() { old := w.master(); old.Freeze(); w.group.Master(); old.Thaw() })
		}},
	}
}

// shuffled depends on the seed alone, whatever order the faults come in.
func (w *world) shuffled(faults []fault) []fault {
	byName := make(map[string]fault)
	for _, f := range faults {
		byName[f.name] = f
	}
	names := slices.Sorted(maps.Keys(byName))
	var ordered []fault
	for _, i := range w.random.Perm(len(names)) {
		ordered = append(ordered, byName[names[i]])
	}
	return ordered
}

func (w *world) await(t *trap) catch {
	w.t.Helper()
	select {
	case c := <-t.caught:
		return c
	case <-time.After(rig.Patience):
		w.t.Fatalf("no sidecar came to the step; objections so far: %.5q", w.book.objected())
		return catch{}
	}
}

func (w *world) catchOne(at step) catch {
	t := w.arm(at)
	defer t.disarm()
	return w.await(t)
}

func (w *world) kill(at step) {
	c := w.catchOne(at)
	c.kill()
	c.cut()
	w.start(c.replica)
}

// freeze holds the message back too, so that it arrives late.
func (w *world) freeze(at step, length time.Duration) {
	c := w.catchOne(at)
	c.away.Store(true)
	c.process.Signal(syscall.SIGSTOP)
	time.Sleep(length)
	c.pass()
	c.process.Signal(syscall.SIGCONT)
	c.away.Store(false)
}

// lose cuts the connection of one sidecar at the trap, several times running.
func (w *world) lose(t *trap, times int) {
	defer t.disarm()
	var victim *replica
	for times > 0 {
		if c := w.await(t); victim == nil || victim == c.replica {
			victim, times = c.replica, times-1
			c.cut()
		} else {
			c.pass()
		}
	}
}

func (w *world) loseInRecovery(at step) {
	approved, pending := w.probe(record.Approved), w.probe(record.Pending)
	t := w.arm(at)
	w.redis.Restart()
	w.lose(t, 1)
	resume(approved, pending)
}

// probe returns an action that waits in a state, for a fault to be aimed at.
func (w *world) probe(state record.State) (e *errand) {
	w.errand(onRequest, false).persist("a probe", func() bool {
		e = w.errand(onRequest, false)
		if e.propose(); state == record.Approved && e.is(record.Pending) {
			e.approve()
			e.read()
		}
		return e.is(state)
	})
	return e
}

// resume takes up each errand afresh, as an agent would that never saw its end.
func resume(errands ...*errand) {
	for _, e := range errands {
		e.read()
		e.follow()
	}
}

func (w *world) flush() {
	keyed, approved := w.errand(automatic, true), w.probe(record.Approved)
	keyed.propose()
	w.book.during(w.redis.Flush)
	keyed.propose()
	resume(keyed, approved)
}

// restore goes back to before two actions ran, one approved by then and one not.
func (w *world) restore() {
	approved, pending := w.probe(record.Approved), w.probe(record.Pending)
	snapshot := w.redis.Snapshot()
	resume(approved, pending)
	w.book.during(func() { w.redis.Restore(snapshot) })
	resume(approved, pending)
}

func (w *world) failOver(replace func()) {
	approved, pending := w.probe(record.Approved), w.probe(record.Pending)
	w.book.during(func() { replace(); w.group.Settle() })
	resume(approved, pending)
}

// approvedRecord returns an approved action, and a function that puts its record back as it is now.
func (w *world) approvedRecord() (e *errand, putBack func()) {
	e = w.probe(record.Approved)
	if e.action == nil {
		w.t.Fatalf("no probe was approved: %.5q", w.book.objected())
	}
	key := keyPrefix + "k:action/" + e.action.ID
	stored := w.redis.Do("get", key).Val()
	return e, func() { w.redis.Do("set", key, stored, "keepttl") }
}

func (w *world) putBack(end func(*errand)) {
	e, putBack := w.approvedRecord()
	end(e)
	putBack()
	resume(e)
}

// putBackAtClaim leaves the nonce as the only guard: one replica's claim is held
// while another runs the action, and then finds the record as it had read it.
func (w *world) putBackAtClaim() {
	for held := false; !held && len(w.book.objected()) == 0; {
		e, putBack := w.approvedRecord()
		t := w.arm(step{write: claim.and(touches(e.action.ID))})
		presented := make(chan struct{})
		go func() { e.present(); close(presented) }()
		select {
		case first := <-t.caught:
			t.disarm()
			e.present()
			putBack()
			first.pass()
			held = true
		case <-presented: // its approval ran out first
			t.disarm()
		}
		<-presented
		resume(e)
	}
}
