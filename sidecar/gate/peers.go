package gate

import (
	"context"
	"strings"
	"time"

	"github.com/countersign-dev/countersign/sidecar/ledger"
)

// Replicas on a shared ledger know of each other through heartbeats. A wrong
// verdict on a peer's life costs an `unknown` or a reissue, never a second run.
const (
	beatEvery = time.Second
	beatLife  = 5 * time.Second
	// peerProbes is how many of a generation's latest beats are checked.
	peerProbes = 8
)

// generation stands for everything that a replica seals actions under.
func (g *Gate) generation() string { return fingerprint(g.PolicyID(), g.config) }

// addBeat says that this replica is alive, and holds its generation.
func (g *Gate) addBeat(b *ledger.Batch, generation string) {
	now := g.clock()
	b.Put(replicaKey(g.instance), []byte(generation), beatLife)
	b.Insert(generationsIndex, generation)
	b.Trim(beatsIndex(generation), timePrefix(now.Add(-2*beatLife)))
	b.Insert(beatsIndex(generation), timePrefix(now.Truncate(beatEvery))+"/"+g.instance)
}

// heartbeat runs until the gate closes or has a successor, since a draining replica still has attempts to finish.
func (g *Gate) heartbeat(ctx context.Context) {
	for pause(ctx, beatEvery) {
		if err := g.beat(ctx); err != nil {
			g.loseSight()
		}
	}
}

// loseSight gives peers time to beat again after the ledger was away or replaced.
func (g *Gate) loseSight() { g.blindUntil.Store(int64(g.now().Add(2 * beatEvery))) }

func (g *Gate) blind() bool { return int64(g.now()) < g.blindUntil.Load() }

func (g *Gate) beat(ctx context.Context) error {
	if _, err := g.readIncarnation(ctx); err != nil {
		return err
	}
	batch, ours := ledger.NewBatch(), g.generation()
	g.addBeat(batch, ours)
	generations, err := g.ledger.Range(ctx, generationsIndex, ledger.Span{Limit: pageSize})
	if err != nil {
		return err
	}
	for _, generation := range generations {
		live, err := g.heldElsewhere(ctx, generation)
		if err != nil {
			return err
		}
		if !live && generation != ours {
			batch.Remove(generationsIndex, generation)
			batch.Trim(beatsIndex(generation), timePrefix(g.clock().Add(-beatEvery)))
			g.reviewWaiting()
		}
	}
	return g.ledger.Commit(ctx, batch)
}

// heldElsewhere reports whether a live replica holds a generation that is not ours.
func (g *Gate) heldElsewhere(ctx context.Context, generation string) (bool, error) {
	if !g.shared || generation == g.generation() {
		return false, nil
	}
	beats, err := g.ledger.Range(ctx, beatsIndex(generation), ledger.Span{Limit: peerProbes, Descending: true})
	for _, beat := range beats {
		_, instance, _ := strings.Cut(beat, "/")
		if instance == g.instance {
			continue
		}
		if entry, err := g.ledger.Get(ctx, replicaKey(instance)); err != nil || string(entry.Value) == generation {
			return err == nil, err
		}
	}
	return g.blind(), err
}

// alive reports whether the process with this name may still be running.
func (g *Gate) alive(ctx context.Context, instance string) (bool, error) {
	// One process at a time holds a ledger that is not shared.
	if instance == g.instance || !g.shared {
		return instance == g.instance, nil
	}
	entry, err := g.ledger.Get(ctx, replicaKey(instance))
	return entry.Version != ledger.Absent || g.blind(), err
}

// awaitTwin keeps a retry from outrunning the news that the replica which took
// the first request has died. If another replica has this intent in flight, it
// waits until that ends, or the replica proves alive or dead. It returns the
// version of a marker that may now be replaced.
func (g *Gate) awaitTwin(ctx context.Context, intent string) (ledger.Version, error) {
	const poll = 10 * time.Millisecond
	var firstBeat ledger.Version
	for wait := poll; ; wait = min(2*wait, 10*poll) {
		marker, err := g.ledger.Get(ctx, flightKey(intent))
		if err != nil || marker.Version == ledger.Absent || string(marker.Value) == g.instance {
			return ledger.Absent, err
		}
		beat, err := g.ledger.Get(ctx, replicaKey(string(marker.Value)))
		switch {
		case err != nil:
			return ledger.Absent, err
		case beat.Version == ledger.Absent && !g.blind():
			sight := g.blindUntil.Load()
			if err := g.settleRunning(ctx); err != nil {
				return ledger.Absent, err
			}
			// The dead replica's attempt may then have passed for a live one's.
			if g.blindUntil.Load() != sight {
				continue
			}
			marker, err = g.ledger.Get(ctx, flightKey(intent))
			return marker.Version, err
		case firstBeat == ledger.Absent:
			firstBeat = beat.Version
		case beat.Version != firstBeat && beat.Version != ledger.Absent:
			return marker.Version, nil
		}
		if !pause(ctx, wait) {
			return ledger.Absent, ctx.Err()
		}
	}
}

// markFlight tells other replicas that this one is sending the intent.
func (c *change) markFlight(replace ledger.Version) {
	key, life := flightKey(c.Proposal.Intent), c.Deadline.Time().Sub(c.now.Time())+reportGrace
	if replace == ledger.Absent {
		c.batch.Lease(key, c.gate.instance, life)
		return
	}
	c.batch.Require(key, replace)
	c.batch.Put(key, []byte(c.gate.instance), life)
}
