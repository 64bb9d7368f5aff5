package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

func TestAPauseOnOneReplicaStopsWhatIsApprovedOnAnother(t *testing.T) {
	f := inFleet(t)
	a, b := f.Replica(support), f.Replica(support)
	for _, s := range []*harness.Sidecar{a, b} {
		s.Config.SetGroup("operators", "dana")
		s.Start()
	}
	action := approved(t, b, refund(large).OnRequest())
	scope := func(path string) {
		reply := a.Person("dana").Do(http.MethodPost, path, strings.NewReader(`{"agent":"bot"}`))
		equal(t, "the status of "+path, reply.Status, http.StatusOK)
	}

	scope("/v1/pauses")
	b.Agent("bot").Propose(refund(1)).Refused(wire.Paused)
	harness.Contains(t, b.Agent("bot").Present(action, refund(large)).Is(record.Approved).Next, "dana has paused agent bot")
	b.Restart()
	b.Agent("bot").Propose(refund(1)).Refused(wire.Paused)
	f.Target.ReceivedExactly()

	scope("/v1/pauses/resume")
	b.Agent("bot").Present(action, refund(large)).Is(record.Executed)
	f.Target.ReceivedExactly(refund(large))
}
