package ledger

import (
	"errors"
	"testing"

	"github.com/countersign-dev/countersign/internal/testtools/redistest"
)

// incarnation waits until the ledger takes writes.
func (s subject) incarnation() (incarnation string) {
	s.t.Helper()
	eventually(s.t, func() (err error) {
		incarnation, err = s.Incarnation(s.t.Context())
		return errors.Join(err, s.probe())
	})
	return incarnation
}

func claim(incarnation, nonce string) *Batch {
	b := NewBatch()
	b.RequireIncarnation(incarnation)
	b.Require(nonce, Absent)
	b.Put(nonce, []byte("spent"), long)
	b.Append([]byte(nonce))
	return b
}

func (s subject) spend(incarnation string) {
	s.t.Helper()
	if err := s.Commit(s.t.Context(), claim(incarnation, "nonce")); err != nil {
		s.t.Fatal(err)
	}
}

// wantRefused tries to spend the nonce again before anything else can notice the change.
func (s subject) wantRefused(old string) {
	s.t.Helper()
	var refusal error
	eventually(s.t, func() error {
		if refusal = s.Commit(s.t.Context(), claim(old, "nonce")); errors.Is(refusal, ErrUnavailable) {
			return refusal
		}
		return nil
	})
	if !errors.Is(refusal, ErrIncarnation) {
		s.t.Errorf("a second claim: %v", refusal)
	}
	if s.incarnation() == old {
		s.t.Error("the incarnation is the same")
	}
}

func TestRedisThatWentBackInTimeIsAnotherIncarnation(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		options redistest.Options
		goBack  func(*redistest.Server, redistest.Snapshot)
	}{
		"restart":          {goBack: func(s *redistest.Server, _ redistest.Snapshot) { s.Restart() }},
		"restart with TLS": {redistest.Options{TLS: true}, func(s *redistest.Server, _ redistest.Snapshot) { s.Restart() }},
		"flush":            {goBack: func(s *redistest.Server, _ redistest.Snapshot) { s.Flush() }},
		"restore":          {goBack: (*redistest.Server).Restore},
		"restore with AOF": {redistest.Options{AOF: "always"}, (*redistest.Server).Restore},
		"reload":           {goBack: (*redistest.Server).Reload},
	} {
		for _, program := range programs {
			t.Run(name+"/"+program, func(t *testing.T) {
				t.Parallel()
				options := c.options
				options.Program = program
				server := redistest.Start(t, options)
				s := openRedis(t, standalone(server))
				s.put("earlier", "v")
				old, snapshot := s.incarnation(), server.Snapshot()
				s.spend(old)

				c.goBack(server, snapshot)
				s.wantRefused(old)
				s.wantValue("nonce", "")
				if name != "flush" {
					s.wantValue("earlier", "v")
				}
			})
		}
	}
}

func TestAnOldEpochNeverComesBack(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, redistest.Options{})
	s, peer := openRedis(t, standalone(server)), openRedis(t, standalone(server))
	old, snapshot := s.incarnation(), server.Snapshot()
	s.spend(old)
	for _, goBack := range []func(){server.Flush, func() { server.Reload(snapshot) }, func() { server.Reload(snapshot) }} {
		peer.incarnation()
		goBack()
		s.wantRefused(old)
		if first := s.incarnation(); peer.incarnation() != first || s.incarnation() != first {
			t.Error("two processes do not settle on one incarnation")
		}
	}
}

func TestADemotedAndPromotedRedisIsAnotherIncarnation(t *testing.T) {
	t.Parallel()
	first, second := redistest.Start(t, redistest.Options{}), redistest.Start(t, redistest.Options{})
	second.Follow(first)
	c := standalone(first)
	c.Replicas = 1
	old := openRedis(t, c).incarnation()
	second.Promote()
	s := openRedis(t, standalone(first))
	s.spend(old)

	first.Follow(second)
	_, err := s.Incarnation(t.Context())
	s.wantUnavailable(err, "READONLY")
	s.wantUnavailable(s.probe(), "READONLY")
	first.Promote()

	// This process has counted no writes, and the run id and the epoch are as they were.
	newcomer := openRedis(t, standalone(first))
	newcomer.wantRefused(old)
	newcomer.wantValue("nonce", "")
}

func TestEachFailoverIsAnotherIncarnation(t *testing.T) {
	t.Parallel()
	group := redistest.StartGroup(t, redistest.Options{})
	s, original := openRedis(t, behindSentinel(group)), group.Master()
	s.spend(s.incarnation())
	for _, fail := range []func(){
		func() { original.Freeze(); group.Master(); original.Thaw() },
		func() { group.FailoverTo(original) },
		func() { original.Kill() },
	} {
		old := s.incarnation()
		fail()
		group.Settle()
		s.wantRefused(old)
		s.wantValue("nonce", "spent")
	}
}

func TestAMovedSlotIsFollowed(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, redistest.Options{})
	s := openRedis(t, RedisConfig{Addresses: cluster.Addresses(), Cluster: true})
	old := s.incarnation()
	s.spend(old)
	cluster.Move(shop + "meta")
	s.wantRefused(old)
	s.wantValue("nonce", "spent")
}

func TestRedisRefusesALaterFormat(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, redistest.Options{})
	r := connect(t, standalone(server))
	s := subject{Ledger: r.Ledger(deployment), t: t}
	s.put("k", "v")
	server.Do("hset", shop+"meta", "format", RedisFormat+1)
	s.wantUnavailable(s.probe(), "format 2")
	wantUnfit(t, r, "format 2")
}
