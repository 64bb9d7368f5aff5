package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// redisCommands are all that the ledger and its scripts use.
const redisCommands = "+eval +evalsha +info +time +type +wait +ping +select +cluster|shards +cluster|slots " +
	"+get +getrange +set +del +pexpire +pttl +hmget +hset +zadd +zrem +zremrangebylex +zrange " +
	"+xadd +xlen +xrange +xrevrange +xtrim +xdel +xinfo|stream +publish +subscribe +unsubscribe"

// RedisACL returns the least permissions, as ACL SETUSER takes them, for an
// instance of a deployment. An instance that serves the approvers of a whole
// fleet needs those for "*".
func RedisACL(deployment string) string {
	return fmt.Sprintf("resetkeys resetchannels -@all ~%[1]s* &%[1]schanged ~%[2]s* &%[2]schanged %[3]s",
		keyPrefix(deployment), keyPrefix(Common), redisCommands)
}

// Check tries [Common] and each namespace that is open. It fails with
// [ErrUnavailable] if Redis cannot take a write now. Any other error is one
// that waiting will not mend, and names its remedy.
func (r *Redis) Check(ctx context.Context) error {
	common := r.open(Common)
	defer common.Close()
	err := context.Cause(r.ctx)
	for _, n := range r.openNamespaces() {
		failure := n.check(ctx)
		if unfit, is := errors.AsType[unfitError](failure); is {
			return unfit
		}
		err = cmp.Or(err, failure)
		if failure != nil && !r.config.Cluster {
			break // the others are on the same server
		}
	}
	return err
}

func (n *namespace) check(ctx context.Context) error {
	info, err := n.info(ctx)
	if err != nil {
		return err
	}
	if err := n.redis.config.checkServer(info); err != nil {
		return unfitError{err}
	}
	// Reads come first, so that a lack of replicas does not hide a lack of permissions.
	_, errGet := n.Get(ctx, "check")
	_, errRange := n.Range(ctx, "check", Span{Limit: 1})
	_, errLog := n.Log(ctx, "", 1)
	if err := cmp.Or(errGet, errRange, errLog, n.ask(ctx, n.tryRareCommands)); err != nil {
		return err
	}
	return n.Commit(ctx, NewBatch())
}

// tryRareCommands covers what a probe does not use, or uses only after a restart.
func (n *namespace) tryRareCommands(ctx context.Context, server *redis.Client) error {
	if err := server.Eval(ctx, "#!lua flags=no-writes\nreturn redis.call('TIME')", []string{n.meta}).Err(); err != nil {
		return err
	}
	subscription := server.Subscribe(ctx, n.channel)
	defer subscription.Close()
	err := cmp.Or(subscription.Ping(ctx), subscription.Unsubscribe(ctx, n.channel))
	for replies := 0; replies < 3 && err == nil; replies++ {
		_, err = subscription.Receive(ctx)
	}
	return err
}

// serverInfo is the fields of INFO. Managed services often forbid CONFIG.
type serverInfo map[string]string

func (n *namespace) info(ctx context.Context) (serverInfo, error) {
	info := make(serverInfo)
	return info, n.redis.exchange(ctx, n.meta, patience, func(ctx context.Context, server *redis.Client) error {
		text, err := server.Info(ctx).Result()
		for line := range strings.Lines(text) {
			name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
			info[name] = value
		}
		return err
	})
}

// number returns the digits that a field begins with, or 0.
func (info serverInfo) number(name string) int {
	digits, _, _ := strings.Cut(info[name], ".")
	number, _ := strconv.Atoi(digits)
	return number
}

func (c RedisConfig) checkServer(info serverInfo) error {
	const oldest = 7
	// Valkey has its own name for the field.
	switch mode := cmp.Or(info["redis_mode"], info["server_mode"]); {
	case info.number("redis_version") < oldest:
		return fmt.Errorf("this Redis is version %s; use %d.0 or later", info["redis_version"], oldest)
	case mode == "sentinel":
		return errors.New("the address given for Redis is a Sentinel; give the name of its master too")
	case mode == "cluster" && !c.Cluster:
		return errors.New("this Redis is part of a Cluster; turn Cluster mode on")
	}
	return nil
}

// Advice lists the settings that can cost data, on the masters of [Common] and
// of each namespace that is open. It leaves a Redis that is away to [Redis.Check].
func (r *Redis) Advice(ctx context.Context) []string {
	common := r.open(Common)
	defer common.Close()
	var all []string
	for _, n := range r.openNamespaces() {
		info, err := n.info(ctx)
		if err != nil {
			break
		}
		for _, advice := range r.config.advise(info) {
			if !slices.Contains(all, advice) {
				all = append(all, advice)
			}
		}
	}
	return all
}

func (c RedisConfig) advise(info serverInfo) []string {
	var advice []string
	if info.number("aof_enabled") == 0 {
		advice = append(advice, "Redis keeps no append-only file, so a restart loses the records and audit claims since its last snapshot; set appendonly yes")
	} else if c.Replicas == 0 {
		advice = append(advice, "no replica acknowledges writes, so with appendfsync everysec (the default; INFO does not show it) a crash of the machine "+
			"loses the last second of records and audit claims; set appendfsync always, or require a replica")
	}
	if connected := info.number("connected_slaves"); connected < c.Replicas {
		advice = append(advice, fmt.Sprintf("Redis has %d replicas and each write needs %d, so nothing can run; add replicas, or require fewer", connected, c.Replicas))
	} else if connected > 0 && c.Replicas == 0 {
		advice = append(advice, "writes do not wait for the replicas of Redis, so a failover loses the latest records and audit claims; require a replica")
	}
	if info.number("maxmemory") == 0 {
		advice = append(advice, "Redis has no maxmemory, so it is killed when memory runs out instead of refusing writes; set maxmemory, with maxmemory-policy noeviction")
	}
	return advice
}
