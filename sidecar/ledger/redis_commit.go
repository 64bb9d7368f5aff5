package ledger

import (
	"context"
	_ "embed"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
)

//go:embed redis_commit.lua
var commitLua string

// With this first line, a Redis that is full or read-only refuses the script before it starts.
var commitScript = newScript("#!lua\n" + incarnationLua + commitLua)

// longestQueue is the most batches that [namespace.turnAway] can answer at once.
const longestQueue = 16 * maxGroup

// refusals are the script's results for a batch that wrote nothing and failed.
var refusals = map[string]error{"incarnation": ErrIncarnation, "conflict": ErrConflict, "full": ErrLogFull, "limit": ErrLimit}

// Commit implements [Ledger]. It does not watch ctx: it ends soon, and waiting
// for it keeps its result known.
func (n *namespace) Commit(_ context.Context, b *Batch) error {
	if err := context.Cause(n.ctx); err != nil {
		return err
	}
	if _, err := streamIDOf(b.trimLog); err != nil {
		return err
	}
	return submit(n.queue, n.finished, b)
}

// commitLoop sends every batch that is waiting in one script call, so the
// busier the ledger is, the more batches share an INFO, a sync and a WAIT.
func (n *namespace) commitLoop() {
	defer close(n.finished)
	p := &plan{namespace: n, numbers: make(map[planKey]int)}
	commits := make([]*commit, 0, maxGroup)
	for n.ctx.Err() == nil {
		p.reset()
		select {
		case <-n.ctx.Done():
		case first := <-n.queue:
			commits = gather(n.queue, first, commits)
			started := time.Now()
			err := n.send(p, commits)
			if err != nil && time.Since(started) >= replicaPatience {
				n.turnAway(err)
			}
			n.answer(commits, err)
			clear(commits)
		}
	}
}

// send sets the refusal of each batch that has one. Its error goes for all the others.
func (n *namespace) send(p *plan, commits []*commit) error {
	const timePerMiB = 100 * time.Millisecond
	size := 0
	for _, c := range commits {
		p.add(c.batch)
		size += c.batch.size()
	}
	call, within := p.call(), patience+time.Duration(size>>20)*timePerMiB
	return n.redis.exchange(context.Background(), n.meta, within, func(ctx context.Context, server *redis.Client) error {
		reply, err := n.run(ctx, server, call)
		if err != nil {
			return err
		}
		if len(reply.results) != len(commits) {
			return fmt.Errorf("the script gave %d results for %d batches", len(reply.results), len(commits))
		}
		for i, c := range commits {
			c.refusal = refusals[reply.results[i]]
		}
		if reply.acknowledged < int64(call.replicas) {
			return fmt.Errorf("too few Redis replicas acknowledged the write: %d of %d", reply.acknowledged, call.replicas)
		}
		return nil
	})
}

// turnAway fails the batches that waited behind a slow failure, unsent, so that none waits for two.
func (n *namespace) turnAway(err error) {
	for range len(n.queue) {
		(<-n.queue).done <- err
	}
}

func (n *namespace) answer(commits []*commit, err error) {
	signal := n.redis.signaller(n.channel)
	for _, c := range commits {
		if c.refusal != nil {
			c.done <- c.refusal
			continue
		}
		if err == nil {
			c.batch.eachKey(signal)
		}
		c.done <- err
	}
}
