package redistest

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/internal/testtools"
)

// A Cluster is three masters without replicas.
type Cluster struct {
	Servers []*Server
}

// StartCluster runs a Cluster and waits until it serves every slot.
func StartCluster(t testing.TB, o Options) *Cluster {
	t.Helper()
	const masters, slots = 3, 16384
	c := &Cluster{}
	for i := range masters {
		_, busPort := split(testtools.FreeAddress(t))
		node := o
		node.Config = append(slices.Clone(o.Config), "cluster-enabled yes", "cluster-port "+busPort)
		s := Start(t, node)
		s.Do("cluster", "set-config-epoch", i+1)
		s.Do("cluster", "addslotsrange", i*slots/masters, (i+1)*slots/masters-1)
		host, port := split(s.Address)
		for _, earlier := range c.Servers {
			earlier.Do("cluster", "meet", host, port, busPort)
		}
		c.Servers = append(c.Servers, s)
	}
	for _, s := range c.Servers {
		s.await("the Cluster to form", func() bool {
			return strings.Contains(s.client.ClusterInfo(context.Background()).Val(), "cluster_state:ok")
		})
	}
	return c
}

// Addresses are those of all the masters.
func (c *Cluster) Addresses() []string { return addresses(c.Servers) }

// MasterOf returns the server that holds key.
func (c *Cluster) MasterOf(key string) *Server {
	c.Servers[0].t.Helper()
	var master *Server
	c.Servers[0].await("a master of "+key, func() bool {
		for _, s := range c.Servers {
			if s.Up() && s.client.Exists(context.Background(), key).Err() == nil {
				master = s
			}
		}
		return master != nil
	})
	return master
}

// Move hands the slot of key, with all that it holds, to another master.
func (c *Cluster) Move(key string) {
	from := c.MasterOf(key)
	from.t.Helper()
	to := c.Servers[(slices.Index(c.Servers, from)+1)%len(c.Servers)]
	slot, fromID, toID := from.Do("cluster", "keyslot", key).Val(), from.Do("cluster", "myid").Val(), to.Do("cluster", "myid").Val()
	to.Do("cluster", "setslot", slot, "importing", fromID)
	from.Do("cluster", "setslot", slot, "migrating", toID)
	host, port := split(to.Address)
	migrate := []any{"migrate", host, port, "", 0, 5000}
	if to.options.ACL != "" {
		migrate = append(migrate, "auth", adminPassword)
	}
	for {
		keys, _ := from.Do("cluster", "getkeysinslot", slot, 100).Slice()
		if len(keys) == 0 {
			break
		}
		from.Do(slices.Concat(migrate, []any{"keys"}, keys)...)
	}
	to.Do("cluster", "setslot", slot, "node", toID)
	from.Do("cluster", "setslot", slot, "node", toID)
}
