package redistest

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

// MasterName is what the Sentinels call their master.
const MasterName = "ledger"

// A Group is a master, two replicas and three Sentinels, which replace a master
// that has been silent for a second.
type Group struct {
	Servers, Sentinels []*Server
}

// StartGroup runs a group whose first server is the master.
func StartGroup(t testing.TB, o Options) *Group {
	t.Helper()
	g := &Group{Servers: []*Server{Start(t, o)}}
	host, port := split(g.Servers[0].Address)
	// In the config file, so that a replica is still one after a restart.
	o.Config = append(slices.Clone(o.Config), "replicaof "+host+" "+port)
	g.Servers = append(g.Servers, Start(t, o), Start(t, o))
	for _, replica := range g.Servers[1:] {
		replica.awaitFollowing(g.Servers[0])
	}
	for range 3 {
		sentinel := newServer(t, Options{Program: o.Program})
		sentinel.command = append(sentinel.command, "--sentinel")
		// By default it takes a Sentinel up to ten seconds to learn of a change, and thirty to get over a pause.
		sentinel.tuning = []any{"sentinel", "debug", "info-period", 200, "ping-period", 200, "ask-period", 100, "publish-period", 200, "tilt-period", 1000}
		sentinel.configure([]string{
			fmt.Sprintf("sentinel monitor %s %s %s 2", MasterName, host, port),
			"sentinel down-after-milliseconds " + MasterName + " 1000",
			"sentinel failover-timeout " + MasterName + " 2000",
			"sentinel parallel-syncs " + MasterName + " 2",
		})
		sentinel.Restart()
		g.Sentinels = append(g.Sentinels, sentinel)
	}
	for _, sentinel := range g.Sentinels {
		sentinel.await("it to meet the others", func() bool {
			replicas, _ := sentinel.Do("sentinel", "replicas", MasterName).Slice()
			peers, _ := sentinel.Do("sentinel", "sentinels", MasterName).Slice()
			return len(replicas) == 2 && len(peers) == 2
		})
	}
	return g
}

// Addresses are those of the Sentinels.
func (g *Group) Addresses() []string { return addresses(g.Sentinels) }

// agreed returns the server that every Sentinel which is up calls the master, or nil.
func (g *Group) agreed() *Server {
	var named []string
	for _, sentinel := range g.Sentinels {
		if sentinel.Up() {
			hostPort, _ := sentinel.Do("sentinel", "get-master-addr-by-name", MasterName).StringSlice()
			named = append(named, net.JoinHostPort(hostPort[0], hostPort[1]))
		}
	}
	for _, s := range g.Servers {
		if slices.Equal(slices.Compact(slices.Clone(named)), []string{s.Address}) && s.Info("role") == "master" {
			return s
		}
	}
	return nil
}

// Master waits until the Sentinels agree on a master that is up. After that
// one is killed or frozen, it so waits for the failover.
func (g *Group) Master() *Server {
	g.Sentinels[0].t.Helper()
	var master *Server
	g.Sentinels[0].await("a master", func() bool { master = g.agreed(); return master != nil })
	return master
}

// Settle waits until every server that is up follows the master, and returns that.
func (g *Group) Settle() *Server {
	g.Sentinels[0].t.Helper()
	var master *Server
	g.Sentinels[0].await("the replicas to follow", func() bool {
		master = g.agreed()
		return master != nil && !slices.ContainsFunc(g.Servers, func(s *Server) bool { return s != master && s.Up() && !s.follows(master) })
	})
	return master
}

// Failover has the Sentinels replace a master that is well, and returns the new one.
func (g *Group) Failover() *Server {
	g.Sentinels[0].t.Helper()
	old := g.Master()
	successor := g.Servers[slices.IndexFunc(g.Servers, func(s *Server) bool { return s != old && s.Up() })]
	g.FailoverTo(successor)
	return successor
}

// FailoverTo has the Sentinels make a server the master, as in a fail-back.
func (g *Group) FailoverTo(successor *Server) {
	successor.t.Helper()
	sentinel := g.Sentinels[slices.IndexFunc(g.Sentinels, (*Server).Up)]
	for g.Settle() != successor {
		g.prefer(successor)
		sentinel.await("it to learn whom to prefer", func() bool { return sentinel.prefers(successor) })
		sentinel.await("a failover to begin", func() bool {
			return sentinel.client.Do(context.Background(), "sentinel", "failover", MasterName).Err() == nil
		})
		// Whom it leaves as the master is another matter: the other Sentinels may undo it.
		sentinel.await("a failover to end", func() bool { return !sentinel.failingOver() })
	}
	g.prefer(nil)
}

func (s *Server) failingOver() bool {
	master := redis.NewMapStringStringCmd(context.Background(), "sentinel", "master", MasterName)
	s.check(s.client.Process(context.Background(), master))
	return strings.Contains(master.Val()["flags"], "failover_in_progress")
}

const usualPriority, bestPriority = "100", "1"

func (g *Group) prefer(successor *Server) {
	for _, s := range g.Servers {
		if s == successor {
			s.Do("config", "set", "replica-priority", bestPriority)
		} else if s.Up() {
			s.Do("config", "set", "replica-priority", usualPriority)
		}
	}
}

// prefers reports whether a Sentinel holds a replica to be fit, and the best.
func (s *Server) prefers(successor *Server) bool {
	replicas := redis.NewMapStringStringSliceCmd(context.Background(), "sentinel", "replicas", MasterName)
	s.check(s.client.Process(context.Background(), replicas))
	return slices.ContainsFunc(replicas.Val(), func(replica map[string]string) bool {
		return replica["name"] == successor.Address && replica["slave-priority"] == bestPriority && replica["flags"] == "slave"
	})
}
