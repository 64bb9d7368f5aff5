package e2e

import (
	"slices"
	"testing"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

func TestAWaiterWakesWhenTheVoteLandsOnAnotherReplica(t *testing.T) {
	f := inFleet(t)
	a, b := f.Replica(support).Start(), f.Replica(support).Start()
	// It would wait for longer than the test does, and only a waiter runs this action.
	answer := a.Meanwhile(func() *harness.Reply {
		return a.Agent("bot").Waiting(4 * rig.Patience).Propose(refund(large).OnRequest())
	})
	lee := b.Person("lee")
	harness.Eventually(t, "the proposal", func() bool { return len(lee.List(record.Pending)) > 0 })
	lee.Approve(lee.Sees(1, record.Pending)[0]).Is(record.Approved)
	answer().Is(record.Executed)
	f.Target.ReceivedExactly(refund(large))
}

func TestADeadReplicasApprovedWorkIsTakenOver(t *testing.T) {
	f := inFleet(t)
	f.Target = harness.NewTarget(t)
	a := f.Replica(support).Start()
	byItself, onRequest := approved(t, a, refund(large)), approved(t, a, refund(large+1).OnRequest())
	a.Kill()
	f.Target.Up()

	b := f.Replica(support).Start()
	f.Target.AwaitCalls(1)
	watch(t, b, byItself).Is(record.Executed)
	b.Agent("bot").Present(onRequest, refund(large+1)).Is(record.Executed)
	f.Target.ReceivedExactly(refund(large), refund(large+1))
}

func TestWorkOnALocalTargetWaitsForItsOwnReplica(t *testing.T) {
	f := inFleet(t)
	a, b := f.Replica(support), f.Replica(support)
	// A loopback address is local unless the config says otherwise.
	a.Payments().Local, b.Payments().Local = nil, nil
	action := pending(t, a.Start(), refund(large))
	a.Kill()

	b.Start().Person("lee").Approve(action).Is(record.Approved)
	harness.Eventually(t, "the dead replica's heartbeat to run out", func() bool { return len(f.Beats(support)) == 1 })
	f.AwaitBeats(support, 2)
	b.Agent("bot").Present(action, refund(large)).Is(record.Approved)
	f.Target.Received(0)

	a.Start()
	watch(t, b, action).Is(record.Executed)
	f.Target.ReceivedExactly(refund(large))
}

func TestAfterAKillInMidWriteARetryElsewhereGoesToAPerson(t *testing.T) {
	f := inFleet(t)
	a, b := f.Replica(support).Start(), f.Replica(support).Start()
	release := f.Target.Stall()
	a.Meanwhile(func() *harness.Reply { return a.Agent("bot").Propose(refund(small)) })
	f.Target.AwaitCalls(1)
	a.Kill()
	release()

	retry := pending(t, b, refund(small))
	first := b.Person("audrey").Sees(1, record.Unknown)[0]
	harness.Contains(t, warnings(b.Person("lee").Review(retry).Is(record.Pending)), "may already have run", first.ID)
	f.Target.Received(1)
}

func TestARollingDeployOfAnotherPolicyLosesNoCardAndDoesNotFlap(t *testing.T) {
	f := inFleet(t)
	desk, old, next := f.Desk(rig.Callbacks, support).Start(), f.Sidecar(support).Start(), f.Sidecar(support)
	early, late := pending(t, old, refund(large)), pending(t, old, refund(large+1))
	oldCard := desk.Card(late)
	next.SetRules(askAboutEverything)
	fresh := pending(t, next.Start(), refund(small))

	f.AwaitBeats(support, 3)
	for _, s := range []*harness.Sidecar{old, next} {
		for _, action := range []*harness.Action{early, late, fresh} {
			equal(t, "the digest while both policies are live", s.Agent("bot").Read(action).Is(record.Pending).Digest, action.Digest)
		}
	}
	clickAndRun(t, desk, early)

	old.Stop()
	equal(t, "the message of the reissued card", desk.Card(late, "the policy changed").TS, oldCard.TS)
	desk.Person("lee").Approve(late).Refused(wire.DigestMismatch)
	f.AwaitBeats(support, 2)
	for action, want := range map[*harness.Action]int{late: 2, fresh: 1} {
		claims := desk.Person("lee").Review(action).Is(record.Pending).Claims
		equal(t, "the number of times it was asked", len(slices.DeleteFunc(claims, func(c record.Claim) bool { return c.Result != "ask" })), want)
	}
	clickAndRun(t, desk, late)
	clickAndRun(t, desk, fresh)
	for _, action := range []*harness.Action{early, late, fresh} {
		equal(t, "the number of cards", len(rig.FindCards(desk.Workspace, action.ID)), 1)
	}
	f.Target.ReceivedExactly(refund(large), refund(large+1), refund(small))
}
