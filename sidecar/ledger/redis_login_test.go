package ledger

import (
	"errors"
	"testing"

	"github.com/countersign-dev/countersign/internal/testtools/redistest"
)

func TestANewLoginWaitsForEveryShardInUse(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, redistest.Options{ACL: RedisACL(deployment)})
	common := cluster.MasterOf(keyPrefix(Common))
	if cluster.MasterOf(shop) == common {
		cluster.Move(shop)
	}
	c := asUser(RedisConfig{Addresses: cluster.Addresses(), Cluster: true})
	r := connect(t, c)
	s := subject{Ledger: r.Ledger(deployment), t: t}
	// No login can use this one, so it holds up none.
	r.Ledger("forbidden")
	s.put("key", "old")

	c.Password += "-2"
	common.Do("acl", "setuser", c.Username, ">"+c.Password)
	r.Renew(c)
	eventually(t, func() error {
		if r.RenewalError() == nil {
			return errors.New("the login is not refused")
		}
		return nil
	})
	s.wantUnavailable(r.RenewalError(), "login to Redis was refused")
	s.put("key", "still old")

	for _, server := range cluster.Servers {
		server.Do("acl", "setuser", c.Username, "resetpass", ">"+c.Password)
		server.Do("client", "kill", "user", c.Username)
	}
	eventually(t, func() error { return errors.Join(r.RenewalError(), s.probe()) })
	s.wantValue("key", "still old")
}
