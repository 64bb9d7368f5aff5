package e2e

import (
	"fmt"
	"testing"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
)

func TestDamagedKeysDoNotStopTheSweepForOtherActions(t *testing.T) {
	f := inFleet(t)
	s := f.Replica(support)
	s.Config.Times["decide"] = "200ms"
	s.Start()
	const prefix = "countersign:{" + support + "}:"
	for n, damage := range [][2]string{{"rpush", "a list"}, {"set", "short"}, {"set", "long enough, and no record"}} {
		id := fmt.Sprintf("%026d", n)
		check(t, f.Redis.Do(damage[0], prefix+"k:action/"+id, damage[1]).Err())
		check(t, f.Redis.Do("expire", prefix+"k:action/"+id, 3600).Err())
		check(t, f.Redis.Do("zadd", prefix+"i:due", 0, "000000000000000/"+id).Err())
	}
	s.AwaitLog("a key of the ledger cannot be used")
	// Nobody reads it, so only the sweep can end it.
	action := s.Agent("bot").Propose(refund(large)).Action()
	harness.Contains(t, s.AwaitLog("action expired"), action.ID)
	s.Target.Received(0)
}
