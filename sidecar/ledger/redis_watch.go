package ledger

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	pollEvery = time.Second
	// pollChunk keeps a poll from holding up other clients of Redis.
	pollChunk = 500

	resubscribeAfter = 250 * time.Millisecond
)

func (w *watchers) watched() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Collect(maps.Keys(w.byKey))
}

// onChannel returns the open handles of one namespace.
func (r *Redis) onChannel(channel string) []*namespace {
	var handles []*namespace
	for _, n := range r.openNamespaces() {
		if n.channel == channel {
			handles = append(handles, n)
		}
	}
	return handles
}

// signaller returns a function that wakes this process's watchers of a key in one namespace.
func (r *Redis) signaller(channel string) func(key string) {
	handles := r.onChannel(channel)
	return func(key string) {
		for _, n := range handles {
			n.signal(key)
		}
	}
}

// pollLoop finds the writes that were not announced, or whose announcement was lost.
func (n *namespace) pollLoop() {
	tick := time.NewTicker(pollEvery)
	defer tick.Stop()
	var versions map[string]string
	for {
		select {
		case <-n.ctx.Done():
			return
		case <-tick.C:
		}
		// After a failure the next poll compares with the same versions.
		if latest, err := n.poll(versions); err == nil {
			versions = latest
		}
	}
}

// poll signals each watched key whose version is not the one given. A key that
// is new to it may have changed since its watch began, so that is signalled too.
func (n *namespace) poll(versions map[string]string) (map[string]string, error) {
	watched := n.watched()
	latest := make(map[string]string, len(watched))
	for keys := range slices.Chunk(watched, pollChunk) {
		reads := make([]*redis.StringCmd, len(keys))
		err := n.ask(n.ctx, func(ctx context.Context, server *redis.Client) error {
			pipe := server.Pipeline()
			for i, key := range keys {
				reads[i] = pipe.GetRange(ctx, n.entries+key, 0, versionSize-1)
			}
			// One damaged key must not hide the others.
			if _, err := pipe.Exec(ctx); !redis.HasErrorPrefix(err, "WRONGTYPE") {
				return err
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
		for i, key := range keys {
			latest[key] = reads[i].Val()
			if version, seen := versions[key]; !seen || version != latest[key] {
				n.signal(key)
			}
		}
	}
	return latest, nil
}

// listen keeps one subscription to the channels of all open namespaces.
func (r *Redis) listen() {
	for {
		var again <-chan time.Time
		if open := r.openNamespaces(); len(open) > 0 {
			// Any node will do, since a Cluster publishes to all of them.
			err := r.subscribe(open[rand.IntN(len(open))].meta)
			r.log.Debug("the subscription to Redis ended", "error", err)
			again = time.After(resubscribeAfter)
		}
		select {
		case <-r.ctx.Done():
			return
		case <-again:
		case <-r.reopened:
		}
	}
}

// subscribe listens to the master of key until the connection fails or falls silent.
func (r *Redis) subscribe(key string) error {
	var subscription *redis.PubSub
	err := r.exchange(r.ctx, key, patience, func(ctx context.Context, server *redis.Client) error {
		subscription = server.Subscribe(ctx)
		return subscription.Ping(ctx)
	})
	if subscription == nil {
		return err
	}
	var receiver sync.WaitGroup
	defer receiver.Wait()
	defer subscription.Close()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(r.ctx)
	defer cancel(nil)
	receiver.Go(func() { cancel(r.receive(ctx, subscription)) })

	ping := time.NewTicker(patience)
	defer ping.Stop()
	channels := make(map[string]bool)
	for err = r.follow(ctx, subscription, channels); err == nil; {
		select {
		case <-ctx.Done():
			err = context.Cause(ctx)
		case <-r.reopened:
			err = r.follow(ctx, subscription, channels)
		case <-ping.C:
			err = subscription.Ping(ctx)
		}
	}
	return r.login.Load().config.explain(err)
}

// follow brings the subscribed channels into line with the open namespaces.
func (r *Redis) follow(ctx context.Context, subscription *redis.PubSub, channels map[string]bool) error {
	var err error
	for _, n := range r.openNamespaces() {
		if err == nil && !channels[n.channel] {
			channels[n.channel], err = true, subscription.Subscribe(ctx, n.channel)
		}
	}
	for channel := range channels {
		if err == nil && len(r.onChannel(channel)) == 0 {
			delete(channels, channel)
			err = subscription.Unsubscribe(ctx, channel)
		}
	}
	return err
}

func (r *Redis) receive(ctx context.Context, subscription *redis.PubSub) error {
	for {
		received, err := subscription.ReceiveTimeout(ctx, 2*patience)
		// A channel that this user may not hear costs only that namespace its speed.
		if _, refused := errors.AsType[redis.Error](err); err != nil && !refused {
			return err
		}
		switch message := received.(type) {
		case *redis.Message:
			r.signaller(message.Channel)(message.Payload)
		case *redis.Subscription:
			// Anything may have been announced while nobody listened.
			for _, n := range r.onChannel(message.Channel) {
				for _, key := range n.watched() {
					n.signal(key)
				}
			}
		}
	}
}
