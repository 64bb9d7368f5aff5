package e2e

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/internal/testtools/redistest"
	"github.com/countersign-dev/countersign/sidecar/record"
)

func TestConsoleServesAFleetFromAnyReplica(t *testing.T) {
	t.Parallel()
	f := harness.NewFleet(t, redistest.Options{})
	desk := func() *harness.Sidecar {
		s := f.Replica(harness.DeskName)
		clear(s.Config.Agents)
		clear(s.Config.Targets)
		s.Config.Trust(f.Key("shop"), "propose")
		return s.Start()
	}
	shop := f.Sidecar("shop").Start()
	action := pending(t, shop, refund(large))
	first, second := desk(), desk()

	here := signedIn(t, first, "lee")
	there := here.clone()
	there.s = second
	harness.Eventually(t, "the action in the queue", func() bool { return len(there.get("").listed()) == 1 })
	there.get("actions/"+action.ID+"/payload").is(http.StatusOK, refund(large).Arguments.Body)
	there.vote(action, ballot(action, "approve")).is(http.StatusSeeOther)
	shop.Agent("bot").Await(action).Is(record.Executed)
	f.Target.ReceivedExactly(refund(large))

	signedIn(t, first, "audrey").get("policy").is(http.StatusOK, "only serves approvers")
	here.submit("", "sign-out", url.Values{}).is(http.StatusSeeOther)
	equal(t, "signed in on the other replica", there.isSignedIn(), false)
}
