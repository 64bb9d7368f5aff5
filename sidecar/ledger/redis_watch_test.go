package ledger

import (
	"errors"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/internal/testtools/redistest"
)

// settledWatch returns a watch that has had its first poll, and so signals only for a cause.
func (s subject) settledWatch(key string) <-chan struct{} {
	changed, stop := s.Watch(key)
	s.t.Cleanup(stop)
	for {
		select {
		case <-changed:
		case <-time.After(pollEvery + pollEvery/4):
			return changed
		}
	}
}

func TestAnAnnouncementReachesAnotherProcess(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, redistest.Options{ACL: RedisACL(deployment)})
	c := asUser(RedisConfig{Addresses: cluster.Addresses(), Cluster: true})
	r, announcer := connect(t, c), openRedis(t, c)
	r.Ledger(Common)
	r.Ledger("forbidden")
	listener := subject{Ledger: r.Ledger(deployment), t: t}
	subscribers := func(want int64) func() error {
		return func() error {
			var got int64
			for _, server := range cluster.Servers {
				got += server.Client().PubSubNumSub(t.Context(), shop+"changed").Val()[shop+"changed"]
			}
			if got != want {
				return errors.New("not every process has changed its subscription")
			}
			return nil
		}
	}

	eventually(t, subscribers(2))
	for _, server := range cluster.Servers {
		server.Do("client", "kill", "type", "pubsub")
	}
	eventually(t, subscribers(2))
	changed := listener.settledWatch("bell")
	announcer.must(func(b *Batch) { b.Announce("bell") })
	<-changed

	listener.Close()
	eventually(t, subscribers(1))
}

func TestAWriteReachesAnotherProcessWithoutPubSub(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, redistest.Options{ACL: RedisACL(deployment) + " -subscribe"})
	watcher, writer := openRedis(t, asUser(standalone(server))), openRedis(t, asUser(standalone(server)))
	server.Do("sadd", shop+"k:damaged", "foreign")
	_, stop := watcher.Watch("damaged")
	defer stop()
	changed := watcher.settledWatch("k")
	writer.put("k", "v")
	<-changed
	writer.must(func(b *Batch) { b.Delete("k") })
	<-changed
	watcher.wantValue("k", "")
}
