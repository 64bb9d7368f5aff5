package harness

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/approvers/slack/slacktest"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/internal/testtools/redistest"
	"github.com/countersign-dev/countersign/sidecar/ledger"
)

// DeskName is the deployment of the instances that serve approvers.
const DeskName = "approvals"

// A Fleet is instances that share a Redis, a target and a Slack workspace. When
// they have stopped, Redis must hold no secret, and no key but a log may last for ever.
type Fleet struct {
	// Redis is nil under Sentinel or in a Cluster.
	Redis  *redistest.Server
	Ledger *rig.Ledger
	Target *Target

	t         *testing.T
	workspace *slacktest.Server
	keys      map[string]rig.Key
	instances int
}

// NewFleet returns a fleet, with no instance yet, on a standalone server.
func NewFleet(t *testing.T, o redistest.Options) *Fleet {
	t.Helper()
	server := redistest.Start(t, o)
	f := NewFleetOn(t, rig.RedisAt(server.Address), server)
	f.Redis = server
	return f
}

// NewFleetOn is [NewFleet] on servers of the caller's own.
func NewFleetOn(t *testing.T, l *rig.Ledger, servers ...*redistest.Server) *Fleet {
	t.Helper()
	f := &Fleet{Ledger: l, Target: NewTarget(t).Up(), t: t, workspace: newWorkspace(t), keys: make(map[string]rig.Key)}
	t.Cleanup(func() {
		for _, server := range servers {
			if server.Up() {
				f.Inspect(server)
			}
		}
	})
	return f
}

// Key returns a deployment's signing key.
func (f *Fleet) Key(deployment string) rig.Key {
	if _, made := f.keys[deployment]; !made {
		f.keys[deployment] = rig.NewKey()
	}
	return f.keys[deployment]
}

// Replica returns an instance as [New] sets it up, on a machine of its own, from which the target is remote.
func (f *Fleet) Replica(deployment string) *Sidecar {
	f.t.Helper()
	s := NewFor(f.t, f.Target)
	f.instances++
	s.Config.Name, s.Config.Replica, s.Payments().Local = deployment, fmt.Sprint("machine-", f.instances), new(false)
	s.Config.UseRedis(f.Ledger, f.Key(deployment))
	return s
}

// Sidecar returns a replica that knows no people, and leaves approving to the desks.
func (f *Fleet) Sidecar(deployment string) *Sidecar {
	f.t.Helper()
	s := f.Replica(deployment)
	clear(s.Config.People)
	clear(s.Config.Groups)
	s.Config.AddAgent("bot", "")
	s.Config.Trust(f.Key(DeskName), "approve")
	return s
}

// Desk returns an instance with Slack and no agents, which trusts these deployments to propose.
func (f *Fleet) Desk(transport rig.Transport, deployments ...string) *Slack {
	f.t.Helper()
	s := f.Replica(DeskName)
	clear(s.Config.Agents)
	clear(s.Config.Targets)
	for _, deployment := range deployments {
		s.Config.Trust(f.Key(deployment), "propose")
	}
	return install(s, f.workspace, transport)
}

// EditStored rewrites an action, as someone who can write to Redis.
func (f *Fleet) EditStored(deployment string, action *Action, edit func(*Stored)) {
	f.t.Helper()
	redis, err := ledger.OpenRedis(ledger.RedisConfig{Addresses: []string{f.Redis.Address}}, slog.New(slog.DiscardHandler))
	check(f.t, err)
	defer redis.Close()
	editStored(f.t, redis.Ledger(deployment), []string{action.ID}, func(_ int, stored *Stored) { edit(stored) })
}

// Beats returns the heartbeats of a deployment's live replicas. Each beat is different.
func (f *Fleet) Beats(deployment string) []string {
	f.t.Helper()
	keys, err := f.Redis.Do("keys", "countersign:{"+deployment+"}:k:replica/*").StringSlice()
	check(f.t, err)
	for i, key := range keys {
		keys[i] = f.Redis.Client().Get(f.t.Context(), key).Val()
	}
	return keys
}

// AwaitBeats waits until every live replica of a deployment has looked at its peers n times.
func (f *Fleet) AwaitBeats(deployment string, n int) {
	f.t.Helper()
	for range n {
		old := f.Beats(deployment)
		Eventually(f.t, "a heartbeat from each replica", func() bool {
			return !slices.ContainsFunc(f.Beats(deployment), func(beat string) bool { return slices.Contains(old, beat) })
		})
	}
}

// Inspect looks for secrets and for keys that never expire, and returns the keys.
func (f *Fleet) Inspect(server *redistest.Server) []string {
	f.t.Helper()
	secrets := slices.AppendSeq([]string{Canary, rig.Token(""), redistest.Password, "PRIVATE KEY"}, maps.Values(rig.SlackSecrets))
	readers := map[string][]any{"string": {"get"}, "hash": {"hgetall"}, "zset": {"zrange", 0, -1}, "stream": {"xrange", "-", "+"}}
	redis, ctx := server.Client(), context.Background()
	keys, err := server.Do("keys", "*").StringSlice()
	check(f.t, err)
	for _, key := range keys {
		reader := readers[redis.Type(ctx, key).Val()]
		if reader == nil {
			continue // it has just expired
		}
		content := fmt.Sprint(key, redis.Do(ctx, slices.Insert(slices.Clone(reader), 1, any(key))...).Val())
		for _, secret := range secrets {
			if strings.Contains(content, secret) {
				f.t.Errorf("a secret is in Redis, at %s", key)
			}
		}
		if redis.Do(ctx, "pttl", key).Val() == int64(-1) && !strings.HasSuffix(key, "}:log") {
			f.t.Errorf("%s never expires", key)
		}
	}
	return keys
}
