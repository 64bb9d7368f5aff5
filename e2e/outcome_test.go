package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

func TestEachVerdictOfTheStarterPolicy(t *testing.T) {
	t.Parallel()
	s := harness.Start(t)
	bot := s.Agent("bot")

	read := bot.Propose(get("/v1/balance")).Is(record.Executed)
	equal(t, "the result", read.Result.Body, harness.TargetAnswer)
	equal(t, "the effect", read.Effect, record.Unobserved)

	denied := bot.Propose(harness.Request(http.MethodDelete, "/v1/charges/ch_1")).Is(record.Denied)
	equal(t, "the cause", denied.Cause, record.Cause{By: record.ByRule, Reason: "no deletes in production"})

	action := pending(t, s, refund(large))
	s.Target.Received(1)
	approveAndRun(t, s, action)
	s.Target.ReceivedExactly(get("/v1/balance"), refund(large))
}

func TestAnErrorStatusIsAnAnswerAndIsNotRetried(t *testing.T) {
	t.Parallel()
	s := harness.Start(t)
	s.Target.Handle(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })

	result := s.Agent("bot").Propose(refund(small)).Is(record.Executed).Result
	equal(t, "the status", result.Status, http.StatusServiceUnavailable)
	s.Target.Received(1)
}

func TestAnApprovalOutlastsAnOutage(t *testing.T) {
	t.Parallel()
	runsOnceMended := func(t *testing.T, s *harness.Sidecar, mend func()) {
		bot, action := s.Agent("bot"), approved(t, s, refund(large))
		harness.Eventually(t, "a failed try", func() bool { return bot.Read(action).Is(record.Approved).Cause.Reason != "" })
		harness.Contains(t, bot.Propose(refund(small)).Is(record.Failed).Next, "not sent")
		s.Target.Received(0)

		mend()
		bot.Await(action).Is(record.Executed)
		// What provably failed leaves no doubt, so its repeat is automatic.
		bot.Propose(refund(small)).Is(record.Executed)
		s.Target.ReceivedExactly(refund(large), refund(small))
	}
	t.Run("of the target", func(t *testing.T) {
		t.Parallel()
		s := harness.NewFor(t, harness.NewTarget(t)).Start()
		runsOnceMended(t, s, func() { s.Target.Up() })
	})
	t.Run("of the credential", func(t *testing.T) {
		t.Parallel()
		s := harness.New(t)
		s.Payments().HTTP.Auth.Bearer = "file:./" + harness.CanaryFile
		s.Start()
		check(t, os.Remove(s.Path(harness.CanaryFile)))
		runsOnceMended(t, s, func() { s.Write(harness.CanaryFile, harness.Canary) })
	})
}

func TestATargetThatCommitsAndStallsIsUnknown(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.Payments().Timeout = "2s"
	s.Start()
	release := s.Target.Stall()

	first := s.Agent("bot").Propose(refund(small)).Is(record.Unknown)
	release()
	twin := twinGoesToAPerson(t, s, first, refund(small))
	s.Target.Received(1)

	approveAndRun(t, s, twin)
	s.Target.Received(2)
}

func hangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func TestAHangUpOnAWarmConnectionIsNotResent(t *testing.T) {
	t.Parallel()
	keyed := refund(small)
	keyed.Arguments.Headers["idempotency-key"] = "refund-1"
	each(t, map[string]harness.Proposal{"GET": get("/v1/charges"), "POST": refund(small), "POST with a key": keyed}, func(t *testing.T, p harness.Proposal) {
		s := harness.Start(t)
		bot := s.Agent("bot")
		bot.Propose(get("/v1/balance")).Is(record.Executed)

		s.Target.Handle(hangUp)
		bot.Propose(p).Is(record.Unknown)
		calls := s.Target.Received(2)
		equal(t, "the second call's connection", calls[1].From, calls[0].From)
	})
}

func TestARepeatableTwinNeedsNoPerson(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.SetRules("allow contains \"harmless\"\nrepeatable := true")
	bot := s.Start().Agent("bot")

	s.Target.Handle(hangUp)
	bot.Propose(refund(small)).Is(record.Unknown)
	s.Target.Handle(nil)
	bot.Propose(refund(small)).Is(record.Executed)
	s.Target.Received(2)
}

func TestAWriteWhoseCallerLeftIsSeenThrough(t *testing.T) {
	t.Parallel()
	s := harness.Start(t)
	release := s.Target.Stall()
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	reply := s.Meanwhile(func() *harness.Reply { return s.Agent("bot").Until(ctx).Propose(refund(small)) })
	s.Target.AwaitCalls(1)

	leave()
	if reply().Err == nil {
		t.Fatalf("the caller was answered: %s", reply())
	}
	action := s.Person("audrey").Sees(1, record.Running)[0]
	release()

	equal(t, "the recorded answer", watch(t, s, action).Is(record.Executed).Result.Body, harness.TargetAnswer)
	twinGoesToAPerson(t, s, action, refund(small))
	s.Target.Received(1)
}

func TestARedirectIsTheResult(t *testing.T) {
	t.Parallel()
	elsewhere := harness.NewTarget(t).Up()
	s := harness.Start(t)
	s.Target.Handle(func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, elsewhere.URL(), http.StatusTemporaryRedirect)
	})

	result := s.Agent("bot").Propose(refund(small)).Is(record.Executed).Result
	equal(t, "the status", result.Status, http.StatusTemporaryRedirect)
	equal(t, "the location", result.Headers["location"], elsewhere.URL())
	s.Target.Received(1)
	elsewhere.Received(0)
}

func TestTheAuditLogTellsEachStoryInOrder(t *testing.T) {
	t.Parallel()
	s := harness.Start(t)
	bot := s.Agent("bot")
	automatic := bot.Propose(refund(small)).Is(record.Executed)
	asked := approved(t, s, refund(large).OnRequest())
	bot.Present(asked, refund(large+1)).Refused(wire.Drift)
	bot.Present(asked, refund(large)).Is(record.Executed)
	s.Kill()
	s.Start()
	denied := s.Person("dana").Deny(pending(t, s, refund(large+2)), "no").Is(record.Denied)

	var got, want []string
	tell := func(action *harness.Action, claims ...string) {
		for _, claim := range claims {
			want = append(want, fmt.Sprintf("%s %s %s", action.ID, action.Digest, claim))
		}
	}
	tell(automatic, "decision allow", "match match", "attempt consumed", "outcome executed")
	tell(asked, "decision ask", "vote approve", "decision approved", "match mismatch", "match match", "attempt consumed", "outcome executed")
	tell(denied, "decision ask", "vote deny", "outcome denied")
	for _, entry := range s.Person("audrey").Audit() {
		got = append(got, fmt.Sprintf("%s %s %s %s", entry.ID, entry.Digest, entry.Kind, entry.Result))
	}
	equal(t, "the audit log", strings.Join(got, "\n"), strings.Join(want, "\n"))
	s.Target.Received(2)
}
